import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.toy_envs import act, play

from rollick.errors import EnvError


class Changing(gymnasium.Env):
    observation_space = spaces.Box(0, 9, (1,), np.uint8)

    def __init__(self, change=None, at=2, shows=None):
        self.action_space, self.change, self.at, self.shows = spaces.Discrete(5), change, at, shows
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        return np.uint8([0]), {}

    def step(self, action):
        self.steps += 1
        if self.steps == self.at and self.change:
            self.change(self)
        shown = self.shows if self.steps == self.at and self.shows is not None else np.uint8([0])
        return shown, 0.0, self.steps % 50 == 0, False, {}


@pytest.mark.parametrize("at", [2, 310])
@pytest.mark.parametrize(
    "change",
    [lambda env: setattr(env, "action_space", spaces.Discrete(3)), lambda env: setattr(env.action_space, "n", 3)],
)
def test_an_action_space_that_changes_is_refused(make, change, at):
    with pytest.raises(EnvError, match=r"action space has changed from Discrete\(5\) to Discrete\(3\)"):
        play(make(lambda: Changing(change, at)), 400)


def test_an_equal_action_space_may_take_the_place_of_the_first(make):
    worlds = make(lambda: Changing(lambda env: setattr(env, "action_space", spaces.Discrete(5))))
    assert len(play(worlds, 5)) == 5


def test_a_number_that_a_byte_cannot_hold_is_refused_however_late_it_comes(make):
    worlds = make(lambda: Changing(at=310, shows=np.array([256])))
    for _ in range(309):
        act(worlds, 0)
    with pytest.raises(EnvError, match="which uint8 cannot hold"):
        act(worlds, 0)


def test_a_mission_that_varies_although_its_space_holds_one_sentence_is_refused(make):
    fetch = pytest.importorskip("minigrid.envs").FetchEnv

    def misdeclared():
        env = fetch(size=5, numObjs=2)
        env.observation_space["mission"] = type(env.observation_space["mission"])(lambda: "fetch")
        return env

    with pytest.raises(EnvError, match=r'observation\["mission"\] varies'):
        play(make(misdeclared), 400)
    assert "observation.mission" not in make(misdeclared, ignore_mission=True).observation[0]


def test_an_action_space_that_changes_in_a_vector_s_copy_is_refused(make):
    def single():
        return Changing(lambda env: setattr(env, "action_space", spaces.Discrete(3)))

    with pytest.raises(EnvError, match="action space has changed"):
        play(make(lambda: gymnasium.vector.SyncVectorEnv([single] * 2)), 3)


class Clock(Changing):
    observation_space = spaces.Box(0, np.inf, (2,))

    def __init__(self, pace):
        super().__init__()
        self.pace = pace

    def reset(self, *, seed=None, options=None):
        return np.array([5e9, 1.7e9 + self.steps * self.pace]), {}

    def step(self, action):
        self.steps += 1
        return self.reset()[0], 0.0, False, False, {}


def test_doubles_in_a_float32_space_are_refused_only_if_rounding_erases_their_differences(make):
    assert len(play(make(lambda: Clock(pace=3600)), 120)) == 120
    with pytest.raises(EnvError, match=r"near 1.7e\+09 that differ by 99.*steps of 128.*float64"):
        play(make(lambda: Clock(pace=1)), 120)
