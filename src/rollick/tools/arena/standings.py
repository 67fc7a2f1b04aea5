"""The results of a tournament."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rollick.evaluation.histograms import Histograms
from rollick.selfplay.ratings import Ratings, rate, score_of


@dataclass(frozen=True)
class Standings:
    """What `arena` found."""

    players: list[str]
    #: Each side's name, which is made of its seats'.
    sides: list[str]
    #: The wins, draws and losses of a player on a side, against another player. [players, players, sides, 3]
    by_side: np.ndarray
    #: The same for every game that two players had. [players, players, 3]
    results: np.ndarray
    #: Each player's actions, without the openings.
    actions: dict[str, Histograms]
    #: How many of the games differed from all the others.
    distinct: int
    #: The results in each episode, with repeated games discounted. [episodes, players, players, 3]
    evidence: np.ndarray

    @property
    def games(self) -> int:
        """How many were played in all."""
        return int(self.results.sum()) // 2

    @cached_property
    def ratings(self) -> Ratings:
        """Each player's Elo rating, and the low and high ends of its interval, in the order of `players`."""
        return rate(self.evidence)

    def score(self, player: str, opponent: str | None = None) -> float:
        """A player's mean score, with a draw as half a win, against one opponent or all."""
        results = self.results[self.players.index(player)]
        return score_of(results.sum(0) if opponent is None else results[self.players.index(opponent)])

    def to_data(self) -> dict[str, Any]:
        """Everything as JSON values, with the strongest player first."""
        elo, low, high = self.ratings
        players = {}
        for row in np.argsort(-elo, kind="stable"):
            name = self.players[row]
            players[name] = {
                "elo": float(elo[row]),
                "elo_low": float(low[row]),
                "elo_high": float(high[row]),
                **_record(self.results[row].sum(0)),
                "seats": self._by_side(self.by_side[row].sum(0)),
                "against": {
                    other: _record(results) | {"seats": self._by_side(by_side)}
                    for other, results, by_side in zip(self.players, self.results[row], self.by_side[row], strict=True)
                    if results.any()
                },
                "actions": self.actions[name],
            }
        return {"games": self.games, "distinct_games": self.distinct, "players": players}

    def _by_side(self, results: np.ndarray) -> dict[str, Any]:
        return {side: _record(each) for side, each in zip(self.sides, results, strict=True) if each.any()}


def _record(results: np.ndarray) -> dict[str, Any]:
    return dict(zip(("wins", "draws", "losses"), results.tolist(), strict=True)) | {"score": score_of(results)}
