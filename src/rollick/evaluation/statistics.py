"""Summaries over seeds."""

import math

import numpy as np


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half of the last axis (Agarwal et al. 2021). A value on its edge counts in part."""
    count = values.shape[-1]
    edges = np.arange(count + 1).clip(count / 4, 3 * count / 4)
    return np.sort(values, -1) @ np.diff(edges) / (count / 2)


def over_seeds(values: np.ndarray) -> tuple[float, float, float]:
    """The interquartile mean of [seeds], and the ends of its 95% interval. One seed has NaN for those.

    It is Student's interval for a trimmed mean (Yuen 1974). A bootstrap never leaves the values' range, which for
    three seeds misses the truth one time in four.
    """
    from scipy.special import stdtrit

    middle, count = float(interquartile_mean(values)), len(values)
    if count < 2:
        return middle, math.nan, math.nan
    cut, ordered = count // 4, np.sort(values)
    kept, winsorized = count - 2 * cut, ordered.clip(ordered[cut], ordered[-1 - cut])
    error = math.sqrt(count * winsorized.var() / (kept * (kept - 1)))
    margin = float(stdtrit(kept - 1, 0.975)) * error
    return middle, middle - margin, middle + margin
