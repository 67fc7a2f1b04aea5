"""Small data sets, and ways to look into them."""

from types import SimpleNamespace

import gymnasium
import numpy as np

from rollick.datasets import Entry, Selection, open_sources
from rollick.datasets.guessing import guess_spaces
from rollick.policies.commands import Commands
from rollick.spaces import ActionLayout, Layout, Seat


def episodes_of(given, columns=None):
    return [each for source in open_sources(given, columns) for each in source.read(range(len(source.lengths)))]


def rows_of(given, observations=None, actions=None, *, columns=None, masked=False):
    """The checked rows of each episode, in these spaces or else the data's own."""
    sources = open_sources(given, columns)
    if observations is None:
        observations, actions = sources[0].spaces or guess_spaces(sources, "auto")
    seat = Seat(Layout(observations), ActionLayout(actions), masked)
    entries = [Entry(number, index) for number, source in enumerate(sources) for index in range(len(source.lengths))]
    selection = Selection(sources, entries, seat, Commands(seat.action).inverse)
    return [episode for _, rows in selection.read() for episode in apart(rows)]


def apart(rows):
    step = 0
    for index, length in enumerate(rows.lengths):
        seen = {key: values[step + index : step + index + length + 1] for key, values in rows.columns.items()}
        own, step = slice(step, step + length), step + length
        rewards = None if rows.rewards is None else rows.rewards[own]
        yield SimpleNamespace(
            columns=seen, actions=rows.actions[own], rewards=rewards, terminated=rows.terminated[index]
        )


def signs(episodes=12, steps=20, seed=0):
    """Episodes whose action says whether the first of three numbers is positive, and is paid as much."""
    rng, made = np.random.default_rng(seed), []
    for index in range(episodes):
        observations = rng.normal(size=(steps + index % 3 + 1, 3)).astype(np.float32)
        actions = (observations[:-1, 0] > 0).astype(int)
        made.append({"observations": observations, "actions": actions, "rewards": actions, "terminated": index % 2})
    return made


class Sampled(gymnasium.Env):
    """Shows samples of any space for three steps, and notes all that it gave and got in `log`."""

    def __init__(self, observation_space, action_space, log):
        self.observation_space, self.action_space, self.log = observation_space, action_space, log

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode = {"observations": [self.observation_space.sample()], "actions": [], "rewards": []}
        return self.episode["observations"][0], {}

    def step(self, action):
        episode = self.episode
        episode["observations"].append(self.observation_space.sample())
        episode["actions"].append(action)
        episode["rewards"].append(self.np_random.normal())
        if done := len(episode["actions"]) == 3:
            self.log(episode)
        return episode["observations"][-1], episode["rewards"][-1], done, False, {}
