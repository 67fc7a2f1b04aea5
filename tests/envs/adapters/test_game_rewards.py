import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from support.toy_envs import play

import rollick
from rollick.errors import EnvError
from rollick.experience.rows import COMPLETE


class Pair:
    metadata = {}
    possible_agents = ["a", "b"]

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def observe(self, agent):
        return 0


class Moves(Pair, AECEnv):
    """Six moves. `pay` does the bookkeeping of each."""

    def __init__(self, pay, ante=0):
        self.pay, self.ante = pay, ante

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.moves = ["a", "b"], "a", 0
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": -self.ante, "b": -2 * self.ante}
        self.terminations, self.truncations = {"a": False, "b": False}, {"a": False, "b": False}
        self.infos = {"a": {}, "b": {}}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        self.moves += 1
        self.pay(self, self.agent_selection)
        self.terminations = dict.fromkeys(self.agents, self.moves == 6)
        self.agent_selection = self.agents[self.moves % 2]


class Tenfold(Moves):
    def last(self, observe=True):
        observation, reward, *rest = super().last(observe)
        return observation, 10 * reward, *rest


def by_the_book(game, mover):
    game._cumulative_rewards[mover] = 0
    game.rewards = {"a": game.moves, "b": -1}
    game._accumulate_rewards()


def never_clears(game, mover):
    game.rewards[mover] = game._cumulative_rewards[mover] = game.moves


def only_gathers(game, mover):
    game._cumulative_rewards[mover] = game.moves


def returns(worlds, ticks):
    total = 0
    for _ in range(ticks):
        play(worlds, 1)
        total = total + worlds.reward[0]
    assert worlds.over[0]
    return total.tolist()


@pytest.mark.parametrize("ante", [0, 1])
@pytest.mark.parametrize("pay", [by_the_book, never_clears, only_gathers])
@pytest.mark.parametrize("kind", [Moves, Tenfold])
def test_agents_get_what_last_pays(make, kind, pay, ante):
    game, paid = kind(pay, ante), {"a": 0, "b": 0}
    game.reset()
    for agent in game.agent_iter():
        _, reward, ended, _, _ = game.last()
        paid[agent] += reward
        game.step(None if ended else 0)
    worlds = make(lambda: kind(pay, ante))
    assert returns(worlds, 6) == returns(worlds, 6) == list(paid.values())


def test_rewards_that_last_never_pays_are_refused(make):
    with pytest.raises(EnvError, match="_accumulate_rewards"):
        play(make(lambda: Moves(lambda game, mover: game.rewards.update({mover: 1}))), 6)


class Crossing(Pair, ParallelEnv):
    """`b` sees and is paid only at even ticks, of four."""

    def reset(self, seed=None, options=None):
        self.agents, self.due, self.ticks = ["a", "b"], ["a", "b"], 0
        return {"a": 0, "b": 0}, {}

    def step(self, actions):
        assert list(actions) == self.due
        self.ticks += 1
        self.due = ["a"] if self.ticks % 2 else ["a", "b"]
        self.agents = [] if self.ticks == 4 else self.agents
        return tuple(dict.fromkeys(self.due, value) for value in (0, 1.0, self.ticks == 4, False, {}))


def test_an_agent_without_an_observation_waits(make):
    assert returns(make(Crossing), 4) == [4, 2]


class Raid(Pair, ParallelEnv):
    """`a` leaves at once, and both are paid 5 at the third tick."""

    def reset(self, seed=None, options=None):
        self.agents, self.ticks = ["a", "b"], 0
        return {"a": 0, "b": 0}, {}

    def step(self, actions):
        self.ticks += 1
        ended = {agent: self.ticks == 3 or agent == "a" for agent in self.agents}
        self.agents = [agent for agent in ended if not ended[agent]]
        return dict.fromkeys(ended, 0), dict.fromkeys("ab", 5.0 * (self.ticks == 3)), ended, {}, {}


def test_an_agent_that_has_left_is_still_paid(make):
    assert returns(make(Raid), 3) == [5, 5]


def test_poker_through_shimmy_is_played_until_someone_is_paid(make):
    pytest.importorskip("pyspiel")
    worlds, hands = make("shimmy:OpenSpielCompatibilityV0", env_kwargs={"game_name": "kuhn_poker"}), []
    for tick in range(100):
        play(worlds, 1, seed=tick)
        hands += [worlds.reward[0].copy()] * int(worlds.over[0])
    assert set(np.ravel(hands)) == {-2, -1, 1, 2}
    assert not np.sum(hands, axis=1).any()


def test_a_late_reward_is_credited_to_the_last_decision_of_the_agent_that_left():
    with rollick.Trainer(Raid, rollick.DQN(learning_starts=1000), n_envs=1) as trainer:
        assert trainer.train(steps=8).mean_return == 5
        lanes = trainer.stage.collector.actors[0].lanes
        rows = np.flatnonzero((lanes.columns["kind"] == COMPLETE) & (lanes.columns["seat"] == 0))
        assert set(lanes.columns["reward"][rows]) == {5}
