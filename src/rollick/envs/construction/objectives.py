"""Costs beside the reward, and rewards that are vectors."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from rollick.envs.construction.wrappers import Step, peel
from rollick.envs.values import as_number
from rollick.errors import UsageError
from rollick.spaces.seat import total_key


class Objectives(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Weighs a vector reward, and keeps the episode's total of each objective and each cost in `info`.

    It takes Safety-Gymnasium's step of six values, whose third is the cost.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], costs: Iterable[str], weights: Sequence[float]) -> None:
        super().__init__(env)
        self._costs, self._weights = list(costs), np.array(weights)
        self._totals: dict[str, float] = {}

    def reset(self, **options: Any) -> Any:
        self._totals = {}
        return self.env.reset(**options)

    def step(self, action: Any) -> Step:
        result: tuple[Any, ...] = self.env.step(action)
        observation, reward, *cost, terminated, truncated, info = result
        info = {**(info or {}), **dict(zip(["cost"], cost, strict=False))}
        for key in self._costs:
            if (value := as_number(info.get(key, 0.0))) is None:
                raise UsageError(f"info[{key!r}] is {info[key]!r}, but a cost must be one finite number.")
            self._add(total_key(key), value)
        if len(self._weights):
            parts = np.ravel(reward).astype(np.float64)
            if len(parts) != len(self._weights):
                raise UsageError(f"The reward is {reward!r}, but there are {len(self._weights)} reward_weights.")
            for index, part in enumerate(parts.tolist()):
                self._add(f"return_{index}", part)
            reward = float(parts @ self._weights)
        return observation, reward, terminated, truncated, info | self._totals

    def _add(self, key: str, value: float) -> None:
        self._totals[key] = self._totals.get(key, 0.0) + value


def with_objectives(env: Any, costs: Iterable[str], weights: Sequence[float]) -> gymnasium.Env[Any, Any]:
    """The wrapper goes inside the time limit, which knows only steps of five values."""
    inner, limit = peel(env)
    wrapped = Objectives(inner, costs, weights)
    return wrapped if limit == math.inf else TimeLimit(wrapped, int(limit))
