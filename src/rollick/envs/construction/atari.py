"""Atari's usual preprocessing (Mnih et al. 2015; sticky actions as in Machado et al. 2018)."""

import dataclasses
import sys
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rollick.envs.construction.wrappers import Step
from rollick.envs.settings import EnvSettings
from rollick.errors import UsageError
from rollick.spaces import Seat

LIFE_LOST = "life_lost"  # in `info`, on a step that ends a life but not the game

_USUAL = {"frame_skip": 4, "frame_stack": 4, "grayscale": True, "resize": (84, 84)}
_MOST_NO_OPS = 30
_NO_OP = 0


def is_atari(target: Any, arguments: dict[str, Any]) -> bool:
    """Whether `target` is the id of an Atari game that is played from its screen alone."""
    if not isinstance(target, EnvSpec) or not str(target.entry_point).startswith("ale_py."):
        return False
    arguments = target.kwargs | arguments
    return arguments.get("obs_type") != "ram" and not arguments.get("sound_obs")


def silence_emulator() -> None:
    if ale_py := sys.modules.get("ale_py"):
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def with_usual_settings(settings: EnvSettings, arguments: dict[str, Any]) -> EnvSettings:
    settings = settings.model_copy(update={name: _USUAL[name] for name in _USUAL if getattr(settings, name) is None})
    if arguments.get("frameskip", 1) not in (1, settings.frame_skip):
        raise UsageError(
            f"env_kwargs.frameskip has no effect, since Atari's preprocessing plays {settings.frame_skip} frames a "
            "step itself. Leave it out, and set frame_skip if you want another number."
        )
    return settings


def as_shipped(seat: Seat, arguments: dict[str, Any]) -> Seat:
    """The game that an id gives its users skips frames of its own, so a policy holds its action only for the rest."""
    wanted, own = seat.hold or 1, arguments.get("frameskip", 4)
    hold = wanted // own if isinstance(own, int) and not wanted % own else 1
    return dataclasses.replace(seat, hold=hold, pooled=hold == wanted > 1)


class AtariGame(gymnasium.Wrapper[Any, Any, Any, Any]):
    """No-ops at the start, repeated actions, and the brighter of the last two frames. Rewards are the game's score.

    The emulator reloads its cartridge to take a seed, which costs as much as 300 steps. So it runs without any
    randomness, a seeded reset returns it to its first state, and sticky actions are drawn here.
    """

    #: What the emulator is made with. Its own observation is never used, and its memory is the cheapest one.
    EMULATOR: dict[str, Any] = {"frameskip": 1, "repeat_action_probability": 0.0, "obs_type": "ram"}  # noqa: RUF012

    def __init__(self, env: gymnasium.Env[Any, Any], settings: EnvSettings, sticky: float, life_loss: bool) -> None:
        super().__init__(env)
        self.metadata = {**env.metadata, "render_fps": 60}  # the console's rate; ALE declares half of it
        self._ale = env.unwrapped.ale  # type: ignore[attr-defined]
        self._first_state = self._ale.cloneState(include_rng=True)
        self._repeats = settings.frame_skip or 1
        self._sticky = sticky
        self._life_loss = life_loss
        self._grab = self._ale.getScreenGrayscale if settings.grayscale else self._ale.getScreenRGB
        self._frames = np.stack([self._grab()] * 2)
        self._idle = _NO_OP if env.action_space.shape == () else np.zeros(3, np.float32)
        self._held = self._idle
        self._lives = 0
        self.observation_space = gymnasium.spaces.Box(0, 255, self._frames[0].shape, np.uint8)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
            self._ale.restoreState(self._first_state)
        _, info = self.env.reset(options=options)
        for _ in range(self.np_random.integers(1, _MOST_NO_OPS + 1)):
            self._ale.act(_NO_OP)
        self._held, self._lives = self._idle, self._ale.lives()
        return self._grab(), info

    def step(self, action: Any) -> Step:
        total = 0.0
        for frame, draw in enumerate(self.np_random.random(self._repeats).tolist()):
            if draw >= self._sticky:
                self._held = action
            if frame == self._repeats - 1 and frame:
                self._grab(self._frames[0])
            _, reward, terminated, truncated, info = self.env.step(self._held)
            total += float(reward)
            if terminated or truncated:
                break
        self._grab(self._frames[1])
        # Games draw some sprites only on every other frame.
        screen = np.maximum(*self._frames) if frame == self._repeats - 1 and frame else self._frames[1].copy()
        if self._life_loss and 0 < info["lives"] < self._lives and not (terminated or truncated):
            info[LIFE_LOST] = True
        self._lives = info["lives"]
        return screen, total, terminated, truncated, info
