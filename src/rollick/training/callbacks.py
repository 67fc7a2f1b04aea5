"""Code that takes part in a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from rollick.collector.episodes import Episodes
from rollick.config.config import Config
from rollick.evaluation.results import Evaluation
from rollick.policies import Policy
from rollick.settings import Part, parse_count
from rollick.training.budget import Budget
from rollick.training.plugins import CALLBACKS
from rollick.training.roster import Roster
from rollick.training.stages.stage import Stage


@dataclass(frozen=True)
class Report:
    """Where a run stands. `metrics` is the line of metrics.jsonl, and holds the other fields too."""

    steps: int
    episodes: int
    seconds: float
    steps_per_second: float
    #: Of the first learning policy's last 100 training episodes; None before the first has ended.
    mean_return: float | None
    metrics: dict[str, float]


class TrainerView(Protocol):
    """What a callback may use of the `Trainer`, which describes each."""

    config: Config
    budget: Budget | None

    @property
    def steps(self) -> int: ...
    @property
    def path(self) -> Path | None: ...
    @property
    def policies(self) -> dict[str, Policy]: ...
    @property
    def policy(self) -> Policy: ...
    @property
    def stage(self) -> Stage: ...
    @property
    def roster(self) -> Roster: ...
    def log(self, metrics: Mapping[str, float]) -> None: ...
    def evaluate(self, episodes: int | None = None) -> Evaluation: ...
    def save(self, milestone: bool = False) -> None: ...
    def stop(self) -> None: ...


class Callback:
    """Override what you need. Whatever `state_dict` returns is saved with the run and comes back on resume."""

    #: Steps between calls of `on_interval`; 0 is never.
    every = 0
    #: Whether `on_episodes` must hear of each episode as it ends, rather than before the next update.
    prompt = False

    def on_start(self, trainer: TrainerView) -> None:
        """Once, after any state was loaded and before the environments' first reset. Raise here to refuse the run."""

    def on_episodes(self, trainer: TrainerView, episodes: Episodes) -> None:
        """Some training episodes have ended."""

    def on_interval(self, trainer: TrainerView) -> None:
        """At the first update on or after each multiple of `every`. `trainer.log` adds to the next report."""

    def metrics(self) -> dict[str, float]:
        """Numbers to add to each report."""
        return {}

    def on_report(self, trainer: TrainerView, report: Report) -> None:
        """A report has been made. This is where to send metrics to a tracker of your own."""

    def on_close(self, trainer: TrainerView) -> None:
        """The trainer is being closed."""

    def is_settled(self) -> bool:
        """False while it keeps the task easier than the final one, so that training returns do not choose `best`."""
        return True

    def describe(self) -> list[str]:
        """Short lines for the run's header."""
        return []

    def state_dict(self) -> dict[str, Any]:
        """JSON values and NumPy arrays, in any nesting."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The inverse of `state_dict`."""


def by_key(callbacks: Sequence[Callback]) -> dict[str, Callback]:
    """Under the keys of their saved states, which stay the same when callbacks of other classes come or go.

    A built-in class has a `state_key`, so that it can be renamed. A subclass does not inherit it.
    """
    names = [vars(type(callback)).get("state_key", type(callback).__name__) for callback in callbacks]
    return {f"{name}.{names[:index].count(name)}": callbacks[index] for index, name in enumerate(names)}


def can_start_again(part: Part) -> bool:
    """Whether it does nothing at a run's start and close, each of which a callback may expect once."""
    found = part.resolve(CALLBACKS, "callback")
    kind = type(found) if isinstance(found, Callback) else found
    return all(getattr(kind, name, None) is getattr(Callback, name) for name in ("on_start", "on_close"))


def make_callback(part: Part) -> Callback:
    found = part.build(CALLBACKS, "callback", Callback)
    if isinstance(found.every, str):
        found.every = parse_count(found.every)  # as in `every: 50k`, which a config file hands over as text
    return found
