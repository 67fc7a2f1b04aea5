"""The settings with which a run goes on: its own, under the changes that can take effect."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rollick.algorithms import Algorithm
from rollick.config.config import Config, make_config, with_algorithm_spelled_out
from rollick.config.evaluation import EvaluationSettings
from rollick.config.fitting import AUTO
from rollick.config.machines import MachineSettings
from rollick.config.run import LoopSettings
from rollick.errors import RollickError, UsageError
from rollick.runs import RunFolder
from rollick.settings import to_data, untrusted
from rollick.settings.data import is_marker, leaves

# Besides these and the coefficients, every setting shapes something that is saved.
_FREE = {
    *LoopSettings.model_fields.keys() - {"algo", "seed"},
    *EvaluationSettings.model_fields,
    *MachineSettings.model_fields.keys() - {"collectors"},
    *("workers", "worker_timeout", "restarts", "info_keys", "dataset", "perfect_information"),
    *("observation_names", "action_names"),
    *("batch_size", "n_epochs", "gradient_steps", "max_grad_norm", "target_kl", "kl_target", "extrinsic_scale"),
}


def resumed_config(run: RunFolder, changes: Mapping[str, Any], trust: bool) -> Config:
    saved, source = run.config(), run.untrusted_source(trust)
    algo = with_algorithm_spelled_out(changes).get("algo")
    if algo == AUTO:  # the choice has been made
        algo, changes = None, {name: value for name, value in changes.items() if name != "algo"}
    # Before its settings are read, which another algorithm would not know.
    if isinstance(algo, str) and ":" not in algo and not _agrees(saved["algo"], algo):
        raise _cannot_change("algo", saved["algo"], algo)
    with untrusted(None if source is None or _repeats_names(saved, changes) else source):
        return replace(make_config(with_changes(saved, changes), trust=trust, fresh=False), stored_by=source)


def _repeats_names(saved: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """Whether the user's own settings hold all the text of a run's, and so all the code and paths that it names."""
    with suppress(RollickError):
        texts = {(path, value) for path, value in leaves(saved) if isinstance(value, str)}
        return texts <= set(leaves(make_config({"task": saved.get("task"), **given}).to_data()))
    return False


def with_changes(saved: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A saved config under changes. A part that is named or switched on again keeps its options."""
    merged = dict(saved)
    if isinstance(changes.get("algo"), Algorithm | Mapping):
        changes = with_algorithm_spelled_out(changes)  # or its settings would lose to the saved ones
    for name, value in changes.items():
        before = saved.get(name)
        if isinstance(before, dict) and isinstance(value, dict):
            value = with_changes(before, value)
        elif isinstance(before, dict) and "name" in before and callable(value):
            value = before | {"name": value}
        elif isinstance(before, dict) and (value is True or (isinstance(value, str) and value == before.get("name"))):
            value = before
        merged[name] = value
    return merged


def may_change(config: Config, path: str) -> bool:
    """Whether a setting, such as `gamma` or `policies.red.gamma`, may differ when this run goes on."""
    for name in config.players:
        path = path.removeprefix(f"policies.{name}.")
    algorithms = [config.algorithm, *(player.algorithm for player in config.players.values())]
    name = path.partition(".")[0]
    return name in _FREE or any(name in algorithm.schedules() for algorithm in algorithms)


def refuse_changes(saved: Mapping[str, Any], config: Config) -> None:
    """Refuse, by name, a setting that differs from the run's own and cannot take effect now."""
    for path, before, now in _differences(saved, config.to_data()):
        if not may_change(config, path):
            raise _cannot_change(path, before, now)


def is_scored_differently(saved: Mapping[str, Any], config: Config) -> bool:
    """Whether a run's scores so far measured something other than the coming ones will."""
    run = config.run
    followed = [data.get("eval_sets", {}).get(data.get("validation_set")) for data in (saved, run.to_data())]
    if followed[0] != followed[1] or bool(saved["eval_every"]) != bool(run.eval_every):
        return True
    if not (run.eval_every or (saved["eval_share"] and run.eval_share)):
        return bool(saved["eval_share"]) != bool(run.eval_share)
    return any(saved[name] != getattr(run, name) for name in ("eval_deterministic", "eval_max_steps"))


def _cannot_change(path: str, before: Any, now: Any) -> UsageError:
    return UsageError(
        f"{path} cannot change when a run goes on: it was {before!r}, and is now {now!r}. "
        "To keep only the weights, start a new run with init_from."
    )


def _differences(before: Mapping[str, Any], now: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    for name in {**before, **now}:
        old, new = to_data(before.get(name)), to_data(now.get(name))
        if name == "policies" and not prefix and old.keys() == new.keys():
            for policy in old:
                yield from _differences(old[policy], new[policy], f"policies.{policy}.")
        # A setting that an earlier release did not have takes its default.
        elif not _agrees(old, new) and (prefix or name in before):
            yield prefix + name, old, new


def _agrees(old: Any, new: Any) -> bool:
    """Anything may take the place of what was a Python object, but not of the values around it."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_agrees(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_agrees, old, new))
    return is_marker(old) or bool(old == new)
