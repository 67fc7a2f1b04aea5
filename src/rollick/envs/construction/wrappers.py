"""The wrappers that Rollick puts around a Gymnasium environment, and those that it takes off."""

import copy
import inspect
import math
import sys
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from rollick.envs.layers import layers
from rollick.envs.values import as_reward
from rollick.errors import UsageError

Step = tuple[Any, Any, bool, bool, dict[str, Any]]


def peel(env: gymnasium.Env[Any, Any]) -> tuple[gymnasium.Env[Any, Any], float]:
    """An environment without the outer layers that `gymnasium.make` adds, and the time limit that they held."""
    limit = math.inf
    while isinstance(env, gymnasium.Wrapper) and type(env) in (TimeLimit, OrderEnforcing, PassiveEnvChecker):
        if isinstance(env, TimeLimit):
            limit = min(limit, env._max_episode_steps)
        env = env.env
    return env, limit


class FrameSkip(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Repeats each action and adds up the rewards."""

    def __init__(self, env: gymnasium.Env[Any, Any], repeats: int) -> None:
        super().__init__(env)
        self._repeats = repeats

    def step(self, action: Any) -> Step:
        total = 0.0
        for _ in range(self._repeats):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += as_reward(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class _DeclaredLimit(TimeLimit[Any, Any]):
    """Tells the wrappers around it of a limit that is kept outside them, where steps are the agent's."""

    def step(self, action: Any) -> Any:
        return self.env.step(action)


def declare_limit(env: gymnasium.Env[Any, Any], steps: int) -> gymnasium.Env[Any, Any]:
    return env if any(isinstance(layer, TimeLimit) for layer in layers(env)) else _DeclaredLimit(env, steps)


def modernise(env: Any) -> gymnasium.Env[Any, Any]:
    """A single-agent environment behind today's Gymnasium interface."""
    inner, limit = peel(env)
    if isinstance(inner, gymnasium.Env) and _takes_seed(inner):
        return env
    return OldGym(inner) if limit == math.inf else TimeLimit(OldGym(inner), int(limit))


class OldGym(gymnasium.Env[Any, Any]):
    """An environment of the old Gym interface, or any object with two spaces, `reset` and `step`."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space = _modern_space(env.observation_space)
        self.action_space = _modern_space(env.action_space)
        self._takes_seed = _takes_seed(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if options:
            raise UsageError("Its reset has Gym's old form, which takes no options. Give seeds as cases.")
        if not self._takes_seed and seed is not None:
            if callable(getattr(self.env, "seed", None)):
                self.env.seed(seed)
            elif isinstance(self.env, gymnasium.Env):
                gymnasium.Env.reset(self.env, seed=seed)
        result = self.env.reset(seed=seed) if self._takes_seed else self.env.reset()
        return result if is_observation_and_info(result, self.observation_space) else (result, {})

    def step(self, action: Any) -> Step:
        result = self.env.step(action)
        if len(result) == 5:
            return result
        observation, reward, done, info = result
        truncated = bool(done and info and info.get("TimeLimit.truncated"))
        return observation, reward, bool(done) and not truncated, truncated, info

    def render(self) -> Any:
        takes_mode = "mode" in inspect.signature(self.env.render).parameters
        return self.env.render(mode="rgb_array") if takes_mode else self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def is_observation_and_info(result: Any, space: spaces.Space[Any]) -> bool:
    """Whether this is what `reset` returns today, and not a bare observation."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict | None)):
        return False
    ends_in_dict = isinstance(space, spaces.Tuple) and len(space) == 2 and isinstance(space[1], spaces.Dict)
    return not (ends_in_dict and set(result[1] or ()) == set(space[1]))  # type: ignore[index]


def _takes_seed(env: Any) -> bool:
    parameters = inspect.signature(env.reset).parameters
    return "seed" in parameters or any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


def _modern_space(space: Any) -> spaces.Space[Any]:
    if isinstance(space, spaces.Space):
        return space
    match type(space).__name__:
        case "Box":
            return spaces.Box(space.low, space.high, space.shape, space.dtype)
        case "Discrete":
            return spaces.Discrete(space.n, start=getattr(space, "start", 0))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(space.nvec)
        case "MultiBinary":
            return spaces.MultiBinary(space.n)
        case "Tuple":
            return spaces.Tuple([_modern_space(child) for child in space.spaces])
        case "Dict":
            return spaces.Dict([(key, _modern_space(child)) for key, child in space.spaces.items()])
    raise UsageError(f"The environment has the space {space!r}. Describe it with one from gymnasium.spaces.")


def keep_last_observations(vector: Any) -> None:
    """In SAME_STEP mode Gymnasium does not copy a last observation before the reset, which may reuse its array."""
    if isinstance(vector, gymnasium.vector.SyncVectorEnv):
        vector.envs = [env if isinstance(env, _KeepLast) else _KeepLast(env) for env in vector.envs]
    elif isinstance(vector, gymnasium.vector.AsyncVectorEnv):
        vector.set_attr(_keep_last_in_worker.__name__, _keep_last_in_worker)
        vector.call(_keep_last_in_worker.__name__)


class _KeepLast(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        return _copied_if_last(self.env.step(action))


def _copied_if_last(result: Any) -> Any:
    return copy.deepcopy(result) if result[2] or result[3] else result


def _keep_last_in_worker() -> None:
    """`AsyncVectorEnv.call` runs this in each worker, and has no other way to hand it the environment there."""
    if (env := sys._getframe(1).f_locals.get("env")) is not None:
        step = env.step
        env.step = lambda action: _copied_if_last(step(action))
