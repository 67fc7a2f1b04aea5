"""How often each action was taken."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from rollick.envs.base import Worlds
from rollick.spaces import ActionLayout
from rollick.spaces.data import space_to_data
from rollick.spaces.names import Names
from rollick.text import span

_BINS = 10

#: For each element of an action, how often it took each value or fell in each range.
Histograms = dict[str, dict[str, int]]


def of_player(worlds: Worlds, commands: Mapping[int, Sequence[np.ndarray]]) -> Histograms:
    """From one player's commands in each seat.

    Seats with equal action spaces are counted together. If there are others, each kind is named by its first seat.
    """
    spaces = [space_to_data(seat.action.space) for seat in worlds.seats]
    firsts = [spaces.index(space) for space in spaces]
    counted: Histograms = {}
    for first in dict.fromkeys(firsts):
        if moves := [move for seat, own in commands.items() if firsts[seat] == first for move in own]:
            prefix = f"{worlds.seat_names[first]} " if any(firsts) else ""
            found = histograms(worlds.seats[first].action, np.stack(moves), worlds.names)
            counted |= {prefix + name: counts for name, counts in found.items()}
    return counted


def histograms(layout: ActionLayout, commands: np.ndarray, names: Names) -> Histograms:
    """From commands [N, command_width]."""
    columns, found = iter(commands.T), {}
    for leaf in layout.commands.leaves:
        choices = {str(value): name for value, name in names.choices(leaf).items()}
        for name, low, high in zip(names.columns(leaf), leaf.low.ravel(), leaf.high.ravel(), strict=True):
            counts = (_by_range if leaf.kind == "box" else _by_category)(next(columns), float(low), float(high))
            found[name] = {choices.get(value, value): count for value, count in counts.items()}
    return found


def _by_category(values: np.ndarray, low: float, high: float) -> dict[str, int]:
    """Of many categories, those that were never chosen are left out."""
    counts = Counter(values.astype(np.int64).tolist())
    unused = range(int(low), int(high) + 1) if high - low < 2 * _BINS else ()
    return {str(category): counts[category] for category in sorted({*counts, *unused})}


def _by_range(values: np.ndarray, low: float, high: float) -> dict[str, int]:
    if not high - low < 1e18:
        low, high = float(values.min()), float(values.max())
    in_bins, edges = np.histogram(values.astype(np.float64).clip(low, high), _BINS, (low, high))
    histogram = Counter[str]()
    for count, start, end in zip(in_bins.tolist(), edges.round(9), edges[1:].round(9), strict=False):
        histogram[span(start, end)] += count  # narrow ranges far from 0 can share a label
    return dict(histogram)
