import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from support.toy_envs import act, as_saved, play

from rollick.errors import EnvError, UsageError
from rollick.spaces import MASK, TERMINATED, TRUNCATED


class Scripted:
    """Plays a script with an entry for each step: who is paid, who ends, who joins and who is next."""

    metadata = {}
    possible_agents = ["a", "b", "c"]

    def __init__(self, script):
        self.script = script

    def observation_space(self, agent):
        return spaces.Box(0, 99, (1 + self.possible_agents.index(agent),))

    def action_space(self, agent):
        return spaces.Discrete(2, start=10 * self.possible_agents.index(agent))

    def observe(self, agent):
        return np.full(self.observation_space(agent).shape, self.steps)

    def advance(self):
        entry = self.script[self.steps]
        self.steps += 1
        self.agents = self.agents + list(entry.get("join", ""))
        self.rewards = {agent: entry.get("pay", {}).get(agent, 0) for agent in self.agents}
        self.terminations = {agent: agent in entry.get("end", "") for agent in self.agents}
        self.truncations = {agent: agent in entry.get("cut", "") for agent in self.agents}
        self.infos = {agent: {} for agent in self.agents}
        return entry


class Turns(Scripted, AECEnv):
    def reset(self, seed=None, options=None):
        self.steps, self.agents, self.agent_selection = 0, ["a", "b"], "a"
        self.rewards, self.terminations, self.truncations = (dict.fromkeys("ab", 0) for _ in range(3))
        self.infos, self._cumulative_rewards = {"a": {}, "b": {}}, dict.fromkeys("abcd", 0)

    def step(self, action):
        if self.terminations[self.agent_selection] or self.truncations[self.agent_selection]:
            return self._was_dead_step(action)
        assert action in self.action_space(self.agent_selection)
        self._cumulative_rewards[self.agent_selection] = 0
        self.agent_selection = self.advance().get("next", "a")
        self._accumulate_rewards()
        return self._deads_step_first()


