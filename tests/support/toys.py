"""Tiny environments whose answers are known."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Constant(gymnasium.Env):
    """One state that pays `reward` a step, and ends after `length` steps as the two flags say."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=5, terminated=False, truncated=True, reward=1.0):
        self.length, self.flags, self.reward = length, (terminated, truncated), reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.time += 1
        flags = self.flags if self.time == self.length else (False, False)
        return np.ones(1, np.float32), self.reward, *flags, {"time": self.time}


class Cue(gymnasium.Env):
    """Shows one of three cues around `offset`, and pays 1 for naming it `delay` steps later, when it is gone."""

    action_space = spaces.Discrete(3)

    def __init__(self, delay=0, offset=0.0):
        self.delay, self.offset = delay, offset
        self.observation_space = spaces.Box(-np.inf, np.inf, (4,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(3)), 0
        return self._observe(), {}

    def step(self, action):
        done = self.time == self.delay
        self.time += 1
        won = done and action == self.cue
        return self._observe(), float(won), done, False, {"is_success": won} if done else {}

    def _observe(self):
        shown = np.zeros(4, np.float32)
        shown[self.cue], shown[3] = self.time == 0, self.time == self.delay
        return shown + np.float32(self.offset)


class Thermostat(gymnasium.Env):
    """The best action is the observed temperature itself, in degrees from 200 to 400."""

    observation_space = spaces.Box(200, 400, (1,))
    action_space = spaces.Box(200, 400, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted = self.np_random.uniform(220, 380, 1).astype(np.float32)
        return self.wanted, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.wanted, -abs(float(action[0] - self.wanted[0])), True, False, {}


class Faulty(gymnasium.Wrapper):
    """Goes wrong at this step of the process, counted over all copies, while `Faulty.countdown` is set."""

    countdown = None

    def __init__(self, env, fault):
        super().__init__(env)
        self.fault = fault

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        if Faulty.countdown is not None:
            Faulty.countdown -= 1
            if Faulty.countdown == 0:
                Faulty.countdown = None
                if self.fault == "raise":
                    raise OSError("the simulator hung up")
                if self.fault == "reward":
                    reward = np.inf
                else:
                    observation[2] = np.nan
        return observation, reward, *rest
