"""Random legal actions, for trying an environment out."""

import numpy as np

from rollick.envs.base import Worlds
from rollick.spaces import MASK, ActionLayout


def play_at_random(worlds: Worlds, random: np.random.Generator) -> None:
    """Write a random legal command for every seat that has to act."""
    for world, number in zip(*np.nonzero(worlds.acting), strict=True):
        seat = worlds.seats[number]
        mask = worlds.observation[number][MASK][world] if seat.masked else None
        worlds.commands[number][world] = _random_command(seat.action, mask, random)


def _random_command(layout: ActionLayout, mask: np.ndarray | None, random: np.random.Generator) -> np.ndarray:
    parts, entry = [], 0
    for leaf in layout.leaves:
        low, high = leaf.low.reshape(-1), leaf.high.reshape(-1)
        if leaf.kind == "box":
            low = np.where(np.isfinite(low), low, np.minimum(high, 1) - 2)
            high = np.where(np.isfinite(high), high, low + 2)
            parts.extend(low + (high - low) * random.random(leaf.size))
            continue
        for first, count in zip(low, leaf.categories, strict=True):
            legal = np.flatnonzero(mask[entry : entry + count]) if mask is not None else ()
            parts.append(first + (legal[random.integers(len(legal))] if len(legal) else random.integers(count)))
            entry += count
    return np.array(parts, np.float32) if layout.table is None else layout.table[int(parts[0])]
