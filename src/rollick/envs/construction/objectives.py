"""Costs beside the reward, and rewards that are vectors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from rollick.envs.construction.wrappers import Step, peel
from rollick.envs.values import as_number
from rollick.errors import UsageError
from rollick.spaces.seat import total_key


class Tally:
    """One seat's episode so far: the total of each of the `costs`, and of each objective that has a weight."""

    def __init__(self, costs: Iterable[str], weights: Sequence[float] = ()) -> None:
        self._costs, self._weights = list(costs), np.array(weights)
        self.totals: dict[str, float] = {}
        self.no_reward = np.zeros(len(weights)) if len(weights) else 0.0

    def add(self, reward: Any, info: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Count a step. Returns its weighted reward, and its `info` with the totals."""
        found = {}
        for key in self._costs:
            if (value := as_number(info.get(key, 0.0))) is None:
                raise UsageError(f"info[{key!r}] is {info[key]!r}, but a cost must be one finite number.")
            found[total_key(key)] = value
        if len(self._weights):
            parts = np.ravel(reward).astype(np.float64)
            if len(parts) != len(self._weights):
                raise UsageError(f"The reward is {reward!r}, but there are {len(self._weights)} reward_weights.")
            found |= {f"return_{index}": part for index, part in enumerate(parts.tolist())}
            reward = float(parts @ self._weights)
        self.totals = {key: self.totals.get(key, 0.0) + value for key, value in found.items()}
        return reward, {**info, **self.totals}


class Objectives(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Weighs a vector reward, and keeps the episode's total of each objective and each cost in `info`.

    It takes Safety-Gymnasium's step of six values, whose third is the cost.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], costs: Iterable[str], weights: Sequence[float]) -> None:
        super().__init__(env)
        self._tally = Tally(costs, weights)

    def reset(self, **options: Any) -> Any:
        self._tally.totals = {}
        return self.env.reset(**options)

    def step(self, action: Any) -> Step:
        result: tuple[Any, ...] = self.env.step(action)
        observation, reward, *cost, terminated, truncated, info = result
        reward, info = self._tally.add(reward, {**(info or {}), **dict(zip(["cost"], cost, strict=False))})
        return observation, reward, terminated, truncated, info


def with_objectives(env: Any, costs: Iterable[str], weights: Sequence[float]) -> gymnasium.Env[Any, Any]:
    """The wrapper goes inside the time limit, which knows only steps of five values."""
    inner, limit = peel(env)
    wrapped = Objectives(inner, costs, weights)
    return wrapped if limit == math.inf else TimeLimit(wrapped, int(limit))
