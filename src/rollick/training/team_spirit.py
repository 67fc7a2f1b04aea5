"""Team spirit that changes during a run."""

from typing import Any

from rollick.settings import Schedule
from rollick.training.callbacks import Callback, TrainerView
from rollick.training.roster import Roster


class TeamSpirit(Callback):
    state_key = "TeamSpirit"
    every = 1000

    def __init__(self, schedule: Schedule, roster: Roster) -> None:
        self._schedule, self._roster = schedule, roster
        self._value = schedule.at(0, 0.0)

    def on_start(self, trainer: TrainerView) -> None:
        self._roster.collector.set_team_spirit(self._value)

    def on_interval(self, trainer: TrainerView) -> None:
        progress = max(player.learner.progress for player in self._roster.learning if player.learner)
        self._value = self._schedule.at(trainer.steps, progress)
        self._roster.collector.set_team_spirit(self._value)

    def metrics(self) -> dict[str, float]:
        return {"team_spirit": self._value}

    def state_dict(self) -> dict[str, Any]:
        return {"value": self._value}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._value = state["value"]
