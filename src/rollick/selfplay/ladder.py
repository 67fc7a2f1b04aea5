"""A ladder of opponents, which the learner climbs by beating each."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollick.config.players import LadderSettings
from rollick.selfplay.matchup import Opponent
from rollick.selfplay.ratings import score_of


class Ladder:
    """Each rung is an actor of its own, so a game begun on an easier one neither changes nor counts."""

    def __init__(self, settings: LadderSettings, rungs: list[Opponent]) -> None:
        self.settings, self.rungs = settings, rungs
        #: The step at which each beaten rung fell.
        self.beaten: list[int] = []
        self._score: float | None = None
        self._results = np.zeros(3, np.int64)

    @property
    def current(self) -> Opponent:
        """The lowest rung that stands, or the top one."""
        return self.rungs[min(len(self.beaten), len(self.rungs) - 1)]

    def review(self, steps: int) -> bool:
        """Take in the results against the current rung. Returns whether it has just been beaten."""
        self._results += self.current.results
        if self._results.sum() < self.settings.games:
            return False
        self._score, self._results[:] = score_of(self._results), 0
        if self._score < self.settings.score or len(self.beaten) == len(self.rungs):
            return False
        self.beaten.append(steps)
        return True

    def metrics(self) -> dict[str, float]:
        return {"beaten": len(self.beaten)} | ({} if self._score is None else {"score": self._score})

    def state_dict(self) -> dict[str, Any]:
        rungs = [rung.state_dict() for rung in self.rungs]
        return {"rungs": rungs, "beaten": list(self.beaten), "score": self._score, "results": self._results.copy()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for rung, saved in zip(self.rungs, state["rungs"], strict=True):
            rung.load_state_dict(saved)
        self.beaten, self._score, self._results[:] = list(state["beaten"]), state["score"], state["results"]
