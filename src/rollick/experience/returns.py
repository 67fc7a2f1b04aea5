"""Returns along a lane, compiled: generalised advantage estimation, n-step returns, and their spread."""

import math
from typing import Any

import numpy as np

from rollick.experience.rows import COMPLETE, LANES, TERMINAL
from rollick.native import Kernel, at, helper, record, record_at

#: `order` lists `count` rows, lane by lane. `value`, `advantage` and `target` are the addresses of columns.
#: Rewards are multiplied by `scale` and clipped to `limit`. `explained` is a result.
GAE = record("lanes order count value advantage target", "gae_lambda scale limit explained")
#: `totals` is the column COSTS, for `count` costs. `weights` are the reward's and then each cost's.
PRICES = record("count totals weights")


@helper
def discount(lanes: Any, row: int) -> float:
    """The weight of the next row's value in a complete row's return: 0 after a true ending."""
    if at(lanes.kind, np.uint8)[at(lanes.next, np.int32)[row]] == TERMINAL:
        return 0.0
    return lanes.gamma ** np.float64(at(lanes.span, np.float32)[row]) if lanes.by_tick else lanes.gamma


@helper
def priced(prices: Any, lanes: Any, row: int, reward: float) -> float:
    """A complete row's reward less its costs, at the prices that they have now."""
    if not prices.count:
        return reward
    weights, totals = at(prices.weights, np.float64), at(prices.totals, np.float64)
    before, after = 2 * prices.count * row, 2 * prices.count * at(lanes.next, np.int32)[row]
    reward *= weights[0]
    for index in range(prices.count):
        reward -= weights[1 + index] * (totals[after + index] - totals[before + index])
    return reward


@helper
def n_step_return(prices: Any, lanes: Any, row: int, most: int) -> tuple[float, float, int, int]:
    """The discounted rewards of up to `most` steps, the discount after them, the row they end on, and their number."""
    total, weight, steps = 0.0, 1.0, 0
    while steps < most and at(lanes.kind, np.uint8)[row] == COMPLETE:
        total += weight * priced(prices, lanes, row, np.float64(at(lanes.reward, np.float32)[row]))
        weight *= discount(lanes, row)
        row, steps = np.int64(at(lanes.next, np.int32)[row]), steps + 1  # type: ignore[assignment]
    return total, weight, row, steps


@helper
def count_returns(lanes: Any, rows: Any, count: int, running: Any, moments: Any) -> tuple[float, float]:
    """Carry each lane's discounted sum of rewards over some rows, and add it to the count, mean and squared deviations.

    Returns the deviation of all sums so far, and the largest size of the new ones.
    """
    largest = 0.0
    for index in range(count):
        row = rows[index]
        lane = at(lanes.lane, np.int32)[row]
        before = 0.0 if at(lanes.first, np.uint8)[row] else running[lane]
        running[lane] = total = before * lanes.gamma + at(lanes.reward, np.float32)[row]
        moments[0] += 1
        shift = total - moments[1]
        moments[1] += shift / moments[0]
        moments[2] += shift * (total - moments[1])
        largest = max(largest, abs(total))
    return math.sqrt(moments[2] / max(moments[0], 1.0)), largest


@Kernel
def gae(context: int) -> int:
    """Generalised advantage estimation (Schulman et al. 2016, eq. 16), backwards along each lane."""
    self = record_at(context, GAE, 0)
    lanes = record_at(self.lanes, LANES, 0)
    rewards, value = at(lanes.reward, np.float32), at(self.value, np.float32)
    advantage, returns = at(self.advantage, np.float32), at(self.target, np.float32)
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
