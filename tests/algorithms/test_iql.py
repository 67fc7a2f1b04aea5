import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.random_spaces import random_space
from support.recordings import Sampled

import rollick
from rollick.algorithms.iql import expectile_loss
from rollick.errors import UsageError

SMALL = {"net_arch": [16], "batch_size": 64, "learning_rate": "linear(0.01, 0)", "engine": "tape", "holdout": 0}
RAW = {"normalize_rewards": False, "normalize_advantage": False}


def trained(dataset, steps, **settings):
    with rollick.Trainer(None, "iql", dataset=dataset, preset=False, **SMALL | settings) as trainer:
        trainer.train(steps)
        return trainer.policy


def bandit(actions, rewards, **more):
    return {
        "obs": np.ones((len(actions), 1)),
        "action": actions,
        "reward": rewards,
        "terminated": [1] * len(actions),
        **more,
    }


def test_the_expectile_loss_weighs_the_two_signs():
    np.testing.assert_allclose(expectile_loss(torch.tensor([2.0, -2.0]), 0.9), [3.6, 0.4], rtol=1e-6)


def test_iql_reaches_its_fixed_point():
    # The 0.8 expectile of 0 and 1 is 0.8, and the odds of the two actions are exp(beta * (1 - 0)).
    actions = np.arange(64) % 2
    policy = trained(bandit(actions, actions), 60_000, expectile=0.8, beta=1, **RAW)
    assert policy.value([1.0]) == pytest.approx(0.8, abs=0.02)
    assert policy.probabilities([1.0])[1] == pytest.approx(1 / (1 + np.exp(-1)), abs=0.02)


@pytest.mark.parametrize(("terminated", "value"), [(False, 2), (True, 1)])
def test_only_a_truncated_episode_is_bootstrapped(terminated, value):
    episodes = [{"observations": np.ones((2, 1)), "actions": [0], "rewards": [1], "terminated": terminated}] * 64
    assert trained(episodes, 60_000, gamma=0.5, **RAW).value([1.0]) == pytest.approx(value, abs=0.03)


@pytest.mark.parametrize("size", [1e-3, 1e3])
def test_it_joins_two_halves_that_no_episode_joins(size):
    start, middle, end = np.eye(3)
    safe = {"observations": [start, end], "actions": [0], "rewards": [0.5 * size]}
    lost = {"observations": [start, middle, end], "actions": [1, 0], "rewards": [0, 0]}
    won = {"observations": [middle, end], "actions": [1], "rewards": [size]}
    episodes = [each | {"terminated": True} for each in (safe, lost, won)] * 16
    policy = trained(episodes, 60_000)
    assert (policy.act(start), policy.act(middle)) == (1, 1)


def test_it_finds_the_best_continuous_action_far_from_the_usual_one():
    actions = np.random.default_rng(0).uniform(100, 200, (256, 1))
    assert trained(bandit(actions, -np.abs(actions[:, 0] - 180)), 60_000).act([1.0]) == pytest.approx([180], abs=6)


def test_it_takes_the_best_legal_action():
    actions, masks = np.array([0, 1, 2, 0, 1] * 12), np.array([[1, 1, 1]] * 3 + [[1, 1, 0]] * 2)
    policy = trained(bandit(actions, actions, mask=np.tile(masks, (12, 1))), 30_000)
    assert (policy.act([1.0], [1, 1, 1]), policy.act([1.0], [1, 1, 0])) == (2, 1)


@pytest.mark.parametrize("seed", range(2))
def test_any_spaces_go_from_a_recording_to_a_policy(tmp_path, seed):
    rng = np.random.default_rng(seed)
    observations, actions = (spaces.Tuple([random_space(rng), random_space(rng)]) for _ in range(2))
    demos = rollick.record(lambda: Sampled(observations, actions, print), episodes=4, out=tmp_path)
    assert actions.contains(trained(demos, 30).act(observations.sample()))


def test_a_memory_is_refused():
    with pytest.raises(UsageError, match="iql cannot train a memory"):
        rollick.IQL(memory="lstm")
