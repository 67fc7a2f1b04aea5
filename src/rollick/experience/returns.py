"""Returns along a lane, compiled: generalised advantage estimation, and n-step returns."""

from typing import Any

import numpy as np

from rollick.experience.rows import COLUMN, COMPLETE, LANES, TERMINAL
from rollick.native import Kernel, at, helper, record, record_at

#: `order` lists `count` rows, lane by lane. `reward`, `value`, `advantage` and `target` are indices of columns.
#: Rewards are multiplied by `scale` and clipped to `limit`. `explained` is a result.
GAE = record("lanes order count reward value advantage target", "gae_lambda scale limit explained")


@helper
def discount(lanes: Any, row: int) -> float:
    """The weight of the next row's value in a complete row's return: 0 after a true ending."""
    if at(lanes.kind, np.uint8)[at(lanes.next, np.int32)[row]] == TERMINAL:
        return 0.0
    return lanes.gamma ** np.float64(at(lanes.span, np.float32)[row]) if lanes.by_tick else lanes.gamma


@helper
def n_step_return(lanes: Any, row: int, most: int) -> tuple[float, float, int, int]:
    """The discounted rewards of up to `most` steps, the discount after them, the row they end on, and their number."""
    total, weight, steps = 0.0, 1.0, 0
    while steps < most and at(lanes.kind, np.uint8)[row] == COMPLETE:
        total += weight * at(lanes.reward, np.float32)[row]
        weight *= discount(lanes, row)
        row, steps = np.int64(at(lanes.next, np.int32)[row]), steps + 1  # type: ignore[assignment]
    return total, weight, row, steps


@helper
def _floats(lanes: Any, column: int) -> Any:
    return at(record_at(lanes.columns, COLUMN, column).address, np.float32)


@Kernel
def gae(context: int) -> int:
    """Generalised advantage estimation (Schulman et al. 2016, eq. 16), backwards along each lane."""
    self = record_at(context, GAE, 0)
    lanes = record_at(self.lanes, LANES, 0)
    rewards, value = _floats(lanes, self.reward), _floats(lanes, self.value)
    advantage, returns = _floats(lanes, self.advantage), _floats(lanes, self.target)
    errors = error_squares = targets = target_squares = 0.0
    for index in range(self.count - 1, -1, -1):
        row = np.int64(at(self.order, np.int32)[index])
        following = at(lanes.next, np.int32)[row]
        later = advantage[following] if at(lanes.kind, np.uint8)[following] == COMPLETE else 0.0
        reward = min(max(rewards[row] * self.scale, -self.limit), self.limit)
        target = reward + discount(lanes, row) * (value[following] + self.gae_lambda * later)
        error = target - value[row]
        returns[row], advantage[row] = target, error
        errors, error_squares = errors + error, error_squares + error * error
        targets, target_squares = targets + target, target_squares + target * target
    spread = target_squares - targets * targets / self.count
    self.explained = 1 - (error_squares - errors * errors / self.count) / spread if spread > 1e-9 else 0.0
    return 0
