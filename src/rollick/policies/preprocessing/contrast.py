"""Scaling a grid whose bounds are a picture's, although it may be a table or hold codes."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rollick.spaces import Leaf

_WIDEST_TABLE = 24  # columns
_LARGE_SIDE = 36
_NARROW = 0.25  # of the declared range
_SETTLED = np.array([[-np.inf], [np.inf]])


class Contrast(nn.Module):
    """Scales from the bounds to [0, 1], but stretches values that have kept to a narrow part of them, or far outside.

    It follows the least and the most that each cell has held. A large grid that shows shades across its bounds is a
    picture, and is left alone from then on. Values up to `spelled` have channels of their own, so they need no help.
    """

    start: Tensor
    gain: Tensor
    limit: Tensor

    def __init__(self, leaf: Leaf, sides: tuple[int, int], clip: float, spelled: float) -> None:
        super().__init__()
        self.low, self.high, self.clip, self.spelled = float(leaf.low.min()), float(leaf.high.max()), clip, spelled
        self.may_be_picture = min(sides) > _WIDEST_TABLE
        # Where speed matters most, all cells share a range, and bytes are only multiplied.
        shape = () if min(sides) >= _LARGE_SIDE and leaf.size > math.prod(sides) else leaf.shape
        self.only_gain = not shape and leaf.dtype == np.uint8 and self.low == 0
        # Not a buffer: it stays on the CPU, and is no part of any recorded function.
        self.seen = np.tile(-_SETTLED, math.prod(shape))
        for name, size in (("start", shape), ("gain", shape), ("limit", (2,))):
            self.register_buffer(name, torch.zeros(size), persistent=False)
        self._refresh()

    def forward(self, values: Tensor) -> Tensor:
        if self.only_gain:
            return values * self.gain
        return ((values - self.start) * self.gain).maximum(self.limit[0]).minimum(self.limit[1])

    @property
    def settled(self) -> bool:
        """Whether it is known to be a picture, and keeps to the bounds for good."""
        return bool(self.seen[1, 0] == np.inf)

    def update(self, values: np.ndarray) -> None:
        """Count `values`, which have any leading axes."""
        if not values.size:
            return
        rows = values.reshape(-1, self.seen.shape[1])
        self.seen[:] = np.minimum(self.seen[0], rows.min(0)), np.maximum(self.seen[1], rows.max(0))
        if self.only_gain:
            self.seen[0] = 0
        if self.may_be_picture and self._shows_shades(rows):
            self.seen[:] = _SETTLED
        self._refresh()

    def _shows_shades(self, rows: np.ndarray) -> bool:
        """The upper bound alone is no shade: grids of codes use it for a wall, or for what is unknown."""
        width, least, most = self.high - self.low, self.seen[0].min(), self.seen[1].max()
        if most - least < _NARROW * width or least < self.low - width or most > self.high + width:
            return False
        if not self.gain.dim():
            return True
        shades = (rows[(rows >= self.low + _NARROW * width) & (rows < self.high)] - self.low) * (255 / width)
        # The floats of a picture were bytes once. Any others are a table's, one of whose columns may be wide.
        return bool(shades.size) and (rows.dtype.kind != "f" or np.allclose(shades, shades.round(), atol=1e-3))

    def _refresh(self) -> None:
        """Set the buffers from what has been seen."""
        width = self.high - self.low
        least, most = np.where(np.isfinite(self.seen), self.seen, self.low)
        span = most - least
        has_varied = span > 1e-6 * np.maximum(np.abs(least), np.abs(most)) + 1e-30
        is_narrow = (span < _NARROW * width) & (most > self.spelled)
        stretched = has_varied & (is_narrow | (least < self.low - width) | (most > self.high + width))
        start, reach = (least, span) if self.only_gain else (least + span / 2, span / 2)
        self.start.copy_(torch.tensor(np.where(stretched, start, self.low)).view_as(self.start))
        self.gain.copy_(torch.tensor(1 / np.where(stretched, reach, width)).view_as(self.gain))
        self.limit.copy_(torch.tensor([-1, 1]) * (np.inf if self.settled else self.clip))

    def get_extra_state(self) -> Tensor:
        return torch.from_numpy(self.seen.copy())

    def set_extra_state(self, state: Tensor) -> None:
        self.seen[:] = state.cpu().numpy()
        self._refresh()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:  # type: ignore[override]
        # Weights that come without a range were learned on the bounds.
        state.setdefault(prefix + "_extra_state", torch.from_numpy(_SETTLED))
        super()._load_from_state_dict(state, prefix, *arguments)
