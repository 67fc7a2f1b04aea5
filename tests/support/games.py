"""Tiny games and players whose results are known."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import rollick

TIC_TAC_TOE = "rollick/TicTacToe-v0"
SMALL = {"preset": False, "adapt": False, "n_envs": 2, "n_steps": 16, "n_epochs": 1, "net_arch": [8]}


class Auction(ParallelEnv):
    """For `rounds` rounds, every agent bids 0, 1 or 2 and is paid its bid. Those named `big_*` see more."""

    metadata = {"name": "auction"}

    def __init__(self, agents=("left", "right"), rounds=3):
        self.possible_agents, self.rounds = list(agents), rounds

    def observation_space(self, agent):
        return spaces.Box(0, 9, (2 if agent.startswith("big") else 1,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.round = list(self.possible_agents), 0
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.round += 1
        observations, over = self._observe(), self.round == self.rounds
        self.agents = [] if over else self.agents
        rewards = {agent: float(bid) for agent, bid in actions.items()}
        infos = {agent: {"last_bid": bid} for agent, bid in rewards.items()}
        return observations, rewards, dict.fromkeys(actions, over), dict.fromkeys(actions, False), infos

    def _observe(self):
        return {agent: np.full(self.observation_space(agent).shape, self.round, np.float32) for agent in self.agents}


def bid(observation, amount=1):
    return amount


def first_legal(observation):
    return int(observation["action_mask"].argmax())


class Cycler:
    """Bids 0, 1, 2, 0, ... from `start`, across episodes, and sometimes at random."""

    def __init__(self, rng, start=0):
        self.rng, self.count = rng, start

    def act(self, observation):
        self.count += 1
        return int(self.rng.integers(3)) if self.count % 5 == 0 else self.count % 3

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


class Log(rollick.Callback):
    """Keeps every finished episode's line-up and returns."""

    def __init__(self):
        self.actors, self.returns = [], []

    def on_episodes(self, trainer, episodes):
        self.actors += episodes.actors.tolist()
        self.returns += episodes.returns.tolist()


def auction(algo=None, agents=("left", "right"), **settings):
    return rollick.Trainer(Auction, algo, **{"env_kwargs": {"agents": list(agents)}} | SMALL | settings)
