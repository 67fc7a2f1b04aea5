"""Team spirit that changes during a run."""

from typing import TYPE_CHECKING, Any

from rollick.collector.collector import Collector
from rollick.settings import Schedule
from rollick.training.callbacks import Callback

if TYPE_CHECKING:
    from rollick.training.trainer import Trainer


class TeamSpirit(Callback):
    state_key = "TeamSpirit"
    every = 1000

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._value = schedule.at(0, 0.0)

    def seat(self, collector: Collector) -> None:
        self._collector = collector

    def on_start(self, trainer: "Trainer") -> None:
        self._collector.set_team_spirit(self._value)

    def on_interval(self, trainer: "Trainer") -> None:
        progress = max(player.learner.progress for player in trainer.roster.learning if player.learner)
        self._value = self._schedule.at(trainer.steps, progress)
        self._collector.set_team_spirit(self._value)

    def metrics(self) -> dict[str, float]:
        return {"team_spirit": self._value}

    def state_dict(self) -> dict[str, Any]:
        return {"value": self._value}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._value = state["value"]
