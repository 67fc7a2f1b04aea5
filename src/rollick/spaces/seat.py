"""What a policy must know about its place in an environment."""

from dataclasses import dataclass, field
from typing import Any, Literal, cast

import numpy as np

from rollick.spaces.actions import ActionLayout
from rollick.spaces.data import layout_from_data, layout_to_data, space_from_data, space_to_data
from rollick.spaces.layout import MASK, STATE, Columns, Layout
from rollick.spaces.pictures import find_pictures
from rollick.spaces.preprocessing import Preprocessing
from rollick.spaces.reader import Reader

# How a seat's episode ended; 0 means that it goes on.
TERMINATED = 1
TRUNCATED = 2

Padding = Literal["repeat", "zeros"]


@dataclass(frozen=True, eq=False)
class Seat:
    """The spaces of one seat.

    A mask that arrives as `observation["action_mask"]` is skipped by the observation's layout. `state` describes the
    whole world, for a central critic. `stacks` names the leaves whose first axis holds the latest frames, oldest
    first, with what fills the older places at the start of an episode.

    `pictures` gives the axes of each leaf (the state's too) that is a picture or a board: "HW", "HWC", "CHW", "SHW",
    "SHWC" or "SCHW", where S is a stack. Left out, it is inferred. `preprocessing` leads from the environment's own
    observation to `observation`, where the two differ.
    """

    observation: Layout
    action: ActionLayout
    masked: bool = False
    state: Layout | None = None
    stacks: dict[str, Padding] = field(default_factory=dict)
    pictures: dict[str, str] = field(default=cast(Any, None))
    preprocessing: Preprocessing | None = None

    def __post_init__(self) -> None:
        if self.pictures is None:
            leaves = self.observation.leaves + (self.state.leaves if self.state else ())
            object.__setattr__(self, "pictures", find_pictures(leaves, self.stacks))

    def columns(self, rows: int) -> Columns:
        """Room for what `rows` seats see: the observation's leaves, the mask if any, and the state's leaves if any."""
        columns = self.observation.columns(rows)
        if self.masked:
            columns[MASK] = np.ones((rows, self.action.mask_size), np.uint8)
        if self.state is not None:
            columns |= self.state.columns(rows)
        return columns

    def reader(self) -> Reader:
        return Reader(self)

    def to_data(self) -> dict[str, Any]:
        """The seat as JSON values. Two seats can share a policy if theirs are equal."""
        return {
            "observation": layout_to_data(self.observation),
            "action": space_to_data(self.action.space),
            "allowed": None if self.action.table is None else self.action.table.tolist(),
            "masked": self.masked,
            "state": self.state and layout_to_data(self.state),
            "stacks": dict(self.stacks),
            "pictures": dict(self.pictures),
            "preprocessing": self.preprocessing and self.preprocessing.to_data(),
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Seat":
        action = ActionLayout(space_from_data(data["action"]))
        if data["allowed"] is not None:
            action = ActionLayout(action.space, [action.unpack(np.array(row)) for row in data["allowed"]])
        return cls(
            layout_from_data(data["observation"]),
            action,
            data["masked"],
            data["state"] and layout_from_data(data["state"], STATE),
            dict(data["stacks"]),
            dict(data["pictures"]),
            data["preprocessing"] and Preprocessing.from_data(data["preprocessing"]),
        )
