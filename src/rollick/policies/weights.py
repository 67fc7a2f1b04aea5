"""Moving weights from one policy to another."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from rollick.errors import UsageError, unknown

PARTS = ("encoder", "actor")


@dataclass(frozen=True)
class Transfer:
    """The names of the weights that were taken, that stayed as they were, and that were on offer but had no place."""

    taken: list[str]
    fresh: list[str]
    unused: list[str]

    def __str__(self) -> str:
        clauses = {"took": self.taken, "left fresh": self.fresh, "had no use for": self.unused}
        return "; ".join(f"{verb} {', '.join(_modules(names))}" for verb, names in clauses.items() if names)


def check_same(own: Mapping[str, Any], given: Mapping[str, Any], problem: str) -> None:
    """Refuse weights whose names or shapes are not exactly `own`."""
    own, given = _needed(own), _needed(given)
    for wording, names in (("missing", own.keys() - given.keys()), ("left over", given.keys() - own.keys())):
        if names:
            more = f" and {len(names) - 1} more are" if len(names) > 1 else " is"
            raise UsageError(f"{problem}: {min(names)}{more} {wording}. Use the same spaces and model settings.")
    for name in own:
        if tuple(own[name].shape) != tuple(given[name].shape):
            raise UsageError(
                f"{problem}: {name} has shape {tuple(given[name].shape)}, but {tuple(own[name].shape)} is needed. "
                "Use the same spaces and model settings."
            )


def match(own: Mapping[str, Any], given: Mapping[str, Any], trunks: list[str], only: str | None) -> dict[str, str]:
    """For each of the `own` names to fill, the `given` name to fill it from. `trunks` are the paths of own trunks.

    A module arrives whole or not at all. The normaliser always comes, since weights mean nothing without it.
    """
    if only is not None and only not in PARTS:
        raise unknown("part of a policy", only, PARTS)
    if only == "encoder":
        sources = _encoders(own, given, trunks)
    else:
        both = [module for module in _modules(own) if module in _modules(given) and module != "inputs"]
        sources = {f"{module}.": f"{module}." for module in both if not (only and module.startswith("critic"))}
    if not sources:
        raise UsageError(
            f"No weights match: this policy has {', '.join(_modules(own))}, and the other has "
            f"{', '.join(_modules(given)) or 'none'}. Use the same kind of model, or take only the encoder."
        )
    # The statistics of what only one side's critic sees have no counterpart, and need none.
    for key in {name.split(".")[1] for name in (*own, *given) if name.startswith("inputs.observation")}:
        prefix = f"inputs.{key}."
        if bool(_under(_needed(own), prefix)) != bool(_under(_needed(given), prefix)):
            raise UsageError(
                f"Only one of the two policies normalises {key.replace(':', '.')}. "
                "Use the same observation space and normalize_observations."
            )
    names = {name: name for name in own if name.startswith("inputs.") and name in given}
    check_same({name: own[name] for name in names}, {name: given[name] for name in names}, "The normaliser differs")
    for target, source in sources.items():
        wanted, offered = _under(own, target), _under(given, source)
        check_same(wanted, offered, f"The other policy's {source[:-1]} does not fit")
        names |= {target + name: source + name for name in wanted}
    return names


def _encoders(own: Mapping[str, Any], given: Mapping[str, Any], trunks: list[str]) -> dict[str, str]:
    """Each trunk's encoder, or its hidden layers if no encoder has weights, from its namesake or else the first."""
    part = "encoder" if any(_under(own, f"{trunk}.encoder.") for trunk in trunks) else "layers"
    offered = [name[: name.index(f".{part}.")] + f".{part}." for name in given if f".{part}." in name]
    wanted = [f"{trunk}.{part}." for trunk in trunks if _under(own, f"{trunk}.{part}.")]
    return {target: target if target in offered else offered[0] for target in wanted if offered}


def _needed(state: Mapping[str, Any]) -> dict[str, Any]:
    """All but the ranges that pictures have shown. Without those, their bounds serve."""
    return {name: value for name, value in state.items() if not name.endswith(".contrast._extra_state")}


def _under(state: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}


def _modules(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name.split(".")[0] for name in names))
