"""Finished episodes, and the statistics that are reported about them."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from rollick.collector.loop import BEGAN, PER_SEAT, SUCCESS, TICKS, WORLD

WINDOW = 100


Sides = Sequence[Sequence[int]]


def outcomes(returns: np.ndarray, sides: Sides, own: np.ndarray) -> np.ndarray:
    """Who won: 1, 0 or -1 as the sides with `own` seats outscored more of the others than outscored them, or fewer.

    A side scores the mean of its seats' returns. A game with no other side, or none of one's own, has NaN.
    [games, seats] and bool [games, seats] in, [games] out.
    """
    if len(sides) < 2 or own.all():
        return np.full(len(returns), np.nan)
    scores = np.stack([returns[:, side].mean(1) for side in sides], 1)
    ours = np.stack([own[:, side].any(1) for side in sides], 1)
    lead, met = scores[:, :, None] - scores[:, None], ours[:, :, None] & ~ours[:, None]
    return np.where(met.any((1, 2)), np.sign((np.sign(lead) * (met & (np.abs(lead) > 1e-9))).sum((1, 2))), np.nan)


class Episodes:
    """A table of episodes in the order in which they ended. Returns are always the environment's own."""

    def __init__(self, table: np.ndarray) -> None:
        self.table = table
        self._n_seats = (table.shape[1] - PER_SEAT) // 3

    def __len__(self) -> int:
        return len(self.table)

    @classmethod
    def joined(cls, parts: Sequence["Episodes"]) -> "Episodes":
        return cls(np.concatenate([part.table for part in parts]))

    @property
    def worlds(self) -> np.ndarray:
        """The copy of the environment in which each was played."""
        return self.table[:, WORLD].astype(np.int64)

    @property
    def began(self) -> np.ndarray:
        """The collector's tick count when each began."""
        return self.table[:, BEGAN].astype(np.int64)

    @property
    def ticks(self) -> np.ndarray:
        """The steps of its world that each took."""
        return self.table[:, TICKS].astype(np.int64)

    @property
    def success(self) -> np.ndarray:
        """1, 0, or NaN where the environment does not say."""
        return self.table[:, SUCCESS]

    @property
    def actors(self) -> np.ndarray:
        """The index of the actor in each seat. [episodes, seats]"""
        return self._per_seat(0).astype(np.int64)

    @property
    def returns(self) -> np.ndarray:
        """The return of each seat. [episodes, seats]"""
        return self._per_seat(1)

    @property
    def lengths(self) -> np.ndarray:
        """The decisions of each seat. [episodes, seats]"""
        return self._per_seat(2)

    def of(self, actor: int, sides: Sides = ()) -> dict[str, np.ndarray]:
        """For each episode that an actor played: its seats' mean return and length, the success, and the outcome."""
        own = self.actors == actor
        played = own.any(1)
        own, n_seats = own[played], own[played].sum(1)
        returns = self.returns[played]
        return {
            "return": (returns * own).sum(1) / n_seats,
            "length": (self.lengths[played] * own).sum(1) / n_seats,
            "success": self.success[played],
            "outcome": outcomes(returns, sides, own),
        }

    def _per_seat(self, block: int) -> np.ndarray:
        return self.table[:, PER_SEAT + block * self._n_seats : PER_SEAT + (block + 1) * self._n_seats]


def summarize(results: dict[str, np.ndarray]) -> dict[str, float]:
    """The means of what `Episodes.of` gives, as metrics. What is not known is left out."""
    if not len(results["return"]):
        return {}
    metrics = {"mean_return": float(results["return"].mean()), "mean_length": float(results["length"].mean())}
    success, outcome = results["success"], results["outcome"][~np.isnan(results["outcome"])]
    if not np.isnan(success).all():
        # Many environments speak only of a success, and none speaks in an episode that is cut off.
        metrics["success_rate"] = float(np.nan_to_num(success).mean())
    if len(outcome):
        metrics |= {"win_rate": float((outcome > 0).mean()), "draw_rate": float((outcome == 0).mean())}
    return metrics


class EpisodeStats:
    """One actor's results in its last 100 episodes, and its best single return."""

    def __init__(self, actor: int, sides: Sides) -> None:
        self.actor, self._sides = actor, sides
        self.best_return: float | None = None
        self.recent: dict[str, deque[float]] = {
            name: deque(maxlen=WINDOW) for name in ("return", "length", "success", "outcome")
        }

    def add(self, episodes: Episodes) -> None:
        results = episodes.of(self.actor, self._sides)
        for name, values in results.items():
            self.recent[name].extend(values[-WINDOW:].tolist())
        if len(results["return"]):
            best = float(results["return"].max())
            self.best_return = best if self.best_return is None else max(best, self.best_return)

    def metrics(self) -> dict[str, float]:
        return summarize({name: np.array(values) for name, values in self.recent.items()})

    def state_dict(self) -> dict[str, Any]:
        return {"best_return": self.best_return, **{name: list(values) for name, values in self.recent.items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best_return = state["best_return"]
        self.recent = {name: deque(state[name], maxlen=WINDOW) for name in self.recent}
