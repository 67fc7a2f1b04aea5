"""The callback that drives self-play and the ladder."""

from typing import Any

from rollick.collector.episodes import Episodes
from rollick.selfplay.matchmaking import Matchmaker
from rollick.training.callbacks import Callback, TrainerView


class MatchmakingCallback(Callback):
    state_key = "Matchmaker"

    def __init__(self, matchmaker: Matchmaker) -> None:
        self._matchmaker, self.every = matchmaker, matchmaker.every

    def is_settled(self) -> bool:
        return not self._matchmaker.is_changing()

    def on_episodes(self, trainer: TrainerView, episodes: Episodes) -> None:
        self._matchmaker.hear(episodes)

    def on_interval(self, trainer: TrainerView) -> None:
        if self._matchmaker.review(trainer.steps):
            trainer.log({"ladder/beaten": self.metrics()["ladder/beaten"]})
            if trainer.path is not None:
                trainer.save(milestone=True)

    def metrics(self) -> dict[str, float]:
        return self._matchmaker.metrics()

    def describe(self) -> list[str]:
        return self._matchmaker.describe()

    def state_dict(self) -> dict[str, Any]:
        return self._matchmaker.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._matchmaker.load_state_dict(state)
