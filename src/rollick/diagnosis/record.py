"""What a run has recorded, and the plain facts that follow from it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rollick.diagnosis.evidence import AGENT, RANDOM
from rollick.evaluation.statistics import Estimate, estimate
from rollick.processes import quoted

_FEWEST_EPISODES = 10  # behind a point of the training curve
_WINDOW = 100  # the episodes in a training return
_WORTHWHILE = 0.05  # of the whole gain


def lead(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    """By how much one player beats another in the episodes that both played."""
    count = min(len(ours), len(theirs))
    return estimate(np.array(ours[:count]), np.array(theirs[:count]))


def differ(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether the means of two separate samples are more than three standard errors apart."""
    if min(len(first), len(second)) < 2:
        return False
    error = math.sqrt(sum(np.var(each, ddof=1) / len(each) for each in (first, second)))
    return bool(abs(np.mean(first) - np.mean(second)) > 3 * error)


@dataclass(frozen=True)
class Record:
    """A run's config.yaml, metrics.jsonl, summary.json and assessment.json. `folder` is empty if it has none."""

    folder: str
    config: Mapping[str, Any]
    reports: Sequence[Mapping[str, Any]]
    summary: Mapping[str, Any]
    assessment: Mapping[str, Any]

    @property
    def where(self) -> str:
        """Its folder in a command."""
        return self.folder and quoted(self.folder)

    @property
    def steps(self) -> int:
        return self.summary.get("steps", 0)

    @property
    def returns(self) -> Mapping[str, list[float]]:
        """Each player's in the first environment that was played."""
        return next(iter(self.assessment.get("returns", {}).values()), {})

    @property
    def evidence(self) -> Mapping[str, Any]:
        return self.assessment.get("evidence", {})

    @property
    def recent(self) -> list[float]:
        """The returns of the latest training episodes, oldest first."""
        return self.summary.get("recent_returns", [])

    @property
    def fell_back(self) -> bool:
        """Whether the agent is an earlier checkpoint than the last."""
        return self.summary.get("default_checkpoint") == "best"

    @property
    def beats_random(self) -> bool:
        return RANDOM in self.returns and lead(self.returns[AGENT], self.returns[RANDOM]).low > 0

    @property
    def breaks_limits(self) -> bool:
        return any(cost > limit for cost, limit in self.assessment.get("costs", {}).values())

    @property
    def is_solved(self) -> bool:
        threshold = self.assessment.get("threshold")
        return threshold is not None and not self.breaks_limits and np.mean(self.returns[AGENT]) >= threshold

    @property
    def moves(self) -> bool:
        """Whether the task changes as the agent learns, so that training returns do not compare."""
        changing = any(self.config.get(name) for name in ("self_play", "ladder", "curriculum", "adaptive_difficulty"))
        return changing or len(self.config.get("policies") or ()) > 1

    @cached_property
    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Steps and scores: the evaluations if there are several, or else training returns that compare."""
        evaluations = self.series("eval/mean_return")
        return evaluations if len(evaluations[0]) >= 8 or self.moves else self.series("mean_return", _FEWEST_EPISODES)

    def series(self, metric: str, episodes: int = 0) -> tuple[np.ndarray, np.ndarray]:
        rows = [each for each in self.reports if each.get(metric) is not None and each.get("episodes", 0) >= episodes]
        return np.array([each["steps"] for each in rows]), np.array([each[metric] for each in rows], np.float64)

    @property
    def noise(self) -> float:
        """The standard error of a point of the curve, from the spread of the latest returns."""
        evaluated = len(self.series("eval/mean_return")[0]) == len(self.curve[0])
        returns = self.returns.get(AGENT, []) if evaluated else self.recent
        return float(np.std(returns, ddof=1)) / math.sqrt(len(returns)) if len(returns) > 1 else math.inf

    @property
    def gain(self) -> float:
        """From the lowest score to the highest, which is the unit in which a change is large or small."""
        ends = [*self.curve[1], *(np.mean(each) for each in self.returns.values())]
        return float(max(ends) - min(ends)) if ends else 0.0

    @cached_property
    def is_improving(self) -> bool | None:
        """Whether the last quarter of the run was clearly better than the one before. None if it is too short."""
        steps, scores = self.curve
        episodes = self.summary.get("episodes", 0)
        # With few episodes, the mean of the last 100 still holds the first ones, and would rise for ever.
        if episodes <= 2 * _WINDOW and not self.moves and len(self.recent) >= 12:
            quarter = episodes // 4
            before, after = self.recent[-2 * quarter : -quarter], self.recent[-quarter:]
            return differ(before, after) and float(np.mean(after) - np.mean(before)) > _WORTHWHILE * self.gain
        late = steps > 0.75 * self.steps
        earlier, later = scores[(steps > 0.5 * self.steps) & ~late], scores[late]
        if not (len(earlier) and len(later)):
            return None
        return bool(later.mean() - earlier.mean() > max(2 * self.noise, _WORTHWHILE * self.gain))
