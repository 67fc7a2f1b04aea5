"""Summaries over seeds, as Agarwal et al. (2021) recommend them."""

from collections.abc import Callable

import numpy as np

_RESAMPLES = 2000

Statistic = Callable[[np.ndarray], np.ndarray]


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half along the last axis. A value on the edge of that half counts in part."""
    count = values.shape[-1]
    edges = np.arange(count + 1).clip(count / 4, 3 * count / 4)
    return np.sort(values, -1) @ np.diff(edges) / (count / 2)


def bootstrap(values: np.ndarray, statistic: Statistic) -> tuple[float, float, float]:
    """A statistic of [seeds], and the ends of its 95% percentile interval. One seed has NaN for those."""
    if len(values) < 2:
        return float(statistic(values)), np.nan, np.nan
    draws = np.random.default_rng(0).integers(len(values), size=(_RESAMPLES, len(values)))
    low, high = np.quantile(statistic(values[draws]), [0.025, 0.975])
    return float(statistic(values)), float(low), float(high)
