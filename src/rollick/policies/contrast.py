"""Scaling a grid whose bounds are a picture's, although it may be a table or hold codes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_NARROW = 0.25  # of the declared range
_SETTLED = np.array([[-np.inf], [np.inf]])


class Contrast(nn.Module):
    """Scales from the bounds to [0, 1], but stretches values that have kept to a narrow part of them, or far outside.

    It follows the least and the most that each cell of `shape` has held; with a shape of (), all cells together.
    Values up to `spelled` have channels of their own, so they need no stretching. With `only_gain`, 0 stays 0, which
    saves two passes over a large picture.
    """

    start: Tensor
    gain: Tensor
    limit: Tensor

    def __init__(
        self, shape: tuple[int, ...], low: float, high: float, clip: float, spelled: float, only_gain: bool
    ) -> None:
        super().__init__()
        self.low, self.high, self.clip, self.spelled, self.only_gain = low, high, clip, spelled, only_gain
        # Not a buffer: it stays on the CPU, and is no part of any recorded function.
        self.seen = np.tile(-_SETTLED, int(np.prod(shape)))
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
        if not self._refresh().any() and not self.gain.dim() and np.ptp(self.seen) >= _NARROW * (self.high - self.low):
            self.seen[:] = _SETTLED
            self._refresh()

    def _refresh(self) -> np.ndarray:
        """Set the buffers from what has been seen. Returns which cells are stretched."""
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
        return stretched

    def get_extra_state(self) -> Tensor:
        return torch.from_numpy(self.seen.copy())

    def set_extra_state(self, state: Tensor) -> None:
        self.seen[:] = state.cpu().numpy()
        self._refresh()

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:  # type: ignore[override]
        # Weights that come without a range were learned on the bounds.
        state.setdefault(prefix + "_extra_state", torch.from_numpy(_SETTLED))
        super()._load_from_state_dict(state, prefix, *arguments)
