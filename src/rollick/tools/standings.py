"""The results of a tournament."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rollick.spaces import ActionLayout
from rollick.training.games.ratings import Ratings, rate, score_of

_BINS = 10


@dataclass(frozen=True)
class Standings:
    players: list[str]
    #: Each side's name, which is made of its seats'.
    sides: list[str]
    #: The wins, draws and losses of a player on a side, against another player. [players, players, sides, 3]
    by_side: np.ndarray
    #: The same for every game that two players had. [players, players, 3]
    results: np.ndarray
    #: For each player and each element of the action, how often it chose each value or range.
    actions: dict[str, dict[str, dict[str, int]]]
    #: How many of the games differed from all the others.
    distinct: int

    @property
    def games(self) -> int:
        return int(self.results.sum()) // 2

    @cached_property
    def ratings(self) -> Ratings:
        return rate(self.results)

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
                "elo_interval": [float(low[row]), float(high[row])],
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


def histograms(layout: ActionLayout, commands: np.ndarray) -> dict[str, dict[str, int]]:
    """For each element of commands [N, command_width]: the count of each category, or of ten equal ranges."""
    counted, columns = {}, iter(commands.T)
    for leaf in layout.commands.leaves:
        for index in np.ndindex(leaf.shape):
            values, low, high = next(columns), float(leaf.low[index]), float(leaf.high[index])
            if leaf.kind == "box":
                counts, edges = np.histogram(values, _BINS, (low, high) if high - low < 1e30 else None)
                labels = [f"{edges[each]:.3g} to {edges[each + 1]:.3g}" for each in range(_BINS)]
            else:
                counts = np.bincount((values - low).astype(np.int64), minlength=int(high - low) + 1)
                labels = [str(value) for value in range(int(low), int(high) + 1)]
            name = leaf.name + "".join(f"[{each}]" for each in index)
            counted[name] = dict(zip(labels, counts.tolist(), strict=True))
    return counted


def _record(results: np.ndarray) -> dict[str, Any]:
    return dict(zip(("wins", "draws", "losses"), results.tolist(), strict=True)) | {"score": score_of(results)}