class Together(Scripted, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.steps, self.agents = 0, ["a", "b"]
        return {agent: self.observe(agent) for agent in self.agents}, {}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        assert all(action in self.action_space(agent) for agent, action in actions.items())
        self.advance()
        observations = {agent: self.observe(agent) for agent in self.agents}
        self.agents = [agent for agent in self.agents if not (self.terminations[agent] or self.truncations[agent])]
        return observations, self.rewards, self.terminations, self.truncations, self.infos


def story(worlds, ticks):
    """For each tick: the rewards, the endings, whether the episode is over, and who acts next."""
    told = []
    for _ in range(ticks):
        act(worlds, 0, 10, 20)
        acting = "".join(name for name, acts in zip(worlds.seat_names, worlds.acting[0], strict=True) if acts)
        told.append((worlds.reward[0].tolist(), worlds.ending[0].tolist(), worlds.over[0], acting))
    return told


def test_the_loser_is_paid_on_the_winners_move(make):
    worlds = make(Turns([{"next": "b"}, {"pay": {"a": -1, "b": 1}, "end": "ab", "cut": "a"}]))
    assert story(worlds, 4) == [([0, 0, 0], [0, 0, 0], 0, "b"), ([-1, 1, 0], [TERMINATED, TERMINATED, 0], 1, "a")] * 2
    assert worlds.final_observation[0]["observation"].tolist() == [[2]]
    assert worlds.final_observation[1]["observation"].tolist() == [[2, 2]]


def test_agents_move_twice_join_late_and_die_before_they_act(make):
    script = [
        {"next": "a", "pay": {"b": 3}},
        {"next": "c", "join": "c", "end": "b", "pay": {"b": -1, "c": 5}},
        {"next": "a", "cut": "c", "pay": {"a": 2}},
        {"end": "a"},
    ]
    assert story(make(Turns(script)), 4) == [
        ([0, 3, 0], [0, 0, 0], 0, "a"),
        ([0, -1, 5], [0, TERMINATED, 0], 0, "c"),
        ([2, 0, 0], [0, 0, TRUNCATED], 0, "a"),
        ([0, 0, 0], [TERMINATED, 0, 0], 1, "a"),
    ]


def test_simultaneous_agents_die_and_join(make):
    script = [{"end": "b", "pay": {"a": 1, "b": -1}}, {"join": "c", "pay": {"c": 5}}, {"end": "a", "cut": "ac"}]
    assert story(make(Together(script)), 3) == [
        ([1, -1, 0], [0, TERMINATED, 0], 0, "a"),
        ([0, 0, 5], [0, 0, 0], 0, "ac"),
        ([0, 0, 0], [TERMINATED, 0, TRUNCATED], 1, "ab"),
    ]


@pytest.mark.parametrize("game", [Turns, Together])
def test_a_time_limit_ends_every_seat_in_play(make, game):
    assert story(make(game([{}, {}]), max_episode_steps=2), 2)[1][1:3] == ([TRUNCATED, TRUNCATED, 0], 1)


def test_a_stack_moves_only_on_its_seats_own_turns(make):
    worlds = make(Turns([{"next": "b"}, {"next": "b"}, {"next": "a"}]), frame_stack=3)
    story(worlds, 3)
    assert worlds.observation[0]["observation"][0, :, 0].tolist() == [0, 0, 3]


def test_an_agent_that_was_not_declared_is_named(make):
    with pytest.raises(EnvError, match="'d' has joined"):
        story(make(Turns([{"join": "d"}])), 1)


def test_what_a_game_lacks_is_refused_by_name(make):
    with pytest.raises(UsageError, match="Turns has no state"):
        make(Turns([]), state=True)
    with pytest.raises(UsageError, match="frame_skip does not combine"):
        make(Turns([]), frame_skip=2)


@pytest.mark.parametrize("env", ["classic/connect_four_v3", "pettingzoo.classic:connect_four_v3"])
def test_connect_four_is_won_by_four_in_a_column(make, env):
    pytest.importorskip("pygame")
    worlds = make(env)
    for move in range(7):
        assert worlds.acting[0].tolist() == [1 - move % 2, move % 2]
        assert worlds.observation[move % 2][MASK].all()
        act(worlds, 0, 1)
    assert (worlds.reward[0].tolist(), worlds.over[0]) == ([1, -1], 1)
    assert worlds.final_observation[1]["observation.observation"][0, 2:, 0, 1].all()


@pytest.mark.parametrize("env", ["mpe2:simple_tag_v4", "mpe/simple_tag-v4", "mpe2.simple_tag_v4:env"])
def test_simple_tag_has_seats_of_two_sizes_and_a_state(make, env):
    pytest.importorskip("mpe2")
    worlds = make(env, state=True)
    assert [seen["observation"].shape[1] for seen in worlds.observation] == [16, 16, 16, 14]
    play(worlds, 30)
    restored = make(env, state=True, reset=False)
    assert restored.load_state_dict(as_saved(worlds.state_dict())) == []
    assert play(worlds, 5) == play(restored, 5)
    seat = worlds.acting[0].argmax()
    own = worlds.observation[seat]["state"][0, 16 * seat : 16 * seat + 14]
    np.testing.assert_array_equal(own, worlds.observation[seat]["observation"][0, :14])


def test_each_seats_total_is_the_same_through_both_interfaces(make):
    pytest.importorskip("mpe2")
    totals = []
    for factory in ("parallel_env", "env"):
        worlds, total = make(f"mpe2.simple_spread_v4:{factory}"), 0
        while not worlds.over[0]:
            act(worlds, 1, 2, 3)
            total += worlds.reward[0]
        totals.append(total)
    assert totals[0].all()
    np.testing.assert_allclose(*totals)


@pytest.mark.parametrize("game", ["tic_tac_toe", "matrix_rps"])
def test_open_spiel_games_are_zero_sum_through_shimmy(make, game):
    pytest.importorskip("pyspiel")
    worlds = make("shimmy:OpenSpielCompatibilityV0", env_kwargs={"game_name": game})
    assert worlds.seats[0].masked
    results, total = [], 0
    for tick in range(200):
        play(worlds, 1, seed=tick)
        total = total + worlds.reward[0]
        if worlds.over[0]:
            results.append(total)
            total = 0
    assert not np.sum(results, axis=1).any()
    assert {-1, 1} <= set(np.ravel(results)) <= {-1, 0, 1}
