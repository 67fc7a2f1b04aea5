"""Gymnasium-Robotics' goal interface: what an environment would have paid had its goal been another."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from rollick.envs.layers import find_method
from rollick.errors import EnvError
from rollick.spaces.goals import ACHIEVED, DESIRED, Judgement

_COMPARED_ROWS = 8


def has_goals(env: Any) -> bool:
    space = getattr(env, "observation_space", None)
    keys = space.spaces.keys() if isinstance(space, spaces.Dict) else set()
    return {ACHIEVED, DESIRED} <= keys and find_method(env, "compute_reward") is not None


class GoalJudge:
    """Asks `compute_reward` and `compute_terminated` about a batch: at once, or row by row if they cannot take one."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._takes_batches: dict[str, bool] = {}

    def __call__(self, env: Any, achieved: np.ndarray, desired: np.ndarray) -> Judgement:
        rewards = self._ask(env, "compute_reward", achieved, desired)
        if find_method(env, "compute_terminated") is None:
            return rewards, None
        # Most tasks go on even at the goal, and say so with one False for any batch.
        ends = self._ask(env, "compute_terminated", desired[:1], desired[:1])[0]
        return rewards, self._ask(env, "compute_terminated", achieved, desired) if ends else np.zeros(len(rewards))

    def _ask(self, env: Any, name: str, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        method: Any = find_method(env, name)
        try:
            if name not in self._takes_batches and len(achieved) >= _COMPARED_ROWS:
                self._takes_batches[name] = _agree(method, achieved[:_COMPARED_ROWS], desired[:_COMPARED_ROWS])
            ask = _at_once if self._takes_batches.get(name) and len(achieved) > 1 else _row_by_row
            return ask(method, achieved, desired)
        except Exception as error:
            raise EnvError(
                f"`{name}` of {self._name} raised {type(error).__name__}: {error}. Hindsight replay calls it with two "
                "goals and an empty info. Make it depend on the goals alone, or set hindsight=false."
            ) from error


def _at_once(method: Callable[..., Any], achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    return np.asarray(method(achieved, desired, np.full(len(achieved), {})), np.float64).reshape(len(achieved))


def _row_by_row(method: Callable[..., Any], achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    answers = [method(*pair, {}) for pair in zip(achieved, desired, strict=True)]
    return np.asarray(answers, np.float64).reshape(len(achieved))


def _agree(method: Callable[..., Any], achieved: np.ndarray, desired: np.ndarray) -> bool:
    desired = np.concatenate([achieved[:3], desired[3:]])  # so that the answers differ
    with suppress(Exception):
        return bool(np.allclose(_at_once(method, achieved, desired), _row_by_row(method, achieved, desired)))
    return False
