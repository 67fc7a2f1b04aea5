import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.random_spaces import random_space
from support.recordings import Sampled, signs
from support.toys import Cue, Thermostat

import rollick
from rollick.algorithms.marwil import imitation_weights
from rollick.experience import MEMORY, RETURN
from rollick.tools.recording.record import record

SMALL = {"net_arch": [16], "batch_size": 64, "learning_rate": "linear(0.02, 0)", "engine": "tape", "holdout": 0}


def trained(algo, dataset, steps, env=None, **settings):
    with rollick.Trainer(env, algo, dataset=dataset, preset=False, **SMALL | settings) as trainer:
        trainer.train(steps)
        return trainer


def bandit(rewards):
    """Each action is taken equally often in one state, and ends the episode."""
    actions = np.arange(64) % len(rewards)
    return {"obs": np.ones((64, 1)), "action": actions, "reward": np.array(rewards)[actions], "terminated": [1] * 64}


def test_weights_are_exponential_up_to_the_cap():
    weights = imitation_weights(torch.tensor([-2.0, 0, 2, 1e30]), torch.tensor(2.0), torch.tensor(0.5), 20)
    np.testing.assert_allclose(weights, [math.exp(-0.5), 1, math.exp(0.5), 20], rtol=1e-6)


@pytest.mark.parametrize("size", [1e-3, 1e3])
def test_marwil_reaches_its_fixed_point_at_any_size_of_reward(size):
    # Advantages are plus and minus their own scale, so the odds become exp(1) to exp(-1).
    trainer = trained("marwil", bandit([0, size]), 30_000)
    assert trainer.policy.probabilities([1.0])[1] == pytest.approx(1 / (1 + math.exp(-2)), abs=0.01)


def test_the_scale_of_advantages_follows_the_critic():
    trainer = trained("marwil", bandit([9, 11]), 60_000, normalize_rewards=False, advantage_rate=0.05)
    assert trainer.session.latest.metrics["advantage_scale"] == pytest.approx(1, abs=0.02)  # it was about 10 at first


def test_cloning_ignores_rewards():
    assert trained("bc", bandit([0, 5]), 5000).policy.probabilities([1.0])[1] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(("terminated", "value"), [(False, 10), (True, 2.62882)])
def test_only_a_truncated_episode_is_bootstrapped(terminated, value):
    episode = {"observations": np.ones((6, 1)), "actions": [0] * 5, "rewards": [1] * 5, "truncated": True}
    episodes = [episode | {"terminated": terminated}] * 12
    trainer = trained("marwil", episodes, 30_000, gamma=0.9, normalize_rewards=False)
    assert trainer.policy.value([1.0]) == pytest.approx(value, abs=0.05)  # the mean of 1, 1.9, 2.71, 3.439, 4.0951


def test_returns_are_in_the_units_of_ppo():
    episode = {"observations": np.ones((3, 1)), "actions": [0, 1], "rewards": [4, 8], "terminated": True}
    window = trained("marwil", [episode], 1, gamma=0.5).roster.learning[0].learner.lanes
    np.testing.assert_allclose(window.columns[RETURN][:2], np.array([8, 8]) / np.std([4, 10]))


def test_a_clone_learns_from_observations_near_1000_in_physical_units():
    observations = np.random.default_rng(0).uniform(220, 380, (256, 1))
    trainer = trained("bc", {"obs": observations, "action": observations}, 40_000, Thermostat)
    assert rollick.evaluate(trainer.policy, Thermostat, 20).mean_return > -2
    alone = trained("bc", {"obs": observations + 700, "action": observations}, 40_000)
    assert alone.policy.act([1000.0]) == pytest.approx([300], abs=2)


def test_a_masked_action_takes_no_blame():
    # Action 0 is taken whenever it is legal, though that is in only a quarter of the rows.
    masks = np.array([[1, 1], [0, 1], [0, 1], [0, 1]] * 16)
    policy = trained("bc", {"obs": np.ones((64, 1)), "action": 1 - masks[:, 0], "mask": masks}, 5000).policy
    assert policy.probabilities([1.0], [1, 1])[0] > 0.95


@pytest.mark.parametrize("algo", ["bc", "marwil"])
def test_a_memory_recalls_the_cue(algo):
    cues = np.arange(30) % 3
    observations = np.zeros((30, 4, 4))
    observations[np.arange(30), 0, cues] = observations[:, 2, 3] = 1
    episodes = [
        {"observations": seen, "actions": [0, 0, cue], "rewards": [0, 0, 1], "terminated": True}
        for seen, cue in zip(observations, cues, strict=True)
    ]
    settings = {"memory": "gru", "memory_size": 8, "sequence_length": 4, "env_kwargs": {"delay": 2}}
    assert trained(algo, episodes, 15_000, Cue, **settings).evaluate(20).mean_return == 1


def test_sequences_start_from_the_memory_that_acting_would_have():
    episodes = signs(3, 9)
    trainer = trained("bc", episodes, 1, memory="lstm", memory_size=4, sequence_length=4, learning_rate=0)
    policy, stored = trainer.policy, trainer.roster.learning[0].learner.lanes.columns[MEMORY]
    memory = torch.zeros(1, policy.memory_size)
    for observation in episodes[0]["observations"][:8]:
        memory = policy.decide({"observation": torch.tensor(observation[None]), MEMORY: memory}, False).memory
    np.testing.assert_allclose(stored[8], memory.detach()[0], atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_any_spaces_go_from_a_recording_to_a_policy(tmp_path, seed):
    rng = np.random.default_rng(seed)
    observations, actions = (spaces.Tuple([random_space(rng), random_space(rng)]) for _ in range(2))
    demos = record(lambda: Sampled(observations, actions, print), episodes=4, out=tmp_path)
    assert actions.contains(trained("marwil", demos, 30, holdout=0.25).policy.act(observations.sample()))
