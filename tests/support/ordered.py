"""An environment and a game whose Dicts list their keys forwards or backwards, and are otherwise the same."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


def _dict(backwards, **children):
    return spaces.Dict(list(children.items())[:: -1 if backwards else 1])


class Rover(gymnasium.Env):
    """Only one gear and one tool are legal at a time, and its flat mask follows its own order."""

    def __init__(self, backwards=False):
        self.backwards = backwards
        unit = spaces.Box(-1, 1, (1,))
        self.observation_space = _dict(backwards, speed=unit, arm=_dict(backwards, tilt=unit, pan=unit))
        drive = _dict(backwards, throttle=unit, steer=unit, gear=spaces.Discrete(3))
        self.action_space = _dict(backwards, tool=spaces.Discrete(2), drive=drive)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._observe()

    def step(self, action):
        drive = action["drive"]
        assert (action["tool"], drive["gear"]) == (self.tool, self.gear)
        self.time += 1
        observation, info = self._observe()
        return observation, float(drive["throttle"][0] - 2 * drive["steer"][0]), self.time == 4, False, info

    def _observe(self):
        speed, tilt, pan = self.np_random.uniform(-1, 1, (3, 1)).astype(np.float32)
        self.tool, self.gear = self.np_random.integers([2, 3])
        parts = [np.arange(2) == self.tool, np.arange(3) == self.gear][:: -1 if self.backwards else 1]
        return {"speed": speed, "arm": {"tilt": tilt, "pan": pan}}, {"action_mask": np.concatenate(parts)}


class Convoy(ParallelEnv):
    """Two rovers that meet the same observations. Those that are named list their keys backwards."""

    metadata = {"name": "Convoy"}
    possible_agents = ["lead", "tail"]

    def __init__(self, backwards=()):
        self.rovers = {name: Rover(name in backwards) for name in self.possible_agents}

    def observation_space(self, agent):
        return self.rovers[agent].observation_space

    def action_space(self, agent):
        return self.rovers[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return self._by_agent([rover.reset(seed=seed) for rover in self.rovers.values()])

    def step(self, actions):
        results = self._by_agent([rover.step(actions[name]) for name, rover in self.rovers.items()])
        self.agents = [] if results[2]["lead"] else self.agents
        return results

    def _by_agent(self, results):
        return tuple(dict(zip(self.possible_agents, values, strict=True)) for values in zip(*results, strict=True))
