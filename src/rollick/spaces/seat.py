"""What a policy must know about its place in an environment."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from rollick.errors import UsageError
from rollick.spaces.actions import ActionLayout
from rollick.spaces.data import space_from_data, space_to_data
from rollick.spaces.layout import Columns, Layout

MASK = "mask"
STATE = "state"

# How a seat's episode ended; 0 means that it goes on.
TERMINATED = 1
TRUNCATED = 2


@dataclass(frozen=True, eq=False)
class Seat:
    """The spaces of one seat.

    A mask that arrives as `observation["action_mask"]` is skipped by the observation's layout. `state` describes the
    whole world, for a central critic. `stacks` names the leaves whose first axis holds the latest frames, oldest
    first, with what fills the older places at the start of an episode.
    """

    observation: Layout
    action: ActionLayout
    masked: bool = False
    state: Layout | None = None
    stacks: dict[str, Literal["repeat", "zeros"]] = field(default_factory=dict)

    def columns(self, rows: int) -> Columns:
        """Room for what `rows` seats see: the observation's leaves, the mask if any, and the state's leaves if any."""
        columns = self.observation.columns(rows)
        if self.masked:
            columns[MASK] = np.ones((rows, self.action.mask_size), np.uint8)
        if self.state is not None:
            columns |= self.state.columns(rows)
        return columns

    def reader(self) -> "Reader":
        return Reader(self)

    def to_data(self) -> dict[str, Any]:
        return {
            "observation": space_to_data(self.observation.space),
            "skip": list(self.observation.skip),
            "action": space_to_data(self.action.space),
            "allowed": None if self.action.table is None else self.action.table.tolist(),
            "masked": self.masked,
            "state": None if self.state is None else space_to_data(self.state.space),
            "stacks": dict(self.stacks),
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Seat":
        action = ActionLayout(space_from_data(data["action"]))
        if data["allowed"] is not None:
            action = ActionLayout(action.space, [action.unpack(np.array(row)) for row in data["allowed"]])
        return cls(
            Layout(space_from_data(data["observation"]), skip=tuple(data["skip"])),
            action,
            data["masked"],
            None if data["state"] is None else Layout(space_from_data(data["state"]), STATE),
            data["stacks"],
        )


class Reader:
    """Turns the raw observations of one episode into a seat's columns, for a policy that is used by hand."""

    def __init__(self, seat: Seat) -> None:
        self.seat = seat

    def reset(self) -> None:
        """Begin a new episode."""

    def read(self, observation: Any, mask: Any = None, *, advance: bool = True) -> Columns:
        """The observation's leaves, and the mask if one is given or is in the observation. Leading axes are kept.

        With `advance` off, the observation does not become part of the episode's history.
        """
        columns = self.seat.observation.pack(observation)
        if mask is None and self.seat.observation.skip:
            mask = observation.get("action_mask")
        if mask is not None:
            columns[MASK] = (np.asarray(mask) != 0).astype(np.uint8)
            if columns[MASK].shape[-1:] != (self.seat.action.mask_size,):
                raise UsageError(
                    f"The mask has shape {columns[MASK].shape}, "
                    f"but the action space needs {self.seat.action.mask_size} entries."
                )
        return columns
