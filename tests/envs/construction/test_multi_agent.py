import gymnasium
import pytest
from gymnasium import spaces
from support.toy_envs import Counter, act, as_saved, play

from rollick.errors import UsageError
from rollick.spaces import MASK, TERMINATED, TRUNCATED


class Duel:
    """In RLlib's interface. The players take turns, and the second is paid the first's action, at its cost."""

    def __init__(self, ending="terminated"):
        self.ending, self.possible_agents = ending, ["first", "second"]
        self.observation_spaces = self.action_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(3))

    def reset(self, *, seed=None, options=None):
        return {"first": 0}, {}

    def step(self, actions):
        if list(actions) == ["first"]:
            self.bid = actions["first"]
            return {"second": self.bid}, {}, {"__all__": False}, {"__all__": False}, {}
        assert list(actions) == ["second"]
        ended, cut_off = {"__all__": True}, {"__all__": self.ending == "truncated"}
        return {"first": 1}, {"first": -self.bid, "second": self.bid}, ended, cut_off, {}


@pytest.mark.parametrize(("how", "ending"), [("terminated", TERMINATED), ("truncated", TRUNCATED)])
def test_in_rllibs_interface_only_those_who_observe_act(make, how, ending):
    worlds = make(Duel, env_kwargs={"ending": how})
    for _ in range(2):
        assert worlds.acting.tolist() == [[1, 0]]
        act(worlds, 2, 0)
        assert (worlds.acting.tolist(), worlds.observation[1]["observation"][0]) == ([[0, 1]], 2)
        act(worlds, 0, 0)
        assert (worlds.reward.tolist(), worlds.ending.tolist(), worlds.over[0]) == ([[-2, 2]], [[ending] * 2], 1)


class MultiAgentEnv(gymnasium.Env):
    """Stands for RLlib's base class."""


class Race(MultiAgentEnv):
    """Has one pair of spaces for all. Runner i is done after i + 1 steps."""

    observation_space = action_space = spaces.Discrete(9)

    def __init__(self, config=None):
        self.agents = list(range(config["runners"]))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        self.time += 1
        done = {runner: runner < self.time for runner in actions}
        return dict.fromkeys(actions, self.time), dict(actions), done | {"__all__": all(done.values())}, {}, {}


@pytest.mark.parametrize("arguments", [{"runners": 2}, {"config": {"runners": 2}}])
def test_a_multi_agent_env_gets_its_config_and_its_agents_end_one_by_one(make, arguments):
    worlds = make(Race, env_kwargs=arguments)
    act(worlds, 3, 4)
    assert (worlds.ending.tolist(), worlds.acting.tolist(), worlds.over[0]) == ([[TERMINATED, 0]], [[0, 1]], 0)
    act(worlds, 3, 4)
    assert (worlds.reward.tolist(), worlds.over[0]) == ([[0, 4]], 1)


def test_agents_must_be_listed(make):
    with pytest.raises(UsageError, match="possible_agents"):
        make(Race, env_kwargs={"runners": 0})


class Swap(gymnasium.Env):
    """Each agent sees its own action, and earns the other's."""

    n_agents = 2
    observation_space = action_space = spaces.Tuple([spaces.Discrete(3)] * 2)

    def reset(self, *, seed=None, options=None):
        return (options or {}).get("start", (0, 0)), self.info()

    def info(self):
        return {"action_mask": [[1, 1, 0], [1, 1, 1]]}

    def step(self, actions):
        return actions, list(actions[::-1]), False, False, self.info()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_tuple_of_spaces_with_a_reward_for_each_is_a_game(make, workers):
    def env():
        return gymnasium.wrappers.TimeLimit(Swap(), 2)

    worlds = make(env, state=True, workers=workers)
    assert [seat[MASK][0].tolist() for seat in worlds.observation] == [[1, 1, 0], [1, 1, 1]]
    act(worlds, 1, 2)
    assert worlds.reward.tolist() == [[2, 1]]
    assert worlds.observation[0]["state"][0].tolist() == [0, 1, 0, 0, 0, 1]
    restored = make(env, state=True, reset=False)
    assert restored.load_state_dict(as_saved(worlds.state_dict())) == []
    assert play(restored, 1) == play(worlds, 1)
    assert worlds.ending.tolist() == [[TRUNCATED] * 2]


def test_with_one_reward_it_is_one_agent(make):
    assert make(lambda: gymnasium.wrappers.TransformReward(Swap(), sum)).seat_names == ("agent",)


def test_rewards_that_have_weights_are_one_agents_objectives(make):
    worlds = make(Swap, reward_weights=[1, 10])
    act(worlds, [1, 2])
    assert worlds.reward.tolist() == [[12]]


def test_a_case_reaches_a_game_of_tuples(make):
    worlds = make(Swap, cases=[{"start": [1, 2]}])
    assert [seat["observation"][0] for seat in worlds.observation] == [1, 2]


def test_a_class_that_is_only_called_multi_agent_env_keeps_gymnasiums_interface(make):
    assert make(type("MultiAgentEnv", (Counter,), {})).seat_names == ("agent",)
