"""Code that takes part in a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rollick.collector.episodes import Episodes
from rollick.errors import StorageError
from rollick.settings import Part, parse_count

if TYPE_CHECKING:
    from rollick.training.trainer import Trainer

# Tools that can also run during training. Each is imported only if a run names it.
_BUILT_IN = {
    "arena": "rollick.tools.arena.arena:ArenaCallback",
    "video": "rollick.tools.video.watch:VideoCallback",
    "progress": "rollick.tools.progress:ProgressBar",
    "export": "rollick.tools.export.export:ExportCallback",
    "log_episodes": "rollick.tools.recording.record:LogEpisodes",
}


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


class Callback:
    """Override what you need. Whatever `state_dict` returns is saved with the run and comes back on resume."""

    #: Steps between calls of `on_interval`; 0 is never.
    every = 0
    #: Whether `on_episodes` must hear of each episode as it ends, rather than before the next update.
    prompt = False

    def on_start(self, trainer: "Trainer") -> None:
        """Once, after any state was loaded and before the environments' first reset. Raise here to refuse the run."""

    def on_episodes(self, trainer: "Trainer", episodes: Episodes) -> None:
        """Some training episodes have ended."""

    def on_interval(self, trainer: "Trainer") -> None:
        """At the first update on or after each multiple of `every`. `trainer.log` adds to the next report."""

    def metrics(self) -> dict[str, float]:
        """Numbers to add to each report."""
        return {}

    def on_report(self, trainer: "Trainer", report: Report) -> None:
        """A report has been made. This is where to send metrics to a tracker of your own."""

    def on_close(self, trainer: "Trainer") -> None:
        """The trainer is being closed."""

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


def load_states(callbacks: Sequence[Callback], fixed: int, states: Mapping[str, Any]) -> None:
    """The first `fixed` follow from settings that cannot change. Each of the rest may be new at this resume."""
    for index, (key, callback) in enumerate(by_key(callbacks).items()):
        if key in states:
            callback.load_state_dict(states[key])
        elif index < fixed:
            raise StorageError(f"The checkpoint has no state for {key}, which the run's settings call for.")


def make_callback(part: Part) -> Callback:
    found = part.build(_BUILT_IN, "callback", Callback)
    if isinstance(found.every, str):
        found.every = parse_count(found.every)  # as in `every: 50k`, which a config file hands over as text
    return found
