"""Means over episodes and over seeds, with their 95% confidence intervals. One value has NaN for those."""

import math

import numpy as np


def mean_interval(values: np.ndarray) -> tuple[float, float]:
    """Student's interval for the mean."""
    return _interval(float(values.mean()), values, len(values))


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half of the last axis (Agarwal et al. 2021). A value on its edge counts in part."""
    count = values.shape[-1]
    edges = np.arange(count + 1).clip(count / 4, 3 * count / 4)
    return np.sort(values, -1) @ np.diff(edges) / (count / 2)


def over_seeds(values: np.ndarray) -> tuple[float, float, float]:
    """The interquartile mean of [seeds], and the ends of its interval.

    It is Student's interval for a trimmed mean (Yuen 1974). A bootstrap never leaves the values' range, which for
    three seeds misses the truth one time in four.
    """
    middle, ordered = float(interquartile_mean(values)), np.sort(values)
    cut = max(len(values) - 2, 0) // 4  # With a full quarter, four or five seeds would keep too few to show the spread.
    return middle, *_interval(middle, ordered.clip(ordered[cut], ordered[-1 - cut]), len(values) - 2 * cut)


def _interval(middle: float, winsorized: np.ndarray, kept: int) -> tuple[float, float]:
    """For the mean of the `kept` values in the middle. The others have been moved in to the nearest of those."""
    from scipy.special import stdtrit

    if kept < 2:
        return math.nan, math.nan
    margin = float(stdtrit(kept - 1, 0.975)) * math.sqrt(len(winsorized) * winsorized.var() / (kept * (kept - 1)))
    return middle - margin, middle + margin
