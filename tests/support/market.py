"""A task whose days differ far more than its players do."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Market(gymnasium.Env):
    """One decision a day. The day pays 1,000 times its number, and naming the signal that it shows pays 1 more."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, log=None):
        self.log = log

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = options["day"] if options else int(self.np_random.integers(100))
        self.signal = int(self.np_random.integers(2))
        return np.float32([self.signal]), {}

    def step(self, action):
        if self.log:
            with open(self.log, "a") as file:
                print(self.day, file=file)
        return np.zeros(1, np.float32), 1000.0 * self.day + (action == self.signal), True, False, {}


def follow(observation):
    assert observation.shape == (1,)
    return int(observation[0])


def oppose(observation):
    return 1 - follow(observation)
