"""The one form that every environment takes: a batch of worlds with seats."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rollick.envs.simulator import Simulator, refuse_hidden
from rollick.errors import EnvError, UsageError
from rollick.means import RunningMeans
from rollick.spaces import Columns, Seat
from rollick.spaces.goals import Judgement
from rollick.spaces.names import Names

if TYPE_CHECKING:
    from rollick.native import Routine

SOLO_SEAT = "agent"  # the name of the seat of an environment that has only one

#: `observation.flat[first]` is an equal position, in which move `i` is what move `second[i]` was.
Symmetry = tuple[np.ndarray, np.ndarray]


class Worlds(ABC):
    """`count` copies of an environment, stepped together through arrays whose addresses never change.

    Before a tick, `acting[world, seat]` marks the seats that must decide, and their rows of `observation[seat]` hold
    what they see. A world that spends the tick on its reset has none. The caller writes their rows of `commands[seat]`
    and calls `step`. After it:

    - `reward[world, seat]` is what every seat, acting or not, earned in this tick.
    - `ending[world, seat]` is TERMINATED or TRUNCATED for a seat whose episode ended in this tick (terminated wins),
      and 0 otherwise. That seat's row of `final_observation[seat]` holds its last observation.
    - `over[world]` marks a world whose episode ended. All its seats in play have ended, and it has been reset:
      `acting` and `observation` already belong to its next episode.
    - `success[world]`, where `over`, is 1 or 0 from the last `info["is_success"]` or `info["success"]`, or else NaN.

    An `ending` without `over` may be followed by more `acting`: a new life for learning, in the same reported episode.
    """

    #: `step` as compiled code, so that a rollout never leaves it. It returns 0, or a status for `raise_failure`.
    routine: "Routine | None" = None
    #: uint8 [count], for worlds that have ticks in which no time passes: 0 after such a tick, and 1 after any other.
    elapsed: np.ndarray | None = None
    #: Whether a seat that has ended may be paid until its world's episode is over. Its last row stays open that long.
    pays_late = False
    #: Ticks per second in real time, if the environment says.
    tick_rate: float | None = None
    #: What the user calls the parts of observations and actions.
    names = Names()
    #: Whether the players take turns and each knows the whole position. None if that is not known.
    perfect_information: bool | None = None
    #: Those that the game declares, without the identity.
    symmetries: Sequence[Symmetry] = ()
    #: The ticks after which an episode is cut off, if the environment or the settings say.
    time_limit: int | None = None
    #: Whether its copies are in other processes.
    isolated = False

    def __init__(self, name: str, seats: Mapping[str, Seat], count: int) -> None:
        self.name = name
        self.seat_names = tuple(seats)
        self.seats = tuple(seats.values())
        self.count = count
        shape = (count, len(seats))
        self.observation = [self._share_all(seat.columns(count)) for seat in self.seats]
        self.final_observation = [self._share_all(seat.columns(count)) for seat in self.seats]
        self.commands = [self._share(np.zeros((count, seat.action.command_width), np.float32)) for seat in self.seats]
        self.acting = self._share(np.zeros(shape, np.uint8))
        self.reward = self._share(np.zeros(shape, np.float64))
        self.ending = self._share(np.zeros(shape, np.uint8))
        self.over = self._share(np.zeros(count, np.uint8))
        self.success = self._share(np.full(count, np.nan, np.float32))

    def _share(self, array: np.ndarray) -> np.ndarray:
        """Where an array lives. Worlds that are stepped by other processes move it into shared memory."""
        return array

    def _share_all(self, columns: Columns) -> Columns:
        return {key: self._share(column) for key, column in columns.items()}

    def _clear(self) -> None:
        """Forget what the last tick gave."""
        for array in (self.reward, self.ending, self.over):
            array.fill(0)

    @abstractmethod
    def reset(self) -> None:
        """Begin a new episode in every world, and clear `reward`, `ending` and `over`. It comes before any `step`."""

    @abstractmethod
    def reseed(self, seed: int) -> None:
        """Start over from a seed: `reset` must follow, and makes the same episodes as a new object with that seed."""

    def seed_episode(self, seed: int) -> bool:
        """Between an evaluation's episodes, make the next independent of the last. Returns whether `reset` must follow.

        Worlds that give each episode a seed of its own have nothing to do.
        """
        return False

    @abstractmethod
    def step(self) -> None:
        """Play one tick in every world."""

    def use_cores(self, count: int) -> None:  # noqa: B027
        """Between ticks, hear how many cores are free for stepping. It changes no result."""

    def raise_failure(self, status: int) -> None:
        """Raise what went wrong in a `routine` that returned this status."""
        raise EnvError(f"{self.name} failed with status {status}.")

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """What it takes to come back to this point between two ticks."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        """Come back to a saved point, in place of `reset`, filling `acting` and `observation`.

        Returns the worlds that could not be restored exactly and have begun a new episode instead.
        """

    @abstractmethod
    def control(self, name: str, value: Any, worlds: Sequence[int] | None = None) -> None:
        """Call the environment's method `name` with a value, or set that attribute, under any wrappers.

        It takes effect just before each world's next reset, and is part of the saved state. An unknown name is an
        error at once.
        """

    def simulator(self, n_rows: int, n_slots: int) -> Simulator:
        """Copies of these worlds' positions, for a search. A game that cannot have them is refused with the reason."""
        if len(self.seats) > 1:
            refuse_hidden(self.name, self.perfect_information)
        return self._simulator(n_rows, n_slots)

    def _simulator(self, n_rows: int, n_slots: int) -> Simulator:
        raise UsageError(
            f"Search needs {self.name} as a game of turns in this process, with no workers, restarts or hierarchy. "
            "Leave those out, or play without search."
        )

    def latest_infos(self) -> dict[int, dict[str, Any]]:
        """By seat, the `flat_info` of the first world's last step. Only worlds that are made for evaluation keep it."""
        return {}

    def take_numbers(self) -> RunningMeans:
        """The sum and count of each number in an episode's last `info`, and of `info_keys`, since the last call."""
        return RunningMeans()

    def has_goals(self) -> bool:
        """Whether they have Gymnasium-Robotics' goal interface, so that `judge_goals` can be called."""
        return False

    def judge_goals(self, achieved: np.ndarray, desired: np.ndarray) -> Judgement:
        """What the environment makes of each of a batch of achieved goals, had the goal been the desired one."""
        raise NotImplementedError

    @abstractmethod
    def render(self, world: int = 0) -> np.ndarray | str:
        """One world as an RGB image [height, width, 3], or as text if that is all it has."""

    def render_ending(self, world: int = 0) -> np.ndarray | str | None:
        """Where `over`, the episode that ended as it last looked, if these worlds were made to render and kept it."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release environments and processes."""
