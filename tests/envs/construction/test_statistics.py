import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import ClipReward, NormalizeObservation, NormalizeReward, TransformObservation, vector
from support.toy_envs import Counter, act

from rollick.errors import UsageError


def second_step(worlds):
    for _ in range(2):
        act(worlds, 2)
    return [worlds.observation[0]["observation"][0, 0], worlds.reward[0, 0]]


@pytest.mark.parametrize(
    "settings",
    [
        {"env": Counter, "wrappers": [NormalizeObservation, NormalizeReward]},
        {"env": lambda: NormalizeReward(NormalizeObservation(Counter())), "workers": 1},
        {"env": lambda: vector.NormalizeObservation(gymnasium.vector.SyncVectorEnv([Counter]))},
    ],
)
def test_gymnasiums_normalisers_leave_the_statistics_to_the_policy(make, settings):
    said = []
    assert second_step(make(announce=said.append, **settings)) == pytest.approx([2, 2])
    assert "NormalizeObservation" in said[0]


def test_statistics_that_come_with_an_instance_stay_as_they_are(make):
    env = NormalizeObservation(Counter())
    env.obs_rms.mean[:], env.obs_rms.var[:], env.obs_rms.count = 10, 4, 100
    for _ in range(2):
        assert second_step(make(TransformObservation(env, np.negative, None)))[0] == pytest.approx(4)


def test_statistics_may_be_left_running(make):
    assert second_step(make(Counter, wrappers=NormalizeReward, running_statistics=True))[1] != pytest.approx(2)


@pytest.mark.parametrize(
    "env",
    [
        lambda: TransformObservation(NormalizeObservation(Counter()), lambda seen: seen.clip(-1, 1), None),
        lambda: ClipReward(NormalizeReward(Counter()), -1, 1),
    ],
)
def test_a_wrapper_that_needs_normalised_values_is_refused(make, env):
    with pytest.raises(UsageError, match="Remove both"):
        make(env)


class Centred(gymnasium.ObservationWrapper):
    mean = 0

    def observation(self, observation):
        self.mean = 0.9 * self.mean + 0.1 * observation
        return observation - self.mean


class Smoothed(Centred):
    def reset(self, **options):
        self.mean = 0
        return super().reset(**options)


class Clocked(gymnasium.ObservationWrapper):
    clock = 0

    def observation(self, observation):
        self.clock += 1
        return observation + self.clock


def test_a_users_wrapper_is_refused_only_if_it_learns_from_earlier_episodes(make):
    with pytest.raises(UsageError, match=r"Centred .* running statistics"):
        make(Counter, wrappers=[Smoothed, Centred])
    assert second_step(make(Counter, wrappers=Smoothed))[0] == pytest.approx(2 - 0.29)
    assert second_step(make(Counter, wrappers=Clocked))[0] == 5
