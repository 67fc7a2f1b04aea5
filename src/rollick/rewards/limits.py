"""Keeps episode costs within limits, by a penalty whose weight a PID controller sets (Stooke et al. 2020)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollick.errors import UsageError
from rollick.experience import NEXT
from rollick.experience.rows import CUT, TERMINAL
from rollick.spaces.seat import COSTS

_PROPORTIONAL, _INTEGRAL, _DERIVATIVE = 0.2, 0.01, 0.1
_SMOOTHING = 0.3  # the newest error's share
_AIM = 0.9  # of the limit, since a controller swings around its aim
_ROWS_PER_MOVE = 1000
_LARGEST = 1e4  # where no policy keeps a limit, the reward must not be rounded away


class Lagrangian:
    """Errors are counted in limits, and multipliers in a step's usual reward per usual cost, so no unit matters."""

    def __init__(self, limits: Mapping[str, float]) -> None:
        self._keys, self._limits = list(limits), np.array(list(limits.values()))
        per_cost = ("multiplier", "integral", "error", "mean", "ended", "cost", "costly_rows", "given")
        self._state = {name: np.zeros(len(limits)) for name in per_cost}
        #: All rows and the size of their rewards, and the rows and episodes since the controller last moved.
        self._state["counts"] = np.zeros(4)

    @property
    def is_within_limits(self) -> bool:
        """Whether the latest training episodes were."""
        return bool((self._state["mean"] <= self._limits).all())

    def penalised(self, rewards: np.ndarray, rows: Mapping[str, np.ndarray]) -> np.ndarray:
        """The rewards of new rows less their weighted costs, at about the size that they had. [N]"""
        state, after = self._state, rows[NEXT + COSTS].astype(np.float64)
        costs, ended = after[:, 0] - rows[COSTS][:, 0], np.isin(rows[NEXT + "kind"], (CUT, TERMINAL))
        state["counts"] += len(costs), np.abs(rewards).sum(), len(costs), ended.sum()
        state["cost"] += np.abs(costs).sum(0)
        state["costly_rows"] += (costs != 0).sum(0)
        state["ended"] += after[ended, 0].sum(0)
        state["given"] += after[:, 1].sum(0)
        all_rows, reward, new_rows, episodes = state["counts"]
        if all_rows >= _ROWS_PER_MOVE and not state["given"].all():
            key = self._keys[state["given"].argmin()]
            raise UsageError(
                f"cost_limit names {key!r}, but no step's info has had it in {all_rows:,.0f} steps. "
                f"Check the name, or give info[{key!r}] at every step, as 0 where there is no cost."
            )
        if new_rows >= _ROWS_PER_MOVE and episodes:
            self._move(state["ended"] / episodes)
            state["ended"][:] = state["counts"][2:] = 0
        exchange = (reward / all_rows or 1.0) * state["costly_rows"] / np.maximum(state["cost"], 1e-30)
        return (rewards - costs @ (state["multiplier"] * exchange)) / (1 + state["multiplier"].sum())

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

    def _move(self, mean: np.ndarray) -> None:
        """One step of the controller, from the mean cost of the episodes that ended since the last."""
        state, aim = self._state, _AIM * self._limits
        error = np.minimum((mean - aim) / np.maximum(aim, 1e-30), 2.0)
        rise = _SMOOTHING * (error - state["error"])
        state["mean"][:], state["error"][:] = mean, state["error"] + rise
        # It grows in proportion to itself, to reach in time the weight that a rare and dear accident needs.
        gain = 1 + state["integral"]
        state["integral"][:] = np.clip(state["integral"] + _INTEGRAL * gain * error, 0, _LARGEST)
        push = _PROPORTIONAL * state["error"] + _DERIVATIVE * np.maximum(rise, 0)
        state["multiplier"][:] = np.maximum(state["integral"] + gain * push, 0)
