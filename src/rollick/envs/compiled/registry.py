"""The ids of the built-in worlds. Importing this module loads neither Numba nor Gymnasium."""

import dataclasses
import importlib
import inspect
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from rollick.errors import unknown

if TYPE_CHECKING:
    from rollick.envs.compiled.env import CompiledEnv


class _Entry(NamedTuple):
    module: str
    factory: str
    api: Literal["gymnasium", "aec", "parallel"]
    max_episode_steps: int | None = None
    reward_threshold: float | None = None


_ENTRIES = {
    "rollick/CartPole-v1": _Entry("classic", "cart_pole", "gymnasium", 500, 475.0),
    "rollick/Pendulum-v1": _Entry("classic", "pendulum", "gymnasium", 200),
    "rollick/Acrobot-v1": _Entry("classic", "acrobot", "gymnasium", 500, -100.0),
    "rollick/MountainCar-v0": _Entry("classic", "mountain_car", "gymnasium", 200, -110.0),
    "rollick/MountainCarContinuous-v0": _Entry("classic", "mountain_car_continuous", "gymnasium", 999, 90.0),
    "rollick/Maze-v0": _Entry("maze", "maze", "gymnasium"),
    "rollick/ConnectFour-v0": _Entry("boards", "connect_four", "aec"),
    "rollick/TicTacToe-v0": _Entry("boards", "tic_tac_toe", "aec"),
    "rollick/Othello-v0": _Entry("othello", "othello", "aec"),
    "rollick/Hex-v0": _Entry("hex", "hex_game", "aec"),
    "rollick/LightCycles-v0": _Entry("cycles", "light_cycles", "parallel"),
}

IDS = tuple(_ENTRIES)


def definition(id: str, /, **env_kwargs: Any) -> "CompiledEnv":
    """A built-in world. The arguments are its sizes, if it has any, and values for its parameters."""
    if id not in _ENTRIES:
        raise unknown("environment", id, IDS)
    entry = _ENTRIES[id]
    factory = getattr(importlib.import_module(f"{__package__}.{entry.module}"), entry.factory)
    sizes = inspect.signature(factory).parameters
    limit = env_kwargs.pop("max_episode_steps", entry.max_episode_steps)
    env = factory(**{name: env_kwargs.pop(name) for name in sizes if name in env_kwargs})
    for name in env_kwargs:
        if name not in env.parameters:
            raise unknown(f"argument of {id}", name, [*sizes, *env.parameters, "max_episode_steps"])
    return dataclasses.replace(env, name=id, max_episode_steps=limit).with_parameters(**env_kwargs)


def register() -> None:
    """Make the ids known to `gymnasium.make` and `pettingzoo.make`. Calling it again changes nothing."""
    import gymnasium
    import pettingzoo

    known = {*gymnasium.registry, *pettingzoo.aec_registry, *pettingzoo.parallel_registry}
    for id, entry in _ENTRIES.items():
        if id in known:
            continue
        if entry.api == "gymnasium":
            gymnasium.register(
                id,
                f"{__package__}.python:BuiltInEnv",
                reward_threshold=entry.reward_threshold,
                max_episode_steps=entry.max_episode_steps,
                kwargs={"name": id},
            )
        else:
            pettingzoo.register("aec", id, f"{__package__}.zoo:built_in_aec", kwargs={"name": id})
            if entry.api == "parallel":
                pettingzoo.register("parallel", id, f"{__package__}.zoo:built_in", kwargs={"name": id})
