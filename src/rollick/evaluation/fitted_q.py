"""Fitted Q evaluation (Le et al. 2019): a policy's value from transitions that others played.

Q at a state and action is the mean over the nearest logged transitions (Ormoneit and Sen 2002). Unlike a network or a
linear fit, such an average cannot diverge, and the distances show where the log does not cover the policy.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.special import stdtrit

_NEIGHBOURS = (2, 6)  # the fewer blur less, and the more are less noisy
_FOLDS = 10
_FAR = 0.5  # in the units of a point, in which two logged states are typically 1.4 apart
_MOST_UNFAMILIAR = 0.1


@dataclass(frozen=True)
class Logged:
    """Episodes end to end. A point is a vector that stands for a state and an action."""

    points: np.ndarray  # [T, size], with the logged action
    next_points: np.ndarray  # [T, size], the next state with the policy's action
    first_points: np.ndarray  # [E, size], the first state with the policy's action
    rewards: np.ndarray  # [T]
    goes_on: np.ndarray  # [T], false after a true ending
    lengths: np.ndarray  # [E]


class Fit(NamedTuple):
    """A value with its interval, or else the `problem` for which the log cannot support one."""

    value: float | None = None
    interval: tuple[float, float] | None = None
    problem: str | None = None


def fitted_q(log: Logged, gamma: float, horizon: int) -> Fit:
    """The mean discounted return over `horizon` steps.

    Its interval is a 95% jackknife over episodes, widened to take in that of a smoother fit.
    """
    if len(log.lengths) < _FOLDS:
        return Fit(problem=f"it has {len(log.lengths)} episodes, and an estimate needs {_FOLDS}")
    neighbours, folds = _Neighbours(log), np.arange(len(log.lengths)) % _FOLDS
    fits = [neighbours.value(np.ones(len(folds), bool), count, gamma, horizon) for count in _NEIGHBOURS]
    if (unfamiliar := fits[0][1]) > _MOST_UNFAMILIAR:
        return Fit(problem=f"{unfamiliar:.0%} of the policy's decisions are unlike any in it")
    ends = []
    for count, (value, _) in zip(_NEIGHBOURS, fits, strict=True):
        without = [neighbours.value(folds != fold, count, gamma, horizon)[0] for fold in range(_FOLDS)]
        margin = float(stdtrit(_FOLDS - 1, 0.975) * np.sqrt((_FOLDS - 1) * np.var(without)))
        ends += [value - margin, value + margin]
    return Fit(fits[0][0], (min(ends), max(ends)))


class _Neighbours:
    """The logged points that are nearest to each of the policy's. Equal points are looked up as one."""

    def __init__(self, log: Logged) -> None:
        self._log = log
        logged, self._logged_of = np.unique(log.points, axis=0, return_inverse=True)
        asked, asked_of = np.unique(np.vstack([log.first_points, log.next_points]), axis=0, return_inverse=True)
        self._first_of, self._next_of = np.split(asked_of, [len(log.lengths)])
        # Twice as many as are needed, since the jackknife leaves some out.
        ranks = np.arange(min(2 * max(_NEIGHBOURS), len(logged))) + 1
        self._distances, self._nearest = KDTree(logged).query(asked, ranks, eps=0.2)

    def value(self, episodes: np.ndarray, count: int, gamma: float, horizon: int) -> tuple[float, float]:
        """From some of the episodes: the value, and the discounted share of decisions that are far from the log."""
        log, kept = self._log, np.repeat(episodes, self._log.lengths)
        points, n_asked = self._logged_of[kept], len(self._nearest)
        sizes = np.bincount(points, minlength=self._logged_of.max() + 1)
        found = sizes[self._nearest]
        # The nearest points count until they hold `count` transitions, but a far one only if there is no other.
        before = found.cumsum(1) - found
        weights = found * (before < count) * ((self._distances <= _FAR) | (before == 0))
        weights = weights / np.maximum(weights.sum(1, keepdims=True), 1)
        is_far = 1 - (weights * (self._distances <= _FAR)).sum(1)
        asked, ranks = np.nonzero(weights)
        links = (self._nearest[asked, ranks], asked)
        to_logged = sparse.csr_array((weights[asked, ranks], links), (len(sizes), n_asked))
        shares = gamma * log.goes_on[kept] / sizes[points]
        onward = sparse.csr_array((shares, (self._next_of[kept], points)), (n_asked, len(sizes)))
        rewards = np.bincount(points, log.rewards[kept] / sizes[points], len(sizes))
        # Fitting Q `horizon` times gives the same as following the policy's visits forwards, which are needed too.
        step, visits = (onward @ to_logged).tocsr(), np.zeros(n_asked)
        present = np.bincount(self._first_of[episodes], minlength=n_asked) / episodes.sum()
        for _ in range(horizon):
            visits, present = visits + present, step @ present
            if present.sum() < 1e-4:
                break
        return float(rewards @ (to_logged @ visits)), float(visits @ is_far / visits.sum())
