"""What a policy must know about its place in an environment."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
from gymnasium import Space, spaces

from rollick.spaces.actions import ActionLayout
from rollick.spaces.data import layout_from_data, layout_to_data, space_from_data, space_to_data
from rollick.spaces.layout import MASK, STATE, Columns, Layout, Packed, mapped
from rollick.spaces.order import mask_order, reordered
from rollick.spaces.pictures import find_pictures
from rollick.spaces.preprocessing import Preprocessing

# How a seat's episode ended; 0 means that it goes on.
TERMINATED = 1
TRUNCATED = 2

Padding = Literal["repeat", "zeros"]
COSTS = "costs"  # [2, costs]: the episode's total of each so far, and whether the last step gave it


def total_key(cost: str) -> str:
    """Where `info` and metrics hold an episode's total of a cost."""
    return f"episode_{cost}"


@dataclass(frozen=True, eq=False)
class Seat:
    """The spaces of one seat.

    A mask that arrives as `observation["action_mask"]` is skipped by the observation's layout. `state` describes the
    whole world, for a central critic. `stacks` names the leaves whose first axis holds the latest frames, oldest
    first, with what fills the older places at the start of an episode.

    `pictures` gives the axes of each leaf (the state's too) that is a picture or a board: "HW", "HWC", "CHW", "SHW",
    "SHWC" or "SCHW", where S is a stack. Left out, it is inferred. `preprocessing` leads from the environment's own
    observation to `observation`, where the two differ.

    `hold` is how many of the environment's own steps a decision lasts, if the run said. With `pooled`, a decision
    sees the brighter of the last two frames, as in Atari. `declared` is the action as the environment lists its keys,
    where `action` follows another policy's order.

    `picks` gives the key of the set from which a Discrete action picks an item, by that action's key. Such a seat is
    always `masked`; `only_picks` says that the environment has no mask of its own.
    """

    observation: Layout
    action: ActionLayout
    masked: bool = False
    state: Layout | None = None
    stacks: dict[str, Padding] = field(default_factory=dict)
    pictures: dict[str, str] = field(default=cast(Any, None))
    preprocessing: Preprocessing | None = None
    hold: int | None = None
    pooled: bool = False
    declared: ActionLayout | None = None
    picks: dict[str, str] = field(default_factory=dict)
    only_picks: bool = False
    #: The keys of `info` that have a `cost_limit`. No network reads them, and a saved policy does not know them.
    costs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.pictures is None:
            leaves = self.observation.leaves + (self.state.leaves if self.state else ())
            object.__setattr__(self, "pictures", find_pictures(leaves, self.stacks))

    @property
    def raw(self) -> Layout:
        """The observation as the environment gives it."""
        return self.observation if self.preprocessing is None else self.preprocessing.raw

    def columns(self, rows: int) -> Columns:
        """Room for what `rows` seats see: the observation's leaves, the mask if any, and the state's leaves if any."""
        columns = self.observation.columns(rows)
        if self.masked:
            columns[MASK] = np.ones((rows, self.action.mask_size), np.uint8)
        if self.state is not None:
            columns |= self.state.columns(rows)
        if self.costs:
            columns[COSTS] = np.zeros((rows, 2, len(self.costs)))
        return columns

    @cached_property
    def capacities(self) -> dict[str, int]:
        """How many items each set, graph or text has room for, by its key."""
        return {leaf.key: leaf.space.capacity for leaf in self.observation.leaves if isinstance(leaf.space, Packed)}

    @cached_property
    def picked(self) -> list[tuple[str, slice]]:
        """For each action that picks, in order: the key of its set, and the entries of the mask that are its items."""
        found, start = [], 0
        for leaf in self.action.leaves:
            if key := self.picks.get(leaf.key):
                found.append((key, slice(start, start + self.capacities[key])))
            start += 0 if leaf.kind == "box" else int(leaf.categories.sum())
        return found

    def forbid_absent(self, columns: Columns) -> None:
        """Take the items that are not there out of the mask, in place. The columns may have any leading axes."""
        for key, entries in self.picked:
            columns[MASK][..., entries] &= columns[key][..., 0] != 0

    def resized(self, capacities: Mapping[str, int]) -> "Seat":
        """This seat with other `capacities`. An action that picks gains or loses as many choices as its set does."""
        growth = {key: size - self.capacities[key] for key, size in capacities.items() if key in self.capacities}
        if not any(growth.values()):
            return self

        def resize(part: Any, key: str) -> Space[Any]:
            if key in self.picks:
                return spaces.Discrete(part.n + growth.get(self.picks[key], 0), start=part.start)
            return part.resized(capacities[key]) if key in growth else part

        def layout(old: Layout) -> Layout:
            return Layout(mapped(old.space, old.root, resize), old.root, old.skip)

        def actions(old: ActionLayout) -> ActionLayout:
            return ActionLayout(mapped(old.space, "action", resize)) if self.picks else old

        return replace(
            self,
            observation=layout(self.observation),
            action=actions(self.action),
            declared=self.declared and actions(self.declared),
            preprocessing=self.preprocessing and replace(self.preprocessing, raw=layout(self.raw)),
        )

    def ordered_like(self, model: "Seat") -> "Seat":
        """This seat with the keys of its Dicts in the order that the model has them in."""
        changes: dict[str, Any] = {}
        for name in ("observation", "state"):
            own, theirs = getattr(self, name), getattr(model, name)
            if own and theirs and (space := reordered(own.space, theirs.space)) is not own.space:
                changes[name] = Layout(space, own.root, own.skip)
        if self.preprocessing and "observation" in changes:
            raw = self.preprocessing.raw
            raw = Layout(reordered(raw.space, model.observation.space), raw.root, raw.skip)
            changes["preprocessing"] = replace(self.preprocessing, raw=raw)
        if (space := reordered(self.action.space, model.action.space)) is not self.action.space:
            changes |= {"action": self._action_in(space), "declared": self.declared or self.action}
        return replace(self, **changes) if changes else self

    def declared_as(self, space: Space[Any]) -> "Seat":
        """This seat for flat masks that follow the order of keys in another copy of its action space."""
        return replace(self, declared=self._action_in(reordered(self.action.space, space)))

    def _action_in(self, space: Space[Any]) -> ActionLayout:
        table = self.action.table
        return ActionLayout(space, None if table is None else list(map(self.action.unpack, table)))

    def read_mask(self, mask: Any) -> np.ndarray:
        """`action.read_mask`, for a mask that is flat in the environment's own order."""
        if self.declared is None:
            return self.action.read_mask(mask)
        legal, order = self.declared.read_mask(mask), mask_order(self.action, self.declared)
        return legal if order is None else legal[..., order]

    def as_declared(self, values: np.ndarray) -> np.ndarray:
        """A number per category [..., mask_size] in the environment's own order."""
        order = None if self.declared is None else mask_order(self.declared, self.action)
        return values if order is None else values[..., order]

    def to_data(self) -> dict[str, Any]:
        """The seat as JSON values."""
        return {
            "observation": layout_to_data(self.observation),
            "action": space_to_data(self.action.space),
            "allowed": None if self.action.table is None else self.action.table.tolist(),
            "masked": self.masked,
            "state": self.state and layout_to_data(self.state),
            "stacks": dict(self.stacks),
            "pictures": dict(self.pictures),
            "preprocessing": self.preprocessing and self.preprocessing.to_data(),
            "hold": self.hold,
            "pooled": self.pooled,
            "declared": self.declared and space_to_data(self.declared.space),
        } | ({"picks": dict(self.picks), "only_picks": self.only_picks} if self.picks else {})

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Seat":
        action = ActionLayout(space_from_data(data["action"]))
        allowed = data["allowed"] and [action.unpack(np.array(row)) for row in data["allowed"]]
        declared = data.get("declared")
        return cls(
            layout_from_data(data["observation"]),
            ActionLayout(action.space, allowed),
            data["masked"],
            data["state"] and layout_from_data(data["state"], STATE),
            dict(data["stacks"]),
            dict(data["pictures"]),
            data["preprocessing"] and Preprocessing.from_data(data["preprocessing"]),
            data.get("hold"),
            data.get("pooled", False),
            declared and ActionLayout(space_from_data(declared), allowed),
            dict(data.get("picks", {})),
            data.get("only_picks", False),
        )
