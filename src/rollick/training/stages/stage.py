"""Where a run's experience comes from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rollick.collector.collector import Collector
from rollick.collector.episodes import Episodes
from rollick.config.config import Config
from rollick.config.environments import open_worlds
from rollick.envs import Worlds
from rollick.errors import UsageError
from rollick.evaluation.evaluator import EvaluationSuite
from rollick.means import RunningMeans
from rollick.seeds import derive
from rollick.spaces import Seat
from rollick.training.roster import Roster


class Stage(ABC):
    """Fills the learners' lanes.

    The trainer calls `seat`, on resume `load_state_dict`, then `begin`, and then `collect` again and again. Callbacks
    start just before `begin`, so that they see the run's counts, and what they `control` precedes the first reset.
    """

    name: str
    seats: dict[str, Seat]
    #: How many worlds play at once.
    count: int
    #: Those of them that are in this process, if any.
    worlds: Worlds | None = None

    @property
    @abstractmethod
    def steps(self) -> int: ...

    @property
    def episodes(self) -> int:
        return 0

    @property
    def ticks(self) -> int:
        """The clock that `Episodes.began` is on."""
        return 0

    @abstractmethod
    def seat(self, roster: Roster, prompt: bool) -> None:
        """Take on the players. If `prompt`, `collect` also returns as soon as an episode has ended."""

    @abstractmethod
    def begin(self, state: dict[str, Any] | None) -> list[int]:
        """Start the worlds, or bring them back from a `state_dict`. Returns those that began new episodes instead."""

    @abstractmethod
    def collect(self) -> bool:
        """Go on until some learner's lanes have their quota. Returns False if it was interrupted first."""

    @abstractmethod
    def interrupt(self, wanted: bool = True) -> None:
        """Make `collect` return at the next point where the run can be saved. A signal handler calls this."""

    def take_episodes(self) -> Episodes | None:
        return None

    def control(self, name: str, value: Any, worlds: Sequence[int] | None = None) -> None:
        """See `Worlds.control`."""
        raise UsageError(f"{name!r} cannot be set: this run has no environments.")

    def evaluation_suite(self) -> EvaluationSuite | None:
        """What evaluates the run's policies, if that is not done in this process."""
        return None

    def metrics(self) -> dict[str, float]:
        return {}

    @abstractmethod
    def describe(self) -> list[str]: ...

    @abstractmethod
    def state_dict(self, failed: bool = False) -> dict[str, Any]:
        """If an environment has `failed`, a state from which all begin new episodes."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take back all but the worlds."""

    def close(self) -> None:  # noqa: B027
        """Release what it holds."""


class EnvStage(Stage):
    """Environments on this machine."""

    collector: Collector
    worlds: Worlds

    def __init__(self, config: Config, announce: Callable[[str], None] | None = None) -> None:
        self._seed = config.run.seed
        self.worlds = worlds = self._open_worlds(config, announce)
        self.name, self.count = worlds.name, worlds.count
        self.seats = dict(zip(worlds.seat_names, worlds.seats, strict=True))
        self._numbers = RunningMeans()
        self._owners: dict[str, str | None] = {}

    @property
    def steps(self) -> int:
        return self.collector.steps

    @property
    def episodes(self) -> int:
        return self.collector.episodes

    @property
    def ticks(self) -> int:
        return self.collector.ticks

    def seat(self, roster: Roster, prompt: bool) -> None:
        self.collector = roster.make_collector(self.worlds)
        self.collector.pause_after(1 if prompt else None)
        self.collector.rehearse()
        self._owners = seat_owners(roster)

    def begin(self, state: dict[str, Any] | None) -> list[int]:
        if state is None:
            self.collector.reset()
            return []
        if state["worlds"] is None:
            # New episodes, so that the run does not walk into the same failure again.
            self.worlds.reseed(derive(self._seed, "worlds", self.ticks))
            self.worlds.reset()
            restarted = list(range(self.count))
        else:
            restarted = self.worlds.load_state_dict(state["worlds"])
        self.worlds.take_numbers()
        if restarted:
            self.collector.load_state_dict(state["collector"], restarted)
        return restarted

    def collect(self) -> bool:
        return self.collector.collect()

    def interrupt(self, wanted: bool = True) -> None:
        self.collector.interrupt(wanted)

    def take_episodes(self) -> Episodes | None:
        return self.collector.take_episodes()

    def control(self, name: str, value: Any, worlds: Sequence[int] | None = None) -> None:
        self.worlds.control(name, value, worlds)

    def metrics(self) -> dict[str, float]:
        self._gather_numbers()
        return info_metrics(self._numbers.take(), self._owners)

    def describe(self) -> list[str]:
        kind = "compiled" if self.worlds.routine is not None else "Python"
        return [f"{self.name}, {self.count} {'copy' if self.count == 1 else 'copies'}, {kind}"]

    def state_dict(self, failed: bool = False) -> dict[str, Any]:
        if not failed:
            self._gather_numbers()
        worlds = None if failed else self.worlds.state_dict()
        return {"worlds": worlds, "collector": self.collector.state_dict(), "numbers": self._numbers.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.collector.load_state_dict(state["collector"])
        self._numbers.load_state_dict(state["numbers"])

    def close(self) -> None:
        self.worlds.close()

    def _open_worlds(self, config: Config, announce: Callable[[str], None] | None) -> Worlds:
        return open_worlds(config, derive(self._seed, "worlds"), announce=announce)

    def _gather_numbers(self) -> None:
        self._numbers.merge([self.worlds.take_numbers()])


def seat_owners(roster: Roster) -> dict[str, str | None]:
    """The policy that each seat's own numbers are reported under. With one policy there is no need."""
    names, several = list(roster.seats), len(roster.players) > 1
    return {names[seat]: name if several else None for name, each in roster.players.items() for seat in each.seats}


def info_metrics(numbers: RunningMeans, owners: Mapping[str, str | None]) -> dict[str, float]:
    """The means of numbers from `info`. Those named "SEAT/key" are pooled by policy."""
    renamed = RunningMeans()
    for name, sums in numbers.items():
        seat, _, key = name.partition("/")
        if not key or seat not in owners:
            renamed.add(f"info/{name}", *sums)
        elif owners[seat] is not None:
            renamed.add(f"{owners[seat]}/info/{key}", *sums)
    # Rounded, because the last bits of a sum depend on where checkpoints divided it.
    return {name: float(f"{mean:.9g}") for name, mean in renamed.means().items()}
