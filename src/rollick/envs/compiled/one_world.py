"""One compiled world that Python plays: what its Gymnasium and PettingZoo interfaces share."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rollick.envs.compiled.compiler import compile_env, failure
from rollick.envs.compiled.env import CompiledEnv
from rollick.errors import UsageError, unknown
from rollick.spaces.layout import MASK_KEY


class OneWorld:
    """A world that Python plays. Its parameters are attributes, which are read at each reset."""

    def __init__(self, definition: CompiledEnv, render_mode: str | None = None) -> None:
        modes = ["rgb_array"] * (definition.render is not None) + ["ansi"] * (definition.text is not None)
        if render_mode is not None and render_mode not in modes:
            raise unknown(f"render mode of {definition.name}", render_mode, modes)
        self.definition = definition
        self.render_mode = render_mode
        self.perfect_information, self.symmetries = definition.perfect_information, definition.symmetries
        self.metadata: dict[str, Any] = {
            "name": definition.name,
            "render_modes": modes,
            "render_fps": definition.render_fps,
            "is_parallelizable": not definition.turn_based,
        }
        self._blank = definition.blank(1)
        self.records = definition.blank(1)
        self._function = compile_env(definition).ctypes
        for name in definition.parameters:
            setattr(self, name, definition.parameter(name).default)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_function"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _function=compile_env(state["definition"]).ctypes)

    @property
    def world(self) -> np.void:
        """The world's record, whose fields can be read and set by name: `env.world["position"]`."""
        return self.records[0]

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return (self.definition.describe if self.render_mode == "ansi" else self.definition.picture)(self.world)

    def _begin(self, random: np.random.Generator) -> None:
        self.records[:] = self._blank
        self.records["_stream"] = random.integers(2**63)
        for name in self.definition.parameters:
            self.records[name] = self.definition.parameter(name).number(name, getattr(self, name))
        self._play()

    def _advance(self, actions: dict[int, Any]) -> None:
        """Play one step with an action for each seat that has to act."""
        name, space = self.definition.name, self.definition.action_space
        if self.world["_fresh"]:
            raise gymnasium.error.ResetNeeded(f"Call reset() on {name} before step().")
        for seat, action in actions.items():
            # As in Gymnasium's own tasks, a continuous action may be out of bounds or of another precision.
            if not isinstance(space, spaces.Box | spaces.Dict | spaces.Tuple) and not space.contains(action):
                raise UsageError(f"{action!r} is not in the action space of {name}, {space}.")
            self.world["_commands"][seat] = self.definition.seat.action.pack(action)
        self._play()

    def _play(self) -> None:
        if not self._function(self.records.ctypes.data):
            raise failure(self.definition.name)

    def _observation(self, seat: int) -> Any:
        definition, world = self.definition, self.world
        layout, index = definition.seat.observation, seat if definition.seats else ()
        observation = layout.unpack({leaf.key: world[definition.fields[leaf.key]][index] for leaf in layout.leaves})
        if isinstance(layout.space, spaces.Dict) and definition.seat.masked:
            observation[MASK_KEY] = world[MASK_KEY][index].astype(layout.space[MASK_KEY].dtype)
        return observation

    def _ending(self, seat: int) -> tuple[bool, bool]:
        """Whether a seat's episode is terminated, and whether it is truncated."""
        world = self.world
        limits = (self.definition.max_episode_steps or 0, world["time_limit"])
        truncated = any(0 < limit <= world["elapsed"] for limit in limits)
        return bool(world["_terminated"] or not world["alive"][seat]), truncated

    def _info(self) -> dict[str, Any]:
        success = self.world["success"]
        return {} if np.isnan(success) else {"is_success": bool(success)}
