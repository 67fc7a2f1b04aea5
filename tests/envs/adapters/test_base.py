import random

import gymnasium
import numpy as np
import pytest
from support.toy_envs import Counter, Days, Dice, Fragile, act, as_saved, play

from rollick.envs.adapters import base
from rollick.errors import EnvError, StorageError


@pytest.mark.parametrize("ticks", [0, 7, 270])
@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {"frame_stack": 2}),
        ("Pendulum-v1", {}),
        ("Blackjack-v1", {}),
        (Dice, {"info_keys": ["die"]}),
        (Dice, {"env_kwargs": {"source": "numpy"}}),
        (Dice, {"env_kwargs": {"source": "python"}}),
    ],
)
def test_restored_worlds_go_on_as_if_they_had_never_stopped(make, env, settings, ticks):
    worlds = make(env, n_envs=2, **settings)
    worlds.reset()
    play(worlds, ticks)
    restored = make(env, seed=99, reset=False, n_envs=2, **settings)
    assert restored.load_state_dict(as_saved(worlds.state_dict())) == []
    again = make(env, seed=98, n_envs=2, **settings)
    play(again, 5)
    assert again.load_state_dict(as_saved(restored.state_dict())) == []
    assert play(worlds, 40, seed=1) == play(restored, 40, seed=1) == play(again, 40, seed=1)
    assert worlds.take_numbers() == restored.take_numbers()


@pytest.mark.parametrize("source", ["numpy", "python"])
def test_global_generators_are_neither_read_nor_disturbed(make, source):
    traces = []
    for outer in (1, 2):
        np.random.seed(outer)
        random.seed(outer)
        traces.append(play(make(Dice, env_kwargs={"source": source}, n_envs=2), 300))
        assert np.random.random() == np.random.RandomState(outer).random()
        assert random.random() == random.Random(outer).random()
    assert traces[0] == traces[1]


def test_controls_in_force_and_controls_to_come_are_both_restored(make):
    worlds = make(Counter)
    worlds.control("double", 2)
    play(worlds, 4)
    worlds.control("level", 7)
    restored = make(Counter, reset=False)
    assert restored.load_state_dict(as_saved(worlds.state_dict())) == []
    assert restored.observation[0]["observation"].tolist() == [[1, 4]]
    play(restored, 2)
    assert restored.observation[0]["observation"].tolist() == [[0, 7]]


class Coin(gymnasium.Env):
    """Ignores its seed, and shows the same on every hundredth step whatever came before."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return self.steps % 100 and random.SystemRandom().randrange(2), 0, False, False, {}


@pytest.mark.parametrize("env", [Coin, lambda: Dice("system"), lambda: Days(length=7)])
def test_a_world_that_cannot_be_restored_is_reported(make, env):
    worlds = make(env, n_envs=2)
    for _ in range(100):
        act(worlds, 1)
    restored = make(env, reset=False, n_envs=2)
    assert restored.load_state_dict(as_saved(worlds.state_dict())) == [0, 1]
    assert restored.acting.all()
    assert not restored.ending.any()


def test_an_endless_episode_is_given_up_instead_of_filling_the_memory(make, monkeypatch):
    monkeypatch.setattr(base, "LONGEST_REPLAY", 10)
    worlds = make(Counter, env_kwargs={"length": 20})
    play(worlds, 15)
    assert make(Counter, env_kwargs={"length": 20}).load_state_dict(worlds.state_dict()) == [0]
    play(worlds, 8)
    restored = make(Counter, env_kwargs={"length": 20})
    assert restored.load_state_dict(worlds.state_dict()) == []
    assert restored.observation[0]["observation"][0, 0] == 3


def test_a_tick_that_failed_half_way_is_not_passed_off_as_a_point_to_return_to(make):
    settings = {"env_kwargs": {"how": "raise"}, "n_envs": 4}
    worlds = make(Fragile, **settings)
    with pytest.raises(EnvError):
        play(worlds, 2)
    assert make(Fragile, **settings).load_state_dict(as_saved(worlds.state_dict())) == [0, 1, 2, 3]


def test_a_state_of_other_worlds_is_refused(make):
    with pytest.raises(StorageError, match="same n_envs"):
        make(Counter, n_envs=2).load_state_dict(make(Counter).state_dict())


def test_an_evaluation_episode_does_not_depend_on_the_one_before(make):
    hands = []
    for action in (0, 1):
        worlds, dealt = make("Blackjack-v1", evaluation=True), []
        while len(dealt) < 10:
            act(worlds, action)
            if worlds.over[0]:
                dealt.append([column[0] for column in worlds.observation[0].values()])
        hands.append(dealt)
    assert hands[0] == hands[1]
