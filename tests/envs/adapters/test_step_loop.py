import numpy as np
import pytest
from support.toy_envs import Counter, act, as_saved, play

from rollick.errors import EnvError
from rollick.spaces import TRUNCATED


class Late(Counter):
    """Plain for long enough to be played by the short cut. Its step 300 returns something else, or raises it."""

    def __init__(self, result=None):
        super().__init__(length=1000)
        self.result = result

    def step(self, action):
        usual = super().step(action)
        if self.steps == 300 and isinstance(self.result, Exception):
            raise self.result
        return self.result if self.steps == 300 and self.result else usual


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {}),
        ("Pendulum-v1", {}),
        ("FrozenLake-v1", {"max_episode_steps": 5}),
        (Late, {"env_kwargs": {"result": ([7, 8], np.array([0.1]), False, False, {})}}),
    ],
)
def test_the_short_cut_gives_what_each_world_gives_by_itself(make, env, settings):
    # Looking for a number in every `info` rules the short cut out.
    quick, slow = (make(env, n_envs=3, info_keys=keys, **settings) for keys in ([], ["absent"]))
    for ticks in (310, 1, 20):
        assert play(quick, ticks) == play(slow, ticks)
        np.testing.assert_equal(quick.state_dict(), slow.state_dict())
    assert [all(world.is_plain for world in worlds.worlds) for worlds in (quick, slow)] == [True, False]


def test_a_long_time_limit_is_met_exactly_whenever_the_worlds_are_saved(make):
    worlds, cut_off = make(Late, max_episode_steps=290), []
    for step in range(1, 600):
        act(worlds, 0)
        if worlds.ending[0, 0] == TRUNCATED:
            cut_off.append(step)
        if step == 333:
            worlds.state_dict()
    assert cut_off == [290, 580]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (KeyError("gear"), "raised KeyError"),
        ((np.zeros(2), 0.0, False, {}), "must return"),
        ((np.zeros(1), 0.0, False, False, {}), r"shape \(1,\)"),
        ((np.array(["a", "b"]), 0.0, False, False, {}), "could not convert"),
        ((np.zeros(2), None, False, False, {}), "one number"),
    ],
)
def test_the_short_cut_names_a_fault_and_its_step(make, result, message):
    worlds = make(lambda env_index: Late(result if env_index else None), n_envs=2)
    play(worlds, 299)
    with pytest.raises(EnvError, match=message) as caught:
        act(worlds, 0)
    assert "(copy 1)" in str(caught.value)
    assert "at step 300 of its episode 1" in str(caught.value)
    assert make(Late, n_envs=2).load_state_dict(as_saved(worlds.state_dict())) == [0, 1]
