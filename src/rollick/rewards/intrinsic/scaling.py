"""From a raw bonus to one of a known size."""

import math
from typing import Any

import numpy as np

from rollick.rewards.intrinsic.bonus import BonusOptions


class Scaling:
    """Normalises and squashes. Its statistics weigh all rows alike until the window is full, and then forget."""

    def __init__(self, options: BonusOptions) -> None:
        self._options = options
        self._count, self._mean, self._square = 0, 0.0, 0.0

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        """The statistics include these rows, so that even the first are of a sensible size. [N] in and out."""
        options, count = self._options, len(raw)
        if options.normalize != "none":
            self._count = min(self._count + count, max(options.normalize_window, count))
            self._mean += (float(raw.sum()) - count * self._mean) / self._count
            self._square += (float(raw.dot(raw)) - count * self._square) / self._count
            centre = self._mean if options.normalize == "standard" else 0.0
            raw = (raw - centre) / max(math.sqrt(max(self._square - centre * centre, 0.0)), options.floor)
        if options.squash == "tanh":
            return options.limit * np.tanh(raw / options.limit)
        return np.minimum(np.maximum(raw, -options.limit), options.limit) if options.squash == "clamp" else raw

    def state_dict(self) -> dict[str, Any]:
        return {"count": self._count, "mean": self._mean, "square": self._square}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._count, self._mean, self._square = state["count"], state["mean"], state["square"]
