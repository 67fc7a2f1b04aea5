"""Action repeat at inference: a policy that was trained with `frame_skip`, in an environment that skips nothing."""

import copy
from typing import Any

import numpy as np

from rollick.errors import UsageError
from rollick.policies.inference import Inference
from rollick.spaces.preprocessing import grey


class Holding(Inference):
    """Decides at an episode's first step and then at every `hold`th, and repeats that action in between.

    As in training, the steps in between reach neither the memory nor a frame stack, and their masks are not read.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._hold = self.seat.hold or 1
        self._screen = self.seat.raw.leaves[0].shape if self.seat.pooled else None
        self._left = 0
        self._held: Any = None
        self._shape: tuple[int, ...] = ()
        self._before: np.ndarray | None = None

    def reset(self, seed: int | None) -> None:
        super().reset(seed)
        self._left, self._before = 0, None

    def act(self, observation: Any, mask: Any, explore: bool) -> Any:
        seen = self.leaves[0].read(observation)
        if self._screen is not None:
            if seen.shape[-3:] == (*self._screen, 3):
                seen = np.rint(grey(seen)).astype(seen.dtype)
            if seen.shape[-len(self._screen) :] != self._screen:
                # Whatever has preprocessed the game's screen has skipped its frames too.
                return super().act(observation, mask, explore)
            before, self._before = self._before, seen
            observation = seen if before is None or before.shape != seen.shape else np.maximum(before, seen)
        if not self._left:
            self._held = super().act(observation, mask, explore)
            self._left, self._shape = self._hold, seen.shape
        elif seen.shape != self._shape:
            raise UsageError(
                f"The policy is repeating its action (frame_skip={self._hold}) for observations of shape "
                f"{self._shape}, but was given {seen.shape}. Call reset() first."
            )
        self._left -= 1
        return copy.deepcopy(self._held)
