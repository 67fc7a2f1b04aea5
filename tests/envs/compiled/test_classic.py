import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import stats

from rollick.envs.compiled import CompiledWorlds, definition, register

NAMES = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]
register()


def motion(name, world):
    """Our variables in the order of Gymnasium's `state`."""
    if "Car-" in name or "CarC" in name:
        return np.array([world["position"], world["speed"]])
    return np.array([world["angle"], world["spin"]] if "Pendulum" in name else world["motion"])


def pumping(name, observation, env):
    """Mostly an action that feeds the swing, so that goals, walls and speed limits are all reached."""
    if "CartPole" in name or env.np_random.random() < 0.1:
        return env.action_space.sample()
    forward = observation[-1] > 0
    if isinstance(env.action_space, gymnasium.spaces.Discrete):
        return 2 * int(forward)
    return env.action_space.high * np.float32(1.2 if forward else -1.2)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [(name, {}) for name in NAMES]
    + [
        ("CartPole-v1", {"sutton_barto_reward": True}),
        ("Pendulum-v1", {"g": 3.7}),
        ("MountainCar-v0", {"goal_velocity": 0.04}),
    ],
)
def test_every_step_equals_gymnasiums(name, arguments):
    ours, theirs = gymnasium.make(f"rollick/{name}", **arguments), gymnasium.make(name, **arguments)
    ours.action_space.seed(0)
    observation, _ = ours.reset(seed=0)
    theirs.reset(seed=0)
    terminations = 0
    for _ in range(1200):
        # Gymnasium rounds some states to float32, and the acrobot is chaotic: each step starts from the same state.
        theirs.unwrapped.state = motion(name, ours.unwrapped.world)
        action = pumping(name, observation, ours)
        observation, reward, *ending, _ = ours.step(action)
        expected, expected_reward, *expected_ending, _ = theirs.step(action)
        np.testing.assert_allclose(observation, expected, rtol=1e-6, atol=1e-7)
        assert reward == pytest.approx(expected_reward, rel=1e-6)
        assert ending == expected_ending
        terminations += ending[0]
        if any(ending):
            observation, _ = ours.reset()
            theirs.reset()
    assert terminations > 0 or name == "Pendulum-v1"


@pytest.mark.parametrize("name", NAMES)
def test_spaces_limits_and_starts_are_gymnasiums(name):
    ours, theirs = definition(f"rollick/{name}"), gymnasium.make(name)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.max_episode_steps == theirs.spec.max_episode_steps
    assert gymnasium.spec(f"rollick/{name}").reward_threshold == theirs.spec.reward_threshold
    worlds = CompiledWorlds(ours, name, 2000, seed=0)
    worlds.reset()
    theirs.reset(seed=0)
    expected = np.array([theirs.reset()[0] for _ in range(2000)])
    for column, expected_column in zip(worlds.observation[0]["observation"].T, expected.T, strict=True):
        assert stats.ks_2samp(column, expected_column, method="asymp").pvalue > 1e-4


@pytest.mark.parametrize("name", NAMES)
def test_gymnasiums_checker_accepts_it(name):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(infinity|symmetric and normalized)")  # as for Gymnasium's own
        check_env(gymnasium.make(f"rollick/{name}").unwrapped)
