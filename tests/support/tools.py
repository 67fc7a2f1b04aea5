"""Small runs and environments for tests of the tools."""

import csv

import gymnasium
import numpy as np
from gymnasium import spaces

import rollick
from rollick.runs import RunFolder
from rollick.tools.video.frames import read_video

QUICK = {"n_envs": 2, "n_steps": 8, "batch_size": 16, "n_epochs": 1, "net_arch": [8], "preset": False, "adapt": False}


def quick_run(out, env, steps=16, **settings):
    with rollick.Trainer(env, out=out, **QUICK | settings) as trainer:
        trainer.train(steps)
    return out


def paper_run(out, returns, more=None, **config):
    """A run folder that has only a config, and a report of each return, 100 steps and 2 seconds apart."""
    with RunFolder.create(out, "paper") as folder:
        folder.write_config({"env": "Paper-v0", "algo": "ppo", "seed": 0} | config)
        for index, value in enumerate(returns, start=1):
            folder.metrics.write({"steps": 100 * index, "seconds": 2.0 * index, "mean_return": value, **(more or {})})
    return out


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_frames(path):
    with read_video(path) as (rate, frames):
        return rate, np.stack(list(frames)).astype(int)


class Fader(gymnasium.Env):
    """A picture that gets brighter by 40 with each of its 5 steps. It sees the time, or with `sees` the picture."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}
    action_space = spaces.Discrete(2)

    def __init__(self, render_mode=None, sees=False, broken_at=None):
        self.render_mode, self.sees, self.broken_at = render_mode, sees, broken_at
        self.observation_space = spaces.Box(0, 255, (30, 40, 3), np.uint8) if sees else spaces.Box(0, 5, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._observe(), {}

    def step(self, action):
        self.time += 1
        return self._observe(), 1.0, self.time == 5, False, {}

    def render(self):
        if self.time == self.broken_at:
            raise OSError("the screen fell off")
        return np.full((30, 40, 3), 40 * self.time, np.uint8)

    def _observe(self):
        return self.render() if self.sees else np.float32([self.time])


class Shelf(gymnasium.Env):
    """A nested observation with a mask. It pays for picking the legal item nearest to the one that it asks for."""

    observation_space = spaces.Dict(
        wanted=spaces.Discrete(5, start=10),
        arm=spaces.Tuple([spaces.Box(-3, 3, (2,), np.float64), spaces.MultiBinary(2)]),
        action_mask=spaces.Box(0, 1, (5,), np.int8),
    )
    action_space = spaces.Discrete(5, start=10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._observe(), {}

    def step(self, action):
        assert self.mask[action - 10]
        self.time += 1
        reward = -abs(float(action - self.wanted))
        return self._observe(), reward, self.time == 10, False, {}

    def _observe(self):
        random = self.np_random
        self.wanted, self.mask = random.integers(10, 15), random.permutation(np.int8([1, 1, 0, 0, 0]))
        arm = (random.uniform(-3, 3, 2), random.integers(0, 2, 2, np.int8))
        return {"wanted": self.wanted, "arm": arm, "action_mask": self.mask}
