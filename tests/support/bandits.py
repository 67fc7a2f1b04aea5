"""Environments of one decision whose best action is known."""

import gymnasium
import numpy as np
from gymnasium import spaces

import rollick


class Signal(gymnasium.Env):
    """Shows one of three signals, and `delay` blank steps later pays for the action with its number.

    With a mask, only that action and the next are legal, and any other is an error.
    """

    def __init__(self, actions=3, masked=False, delay=0, pay=1.0):
        self.masked, self.delay, self.pay = masked, delay, pay
        self.action_space = spaces.Discrete(actions)
        self.observation_space = spaces.Box(0, 1, (3,))
        if masked:
            self.observation_space = spaces.Dict(signal=self.observation_space, action_mask=spaces.MultiBinary(actions))

    def observe(self, signal, shown=True):
        seen = np.eye(3, dtype=np.float32)[signal] * shown
        mask = np.isin(np.arange(self.action_space.n), [signal, (signal + 1) % 3]).astype(np.int8)
        return {"signal": seen, "action_mask": mask} if self.masked else seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.signal, self.steps = self.np_random.integers(3), 0
        return self.observe(self.signal), {}

    def step(self, action):
        assert not self.masked or action in (self.signal, (self.signal + 1) % 3)
        self.steps += 1
        over = self.steps > self.delay
        return self.observe(self.signal, False), self.pay * over * (action == self.signal), over, False, {}


class Aim(gymnasium.Env):
    """Shows a goal in [-0.5, 0.5], plus `offset`. It pays for an action that lies there, with its range as [-1, 1]."""

    def __init__(self, space=None, offset=0.0):
        self.action_space = spaces.Box(-1, 1, (1,)) if space is None else space
        self.observation_space = spaces.Box(offset - 0.5, offset + 0.5, (1,))
        self.offset = offset

    def observe(self, goal):
        return np.float32([goal + self.offset])

    def error(self, action, goal):
        assert self.action_space.contains(action)
        flat = spaces.flatten_space(self.action_space)
        scaled = 2 * (spaces.flatten(self.action_space, action) - flat.low) / (flat.high - flat.low) - 1
        return float(np.abs(scaled - goal).max())

    def miss(self, policy):
        return max(self.error(policy.act(self.observe(goal)), goal) for goal in (-0.4, 0, 0.4))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.uniform(-0.5, 0.5)
        return self.observe(self.goal), {}

    def step(self, action):
        return self.observe(self.goal), -(self.error(action, self.goal) ** 2), True, False, {}


def trained(env, algo, steps, **settings):
    with rollick.Trainer(env, algo, **settings) as trainer:
        trainer.train(steps=steps)
        return trainer.policy


def learner_of(trainer):
    return trainer.roster.learning[0].learner
