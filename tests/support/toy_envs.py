"""Tiny environments whose every step is known, and ways to play worlds."""

import json
import os
import random
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from rollick.envs.random_play import play_at_random


class Counter(gymnasium.Env):
    """Sees [steps so far, level], earns its action, and ends after `length` steps. It reuses its array."""

    observation_space = spaces.Box(0, np.inf, (2,))
    action_space = spaces.Discrete(3)

    def __init__(self, length=3, ending="terminated"):
        self.length, self.ending, self.level = length, ending, 0
        self.array = np.zeros(2, np.float32)

    def double(self, level):
        self.level = 2 * level

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def observe(self):
        self.array[:] = self.steps, self.level
        return self.array

    def step(self, action):
        self.steps += 1
        end = self.steps >= self.length
        info = {"height": self.steps, "is_success": action == 2, "note": "text"}
        return self.observe(), action, end and self.ending != "truncated", end and self.ending != "terminated", info


class Days(Counter):
    """Each reset moves on to the next level, whatever its seed."""

    def __init__(self, length=3):
        super().__init__(length)
        self.level = -1

    def reset(self, *, seed=None, options=None):
        self.level += 1
        return super().reset(seed=seed)


class Dice(gymnasium.Env):
    """Sees a die, and ends one step in ten. `source` says where its randomness comes from."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, source="own"):
        self.source = source

    def roll(self):
        draws = {"own": self.np_random.random, "numpy": np.random.random, "python": random.random}
        return np.float32([draws.get(self.source, random.SystemRandom().random)()])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.roll(), {}

    def step(self, action):
        die = self.roll()
        return die, float(die[0] * action), die[0] < 0.1, False, {"die": die[0]}


class Fragile(Counter):
    """Copy 2 fails in the given way on the second step of an episode. With a `once` file, only until that exists."""

    def __init__(self, env_index, how, once=None):
        super().__init__(length=5)
        self.how, self.once = (how if env_index == 2 else None), once and Path(once)

    def step(self, action):
        if self.how and self.steps == 1 and not (self.once and self.once.exists()):
            if self.once:
                self.once.touch()
            self.break_down()
        return super().step(action)

    def break_down(self):
        match self.how:
            case "raise":
                raise KeyError("no such gear")
            case "exit":
                os._exit(7)
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "sleep":
                time.sleep(600)
            case "native":
                import ctypes

                # These keep the interpreter's lock, so no Python thread can run.
                ctypes.PyDLL("kernel32").Sleep(600_000) if os.name == "nt" else ctypes.PyDLL(None).sleep(600)


def act(worlds, *commands):
    """Step with one command for each seat, the same in all worlds."""
    for array, command in zip(worlds.commands, commands, strict=True):
        array[:] = command
    worlds.step()


def snapshot(worlds):
    """All that the worlds' arrays promise at this moment."""
    parts = [worlds.acting, worlds.reward, worlds.ending, worlds.over, np.nan_to_num(worlds.success[worlds.over > 0])]
    for seat, (seen, final) in enumerate(zip(worlds.observation, worlds.final_observation, strict=True)):
        parts += [column[worlds.acting[:, seat] > 0] for column in seen.values()]
        parts += [column[worlds.ending[:, seat] > 0] for column in final.values()]
    return [part.tobytes() for part in parts]


def play(worlds, ticks, seed=0):
    """Snapshots of some ticks of random play."""
    rng, trace = np.random.default_rng(seed), []
    for _ in range(ticks):
        play_at_random(worlds, rng)
        worlds.step()
        trace.append(snapshot(worlds))
    return trace


def as_saved(state):
    """A state after the trip through JSON that a checkpoint makes, with arrays kept aside."""
    arrays = []

    def keep(array):
        assert isinstance(array, np.ndarray)
        arrays.append(array.copy())
        return {"array": len(arrays) - 1}

    text = json.dumps(state, default=keep, allow_nan=False)
    return json.loads(text, object_hook=lambda item: arrays[item["array"]] if list(item) == ["array"] else item)
