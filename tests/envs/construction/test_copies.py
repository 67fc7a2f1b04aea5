import dataclasses
import functools
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium.utils import EzPickle
from gymnasium.wrappers import TimeLimit
from support.toy_envs import Counter, Days, Dice, act, play

from rollick.envs.construction import snapshot


def levels(worlds):
    return worlds.observation[0]["observation"][:, 1].tolist()


class Configured(Counter):
    def __init__(self, config):
        super().__init__()
        self.level = config.pop("level", 0)


@pytest.mark.parametrize(
    "way",
    [
        lambda config: {"env": Configured, "env_kwargs": {"config": config}},
        lambda config: {"env": functools.partial(Configured, config)},
        lambda config: {"env": functools.partial(Configured, config=config)},
        lambda config: {"env": lambda: Configured(config)},
        lambda config: {"env": Counter, "wrappers": {"name": lambda _, config: Configured(config), "config": config}},
    ],
)
def test_what_a_constructor_pops_is_there_for_the_next_copy(make, way):
    config = {"level": 7, "lock": threading.Lock()}
    assert levels(make(n_envs=3, **way(config))) + levels(make(evaluation=True, **way(config))) == [7] * 4
    assert config["level"] == 7


@dataclasses.dataclass
class Stock:
    amounts: np.ndarray


@pytest.mark.parametrize("large", [0, 2**25])
def test_an_object_that_a_constructor_changes_is_each_copys_own(make, monkeypatch, large):
    def factory(stock):
        stock.amounts *= 2
        return Configured({"level": stock.amounts[0]})

    monkeypatch.setattr(snapshot, "_LARGE", large)
    stock = Stock(np.ones(4))
    assert levels(make(factory, env_kwargs={"stock": stock}, n_envs=3)) == [2, 2, 2]
    assert stock.amounts[0] == 1


def test_a_large_array_is_not_multiplied(monkeypatch):
    monkeypatch.setattr(snapshot, "_LARGE", 80)
    stock = Stock(np.ones(10))
    assert np.shares_memory(snapshot.own_arguments({"stock": stock})["stock"].amounts, stock.amounts)


class Rebuilt(Counter, EzPickle):
    def __init__(self):
        super().__init__()
        EzPickle.__init__(self)
        self.engine = {"handle": threading.Lock(), "wage": 1}
        self.count = lambda: self.steps

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.engine["wage"] * self.count(), *rest


@pytest.mark.parametrize("settings", [{}, {"workers": 1}, {"evaluation": True}])
def test_changes_to_an_instance_reach_its_copies(make, settings):
    env = Rebuilt()
    env.level, env.engine["wage"] = 5, 9
    worlds = make(TimeLimit(env, 9), n_envs=3, **settings)
    act(worlds, 0)
    assert (levels(worlds), worlds.reward[:, 0].tolist()) == ([5] * 3, [9] * 3)


@pytest.mark.parametrize(
    ("package", "id", "change"),
    [
        ("mujoco", "Hopper-v5", lambda env: env.model.opt.gravity.fill(-1)),
        ("Box2D", "LunarLander-v3", lambda env: setattr(env, "gravity", -2)),
    ],
)
def test_a_copy_of_a_changed_simulator_plays_as_the_instance_does(make, package, id, change):
    pytest.importorskip(package)
    env = gymnasium.make(id)
    change(env.unwrapped)
    own = play(make(env), 30)
    assert own == play(make(env), 30) != play(make(gymnasium.make(id)), 30)


def test_a_factory_may_wrap_one_instance_again_and_again(make):
    class Closing(Counter):
        def close(self):
            self.steps = None

    env = Closing(9)
    worlds = make(lambda: TimeLimit(env, 9), n_envs=2)
    play(worlds, 2)
    assert worlds.observation[0]["observation"][:, 0].tolist() == [2, 2]
    worlds.close()
    assert env.steps == 2


@pytest.mark.parametrize("opened_with", [0, 1])
@pytest.mark.parametrize(
    "way",
    [
        lambda: {"env": lambda: Days(1)},
        lambda: {"env": Days(1)},
        lambda: {"env": Days(1), "workers": 1},
        lambda: {"env": lambda: gymnasium.vector.SyncVectorEnv([lambda: Days(1)], autoreset_mode="SameStep")},
    ],
)
def test_every_evaluation_begins_with_the_environments_first_episode(make, way, opened_with):
    worlds = make(seed=opened_with, reset=False, evaluation=True, **way())
    for _ in range(3):
        worlds.reseed(0)
        worlds.reset()
        days = []
        for _ in range(3):
            days += levels(worlds)
            act(worlds, 0)
        assert days == [0, 1, 2]


def test_the_first_evaluation_is_played_in_the_users_own_instance(make):
    env = Counter(9)
    play(make(env, evaluation=True), 4)
    assert env.steps == 4


@pytest.mark.parametrize("env", [Dice, lambda: gymnasium.make_vec("CartPole-v1", 2)])
def test_the_numbers_of_its_copies_do_not_change_an_evaluation(make, env):
    assert play(make(env, evaluation=True, first_index=8), 30) == play(make(env, evaluation=True), 30)
