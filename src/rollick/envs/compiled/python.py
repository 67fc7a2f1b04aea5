"""One compiled world behind Gymnasium's interface."""

import copy
import dataclasses
from typing import Any

import gymnasium

from rollick.envs.compiled import registry
from rollick.envs.compiled.env import CompiledEnv
from rollick.envs.compiled.one_world import OneWorld


def as_python(definition: CompiledEnv, render_mode: str | None = None) -> Any:
    """A Gymnasium environment or, with seats, a PettingZoo one: AEC if it is turn-based and parallel if not."""
    if not definition.seats:
        return SoloEnv(definition, render_mode)
    from rollick.envs.compiled.zoo import as_game

    return as_game(definition, render_mode)


class SoloEnv(OneWorld, gymnasium.Env[Any, Any]):
    """A definition without seats as a Gymnasium environment."""

    def __init__(self, definition: CompiledEnv, render_mode: str | None = None) -> None:
        super().__init__(definition, render_mode)
        self.observation_space = copy.deepcopy(definition.observation_space)
        self.action_space = copy.deepcopy(definition.action_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._begin(self.np_random)
        return self._observation(0), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._advance({0: action})
        return self._observation(0), float(self.world["reward"][0]), *self._ending(0), self._info()


class BuiltInEnv(SoloEnv):
    """What `gymnasium.make` builds. It adds the time limit itself, and a window for `render_mode="human"`."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array", "ansi"]}  # noqa: RUF012

    def __init__(self, name: str, render_mode: str | None = None, **env_kwargs: Any) -> None:
        super().__init__(
            dataclasses.replace(registry.definition(name, **env_kwargs), max_episode_steps=None), render_mode
        )
