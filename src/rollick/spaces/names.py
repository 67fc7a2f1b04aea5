"""What to call each number of an observation or an action, in traces and pictures."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rollick.errors import UsageError, unknown
from rollick.spaces.layout import Layout, Leaf
from rollick.spaces.seat import Seat

#: One name for each number, or for a Dict or Tuple such a list under each key, as in {"arm.0": [...]}.
Given = Sequence[str] | Mapping[str, Sequence[str]] | None


@dataclass(frozen=True)
class Names:
    """The user's names, by leaf. Those of a Discrete action are its choices'."""

    by_leaf: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, observation_names: Given, action_names: Given, seats: Sequence[Seat]) -> "Names":
        observations = _by_leaf("observation_names", observation_names, [seat.raw for seat in seats])
        return cls(observations | _by_leaf("action_names", action_names, [seat.action.commands for seat in seats]))

    def columns(self, leaf: Leaf) -> list[str]:
        """Such as "action", "observation.arm[2]" or "observation.price". A stack's frames get numbers."""
        given = [] if self.choices(leaf) else self.by_leaf.get(leaf.key, [])
        if len(given) == leaf.size:
            return [f"{leaf.key}.{name}" for name in given]
        if leaf.shape and len(given) * leaf.shape[0] == leaf.size:
            return [f"{leaf.key}.{name}[{frame}]" for frame in range(leaf.shape[0]) for name in given]
        return [leaf.key + "".join(f"[{each}]" for each in index) for index in np.ndindex(leaf.shape)]

    def labels(self, leaf: Leaf) -> list[str]:
        """The columns as people read them: "price" for "observation.price"."""
        return [column.removeprefix(leaf.key.partition(".")[0] + ".") for column in self.columns(leaf)]

    def choices(self, leaf: Leaf) -> dict[int, str]:
        """The name of each value of a Discrete action, if they have names."""
        given = self.by_leaf.get(leaf.key, [])
        return dict(enumerate(given, int(leaf.low))) if _is_choice(leaf) and len(given) == _count(leaf) else {}


def _is_choice(leaf: Leaf) -> bool:
    return leaf.key.partition(".")[0] == "action" and leaf.kind == "discrete" and not leaf.shape


def _count(leaf: Leaf) -> int:
    return int(leaf.categories[0]) if _is_choice(leaf) else leaf.size


def _by_leaf(setting: str, given: Given, layouts: Iterable[Layout]) -> dict[str, Sequence[str]]:
    """In a game, names go to whichever seats they fit."""
    if not given:
        return {}
    leaves = [leaf for layout in layouts for leaf in layout.leaves]
    keys = {leaf.key.partition(".")[2]: leaf.key for leaf in leaves}
    if not isinstance(given, Mapping):
        if len(keys) > 1:
            raise UsageError(f"{setting} needs a list under each key to be named. The keys are {', '.join(keys)}.")
        given = {next(iter(keys)): given}
    for key, names in given.items():
        if key not in keys:
            raise unknown(f"key in {setting}", key, keys)
        own = [leaf for leaf in leaves if leaf.key == keys[key]]
        if all(len(set(names)) != _count(leaf) or len(names) != _count(leaf) for leaf in own):
            what = "choices" if _is_choice(own[0]) else "numbers"
            raise UsageError(
                f"{setting} has {len(set(names))} different names, but {own[0].name} has {_count(own[0])} {what}."
            )
    return {keys[key]: names for key, names in given.items()}
