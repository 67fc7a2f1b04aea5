"""Whoever decides for seats: to the collector, each is a compiled function from rows of observations to commands."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rollick.envs.base import Worlds
from rollick.experience import Lanes
from rollick.experience.columns import Column
from rollick.native import Callee
from rollick.spaces import Seat


@dataclass(frozen=True)
class Binding:
    """A function with the arrays that it reads and writes. If it can fail, it has `raise_failure`."""

    function: Callee
    inputs: Mapping[str, np.ndarray]  # any of the seat's columns; and those that the actor carries
    outputs: Mapping[str, np.ndarray]  # COMMAND; what it carries; and the decided columns of its lanes


class Actor(ABC):
    """Plays any number of seats that have equal spaces. With `lanes`, its experience is kept and counts as steps."""

    name: str
    #: Its columns and commands have this seat's order, however the seats that it plays order their keys.
    seat: Seat
    lanes: Lanes | None = None
    #: What the collector carries from each of a seat's decisions to its next.
    carried: Sequence[Column] = ()

    @abstractmethod
    def bind(self, worlds: Worlds, rows: int, members: np.ndarray, count: np.ndarray) -> Binding:
        """Its function for up to `rows` rows. When that runs, `members[: count[0]]` are the lanes of the real ones."""

    def prepare(self) -> None:  # noqa: B027
        """Take note that its weights may have changed."""

    def reseed(self, seed: int) -> None:  # noqa: B027
        """Restart any random stream that is not a policy's."""
