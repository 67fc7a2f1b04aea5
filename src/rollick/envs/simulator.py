"""Copies of a turn-based game's positions, in which a search can try moves without touching the game."""

from abc import ABC, abstractmethod

import numpy as np
from gymnasium import spaces

from rollick.errors import UsageError
from rollick.spaces import Seat

#: The `turn` of a position in which the game has ended.
OVER = -1
#: A play-out that has not ended after this many moves is worth what it has earned so far.
LONGEST_PLAY_OUT = 10_000


def refuse_hidden(name: str, perfect_information: bool | None) -> None:
    """A copy holds all that is hidden, so a search in it would cheat."""
    if perfect_information is None:
        raise UsageError(f"Search needs a game that hides nothing. If {name} is one, set perfect_information=true.")
    if not perfect_information:
        raise UsageError(f"Search would peek at what {name} hides from its players. Play without search.")


class Simulator(ABC):
    """Keeps positions in numbered slots, and works on `n_rows` of them at once.

    Each method takes arrays with an entry for each row, skips the rows whose slot is negative, and writes its results
    to the others. A move draws its chance from its own seed alone, and never from the stream of the real game.
    """

    def __init__(self, name: str, seat: Seat, n_seats: int, n_rows: int, n_slots: int) -> None:
        if not isinstance(seat.action.space, spaces.Discrete) or seat.action.table is not None or seat.preprocessing:
            raise UsageError(
                f"Search needs one Discrete action in {name}, with no allowed_actions, frame_stack or change to its "
                "images. Play without search."
            )
        #: The action that a mask's first entry stands for.
        self.first_move = int(seat.action.space.start)
        self.name, self.seat, self.n_seats, self.n_rows, self.n_slots = name, seat, n_seats, n_rows, n_slots
        #: What the seat to move observes, with its mask.
        self.observation = seat.columns(n_rows)
        #: The seat to move, or OVER.
        self.turn = np.zeros(n_rows, np.int64)
        self.reward = np.zeros((n_rows, n_seats))
        #: 1 where the move drew on chance, so that it may lead elsewhere another time.
        self.by_chance = np.zeros(n_rows, np.uint8)

    @abstractmethod
    def copy(self, worlds: np.ndarray, slots: np.ndarray) -> None:
        """Copy the present positions of some worlds into slots. Writes `observation` and `turn`."""

    @abstractmethod
    def step(self, slots: np.ndarray, moves: np.ndarray, targets: np.ndarray, seeds: np.ndarray) -> None:
        """Put the positions after some moves, numbered as in a mask, into the `targets` slots. Writes everything."""

    @abstractmethod
    def play_out(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Each seat's return from random legal moves to the end, [n_rows, n_seats]. It changes nothing else."""
