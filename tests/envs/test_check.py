import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation, TransformReward
from support.toy_envs import Counter, Days, Dice

from rollick.envs import EnvSettings
from rollick.envs.check import check_worlds


class Stuck(Counter):
    def action_masks(self):
        return np.full(3, self.steps != 2)


def seeing(change):
    return lambda: TransformObservation(Counter(), change, spaces.Box(0, 2, (2,)))


def complaints(env):
    return [finding for finding in check_worlds(EnvSettings(env=env), ticks=100) if finding.level != "ok"]


@pytest.mark.parametrize("env", ["CartPole-v1", "rollick/CartPole-v1", lambda: Dice("python")])
def test_a_sound_environment_draws_no_complaint(env):
    assert complaints(env) == []


@pytest.mark.parametrize(
    ("env", "level", "message"),
    [
        (seeing(lambda seen: seen), "warning", "observation[0] is 3 at step 3, outside its space"),
        (seeing(lambda seen: seen * [1, np.nan]), "error", "observation[1] is nan at step 0"),
        (lambda: TransformReward(Counter(), lambda _: np.inf), "error", "The reward is inf at step 1"),
        (lambda: TransformReward(Counter(), lambda _: 1 // 0), "error", "raised ZeroDivisionError"),
        (Stuck, "error", "no legal action at step 2"),
        (lambda: Dice("system"), "warning", "give different episodes"),
        (Days, "warning", "cannot be restored exactly"),
        (lambda: Counter(length=10**9), "warning", "No episode ended in 100 steps"),
    ],
)
def test_a_fault_is_named(env, level, message):
    first = complaints(env)[0]
    assert first.level == level
    assert message in first.message
