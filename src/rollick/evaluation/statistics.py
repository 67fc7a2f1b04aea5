"""Scores and paired differences, with intervals for the luck of the episodes and of the training seeds."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95


class Luck(NamedTuple):
    """One source of an estimate's variance, and the degrees of freedom with which that is known."""

    variance: float
    freedom: float


@dataclass(frozen=True)
class Estimate:
    """A figure and its confidence interval, whose ends are NaN after a single episode."""

    value: float
    low: float
    high: float
    #: The parts of its variance that more episodes, and more seeds, would shrink.
    episode_variance: float
    seed_variance: float


def estimate(
    returns: np.ndarray,
    rival: np.ndarray | None = None,
    *,
    is_game: bool = False,
    trim: bool = True,
    confidence: float = CONFIDENCE,
) -> Estimate:
    """A player's score, or its lead over a `rival` in the same episodes. Each is [episodes] or [seeds, episodes].

    A score is the mean over episodes, and then the interquartile mean over seeds, or without `trim` their mean. The
    interval is Student's, with Satterthwaite's degrees of freedom for episodes and seeds together.
    """
    tables = [np.atleast_2d(each) for each in (returns, rival) if each is not None]
    signs, count = (1, -1)[: len(tables)], tables[0].shape[1]
    middle = interquartile_mean if trim else np.mean
    value = sum(sign * float(middle(table.mean(1))) for sign, table in zip(signs, tables, strict=True))
    if count < 2:
        return Estimate(value, math.nan, math.nan, math.nan, math.nan)
    by_episode = np.sum([sign * table.mean(0) for sign, table in zip(signs, tables, strict=True)], 0)
    centre, floor, ceiling = value, -math.inf, math.inf
    if ends := _ends(np.concatenate(tables), is_game):
        # Ten wins of ten show no spread, yet a loss may come. So some episodes are added at each end (Agresti and
        # Coull 1998; for pairs, Bonett and Price 2012).
        floor, ceiling = ends if rival is None else (ends[0] - ends[1], ends[1] - ends[0])
        by_episode = np.append(by_episode, [floor, ceiling] * (2 if rival is None else 1))
        centre += by_episode.mean() - by_episode[:count].mean()
    seeds = [_seed_luck(table.mean(1), trim) for table in tables if len(table) > 1]
    # What differs by seed and episode at once is in the seeds' spread already.
    shared = max(by_episode.var(ddof=1) - sum(map(_interaction, tables)), 0)
    episodes = Luck(shared / len(by_episode), len(by_episode) - 1)
    margin = _margin([episodes, *seeds], confidence)
    low, high = min(max(centre - margin, floor), value), max(min(centre + margin, ceiling), value)
    return Estimate(value, float(low), float(high), float(episodes.variance), sum(each.variance for each in seeds))


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half of the last axis (Agarwal et al. 2021). A value on its edge counts in part."""
    count = values.shape[-1]
    edges = np.arange(count + 1).clip(count / 4, 3 * count / 4)
    return np.sort(values, -1) @ np.diff(edges) / (count / 2)


def over_seeds(values: np.ndarray) -> tuple[float, float, float]:
    """The interquartile mean of [seeds], and the ends of its interval, which are NaN for one seed."""
    middle = float(interquartile_mean(values))
    margin = _margin([_seed_luck(values, trim=True)], CONFIDENCE) if len(values) > 1 else math.nan
    return middle, middle - margin, middle + margin


def probability_of_improvement(scores: np.ndarray, rival: np.ndarray) -> float:
    """The chance that a seed of one player outscores a seed of the other (Agarwal et al. 2021). A tie counts half."""
    return float((np.sign(scores[:, None] - rival).mean() + 1) / 2)


def _ends(returns: np.ndarray, is_game: bool) -> tuple[float, float] | None:
    """The worst and the best return, if episodes are only won, lost or drawn."""
    values = np.unique(returns)
    if np.isin(values, (-1, 0, 1)).all():
        return -1.0 if is_game or values[0] < 0 else 0.0, 1.0
    return (float(values[0]), float(values[1])) if len(values) == 2 and returns.size >= 4 else None


def _seed_luck(scores: np.ndarray, trim: bool) -> Luck:
    """Of a trimmed mean (Yuen 1974). A bootstrap's interval for three seeds would miss the truth one time in four."""
    # With a full quarter cut off, four or five seeds would keep too few to show the spread.
    cut, ordered = (len(scores) - 2) // 4 if trim else 0, np.sort(scores)
    kept, winsorized = len(scores) - 2 * cut, ordered.clip(ordered[cut], ordered[-1 - cut])
    return Luck(float(len(scores) * winsorized.var() / (kept * (kept - 1))), kept - 1)


def _interaction(table: np.ndarray) -> float:
    """The variance of an episode's mean over seeds that is due to neither the episode nor the seeds as such."""
    n_seeds, n_episodes = table.shape
    residuals = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    return float(np.square(residuals).sum()) / (max(n_seeds - 1, 1) * (n_episodes - 1) * n_seeds)


def _margin(sources: list[Luck], confidence: float) -> float:
    variance = sum(each.variance for each in sources)
    if not variance:
        return 0.0
    from scipy.special import stdtrit

    freedom = 1 / sum((each.variance / variance) ** 2 / each.freedom for each in sources)
    return float(stdtrit(freedom, (1 + confidence) / 2)) * math.sqrt(variance)
