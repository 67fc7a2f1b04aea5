"""Keeps episode costs within limits, by a penalty whose weight a PID controller sets (Stooke et al. 2020)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rollick.errors import UsageError
from rollick.experience import NEXT
from rollick.experience.rows import CUT, TERMINAL
from rollick.spaces.seat import COSTS

_PROPORTIONAL, _INTEGRAL, _DERIVATIVE = 0.5, 0.025, 0.1
_SMOOTHING = 0.3  # the newest error's share
_AIM = 0.9  # of the limit, since a controller swings around its aim
_LARGEST_ERROR, _LARGEST_DEBT = 2.0, 200.0
_LONGEST_MOVE = 4  # periods
_RECENT_EPISODES = 20
_ROWS_TO_APPEAR = 1000
_LARGEST = 1e4  # where no policy keeps a limit, the reward must not be rounded away


def control_period(steps: int | None, updates_per_step: float | None) -> float:
    """The rows in which a policy can answer a new multiplier: fewer with replay's updates, or a small budget."""
    if updates_per_step is None:
        return min(max((steps or math.inf) / 100, 250), 1000)
    return min(100 / updates_per_step, 1000)


class Lagrangian:
    """Errors are counted in limits, and multipliers in a step's usual reward per usual cost, so no unit matters.

    It moves when an episode has ended and a `period` of rows has passed.
    """

    def __init__(self, limits: Mapping[str, float], period: float) -> None:
        self._keys, self._limits, self._period = list(limits), np.array(list(limits.values())), period
        per_cost = ("multiplier", "integral", "error", "debt", "mean", "ended", "cost", "costly_rows", "given")
        self._state = {name: np.zeros(len(limits)) for name in per_cost}
        #: All rows, the size of their rewards and their episodes; then the rows and episodes since the last move.
        self._state["counts"] = np.zeros(5)

    @property
    def is_within_limits(self) -> bool:
        """Whether the latest training episodes were."""
        return bool((self._state["mean"] <= self._limits).all())

    @property
    def prices(self) -> np.ndarray:
        """The weight of the reward, and then of each cost that is taken off it. Their sum keeps about its size."""
        state, (rows, reward, *_) = self._state, self._state["counts"]
        exchange = (reward / rows if reward else 1.0) * state["costly_rows"] / np.maximum(state["cost"], 1e-30)
        return np.append(1, state["multiplier"] * exchange) / (1 + state["multiplier"].sum())

    def count(self, rewards: np.ndarray, rows: Mapping[str, np.ndarray]) -> np.ndarray:
        """Take note of new rows, and move if it is time. Returns their costs. [N, costs]"""
        state, after, kinds = self._state, rows[NEXT + COSTS], rows[NEXT + "kind"]
        costs, ended = after[:, 0] - rows[COSTS][:, 0], after[(kinds == CUT) | (kinds == TERMINAL), 0]
        state["counts"] += len(costs), np.abs(rewards).sum(), len(ended), len(costs), len(ended)
        state["cost"] += np.abs(costs).sum(0)
        state["costly_rows"] += (costs != 0).sum(0)
        state["ended"] += ended.sum(0)
        state["given"] += after[:, 1].sum(0)
        all_rows, _, all_episodes, new_rows, episodes = state["counts"]
        if all_rows >= _ROWS_TO_APPEAR and not state["given"].all():
            key = self._keys[state["given"].argmin()]
            raise UsageError(
                f"cost_limit names {key!r}, but no step's info has had it in {all_rows:,.0f} steps. "
                f"Check the name, or give info[{key!r}] at every step, as 0 where there is no cost."
            )
        if new_rows >= self._period and episodes:
            mean = state["ended"] / episodes
            state["mean"] += min(episodes / min(all_episodes, _RECENT_EPISODES), 1) * (mean - state["mean"])
            self._move(mean, min(new_rows / self._period, _LONGEST_MOVE))
            state["ended"][:] = state["counts"][3:] = 0
        return costs

    def metrics(self) -> dict[str, float]:
        return {f"multiplier/{key}": float(self._state["multiplier"][index]) for index, key in enumerate(self._keys)}

    def describe(self) -> list[str]:
        limits = zip(self._keys, self._limits, strict=True)
        return [f"an episode's mean {key} is held under {limit:g}" for key, limit in limits]

    def state_dict(self) -> dict[str, Any]:
        return {name: array.copy() for name, array in self._state.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, array in self._state.items():
            array[:] = state[name]

    def _move(self, mean: np.ndarray, periods: float) -> None:
        """One step of the controller, from the mean cost of the episodes that ended since the last."""
        state, aim = self._state, np.maximum(_AIM * self._limits, 1e-30)
        whole = mean / aim - (self._limits > 0)
        error = np.minimum(whole + state["debt"], _LARGEST_ERROR)
        # What the cap cuts off is owed, up to one move's worth, or a rare accident would count too little.
        most = np.maximum(state["debt"], np.minimum(np.abs(mean) / aim, _LARGEST_DEBT))
        state["debt"][:] = np.minimum(whole + state["debt"] - error, most)
        rise = _SMOOTHING * (error - state["error"])
        state["error"] += rise
        # It grows in proportion to itself, to reach in time the weight that a rare and dear accident needs.
        gain = 1 + state["integral"]
        state["integral"][:] = np.clip(state["integral"] + _INTEGRAL * periods * gain * error, 0, _LARGEST)
        push = _PROPORTIONAL * state["error"] + _DERIVATIVE * np.maximum(rise, 0)
        state["multiplier"][:] = np.maximum(state["integral"] + gain * push, 0)
