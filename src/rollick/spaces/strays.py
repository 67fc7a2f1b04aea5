"""Values that a network cannot read."""

import numpy as np

from rollick.spaces.layout import Columns, Leaf
from rollick.spaces.pictures import FEW_CODES
from rollick.spaces.seat import Seat


def category_bounds(seat: Seat) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The bounds of each column for whose values a network has an input each, and so none for any other.

    Magnitudes are read rightly beyond their bounds, which environments often overstep.
    """
    bounds = {}
    for leaf in _leaves(seat):
        low, high = leaf.low, leaf.high
        is_grid = leaf.key in seat.pictures and leaf.dtype.kind != "f" and 2 <= high.max() - low.min() < FEW_CODES
        if is_grid:
            low, high = np.full(leaf.shape, low.min()), np.full(leaf.shape, high.max())
        if is_grid or leaf.kind != "box":
            bounds[leaf.key] = low.flatten(), high.flatten()
    return bounds


def find_stray(seat: Seat, columns: Columns, row: int, categories: bool = True) -> str | None:
    """Words for a row's first value that is not finite, or that is none of its `categories`."""
    bounds = category_bounds(seat) if categories else {}
    for leaf in _leaves(seat):
        values = columns[leaf.key][row].reshape(-1)
        with np.errstate(over="ignore"):
            wrong, reason = ~np.isfinite(values.astype(np.float32)), ""
        if leaf.key in bounds and not wrong.any():
            low, high = bounds[leaf.key]
            wrong = (values < low) | (values > high) | (values % 1 != 0)
            reason = f", outside its space {' '.join(str(leaf.space).split())},"
        for index in np.flatnonzero(wrong):
            place = "".join(f"[{each}]" for each in np.unravel_index(index, leaf.shape))
            return f"{in_words(values[index])} in {leaf.name}{place}{reason}"
    return None


def in_words(value: float) -> str:
    return "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"


def _leaves(seat: Seat) -> tuple[Leaf, ...]:
    return seat.observation.leaves + (seat.state.leaves if seat.state else ())
