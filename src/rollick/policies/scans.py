"""Compiled searches for what a policy cannot take. NumPy would spend longer on each than a small network does."""

import math

import numpy as np

from rollick.native import jit


@jit
def first_not_finite(values: np.ndarray) -> int:
    for index in range(len(values)):
        if not math.isfinite(values[index]):
            return index
    return -1


@jit
def first_stray_category(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> int:
    for index in range(len(values)):
        value, element = values[index], index % len(low)
        if not (low[element] <= value <= high[element] and value == np.floor(value)):
            return index
    return -1


@jit
def any_empty_choice(mask: np.ndarray, ends: np.ndarray) -> bool:
    """Whether a mask [N, mask_size] allows no category of some choice. `ends` are where the choices end."""
    for row in range(len(mask)):
        start = 0
        for end in ends:
            while start < end and not mask[row, start]:
                start += 1
            if start == end:
                return True
            start = end
    return False
