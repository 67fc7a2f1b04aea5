import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.bandits import learner_of
from support.critics import linear_learner, metrics_of, put
from support.models import MIXED, TORQUE, make_seat

import rollick
from rollick import DDPG, TD3, UsageError
from rollick.algorithms.td3 import smoothed

ROW = {"observation": [0], "next_observation": [1], "action": [0.25], "reward": 1, "discount": 0.9}
STILL = {"net_arch": [], "learning_starts": 0, "learning_rate": 0, "batch_size": 1, "buffer_size": 1000}


def hand_made(algorithm, **settings):
    """It plays tanh(0.2 + 0.3 s), and its target tanh(0.3 s). Its critics are 2a + 1 and 1 - a; targets, 1 less."""
    learner = linear_learner(algorithm, TORQUE, **settings)
    learner.noise.normal = lambda shape: torch.full(shape, 3.0)
    put(learner.policy.head.output.weight, [[0.3]])
    learner.target_head.follow()
    put(learner.policy.head.output.bias, [0.2])
    for critics, bias in ((learner.policy.critics, 1), (learner.target_critics.module, 0)):
        for head, slope in zip(critics.heads, (2, -1), strict=False):
            put(head.weight, [[0, slope]])
            put(head.bias, [bias])
    return learner


def test_td3_losses_equal_a_hand_calculation():
    learner = hand_made(TD3, learning_rate=0)
    metrics = metrics_of(learner, [learner.critic_step, learner.actor_step], **ROW)
    target = 1 + 0.9 * -(math.tanh(0.3) + 0.5)  # noise of 0.2 x 3, clipped to 0.5
    assert metrics["critic_loss"] == pytest.approx(((1.5 - target) ** 2 + (0.75 - target) ** 2) / 2, rel=1e-5)
    assert metrics["actor_loss"] == pytest.approx(-(2 * math.tanh(0.2) + 1), rel=1e-5)


def test_ddpg_losses_equal_a_hand_calculation():
    learner = hand_made(DDPG, learning_rate=0)
    metrics = metrics_of(learner, [learner.critic_step, learner.actor_step], **ROW)
    assert metrics["critic_loss"] == pytest.approx((1.5 - (1 + 0.9 * 2 * math.tanh(0.3))) ** 2, rel=1e-3)
    assert metrics["actor_loss"] == pytest.approx(-(2 * math.tanh(0.2) + 1), rel=1e-5)


def test_actor_climbs_the_first_critic_and_then_the_targets_follow():
    learner = hand_made(TD3, learning_rate=0.1, tau=0.25)
    metrics_of(learner, [learner.actor_step], **ROW)
    assert learner.policy.head.output.bias.item() == pytest.approx(0.3)
    assert learner.target_head.module.output.bias.item() == pytest.approx(0.075)
    assert [head.bias.item() for head in learner.policy.critics.heads] == [1, 1]
    assert [head.bias.item() for head in learner.target_critics.module.heads] == [0.25, 0.25]


def test_smoothing_clips_the_noise_and_then_the_action():
    result = smoothed(torch.tensor([0, 0, 0.8, -0.9]), torch.tensor([1, -9, 2, -1]), 0.2, 0.5)
    np.testing.assert_allclose(result, [0.2, -0.5, 1, -1])


@pytest.mark.parametrize(("algo", "actor_steps"), [("td3", 10), ("ddpg", 20)])
def test_actor_waits_for_its_delay(algo, actor_steps):
    with rollick.Trainer("Pendulum-v1", algo, **STILL) as trainer:
        trainer.train(20)
        state = learner_of(trainer).state_dict()
    assert state["optimizer_critics"]["steps"] == 20 and state["optimizer_actor"]["steps"] == actor_steps


def test_gaussian_noise_has_its_deviation_in_the_environments_units():
    policy = linear_learner(TD3, TORQUE, noise_std=0.2, learning_starts=0).policy
    observations = np.zeros((4096, 1), np.float32)
    assert policy.act(observations, deterministic=False).std() == pytest.approx(0.4, rel=0.05)
    assert not policy.act(observations).any()


def test_ornstein_uhlenbeck_noise_drifts_and_starts_again_in_each_episode():
    settings = {"action_noise": "ornstein_uhlenbeck", "noise_std": 0.1, "ou_theta": 0.4, "ou_dt": 0.25}
    settings |= {"n_envs": 64, "max_episode_steps": 4, "buffer_size": 10_000, "train_freq": 64}
    with rollick.Trainer("rollick/Pendulum-v1", "ddpg", **STILL | settings) as trainer:
        for parameter in trainer.policy.parameters():
            torch.nn.init.zeros_(parameter)
        trainer.train(64 * 4 * 16)
        columns = learner_of(trainer).lanes.columns
    rows = np.flatnonzero(columns["first"])[: 64 * 16]
    for step in range(3):
        # Each step keeps 0.9 of the noise and adds a variance of 0.1^2 x 0.25.
        variance = 0.0025 * sum(0.81**earlier for earlier in range(step + 1))
        assert columns["action"][rows].var() == pytest.approx(variance, rel=0.2)
        rows = columns["next"][rows]


@pytest.mark.parametrize(
    ("action", "allowed", "message"),
    [
        (spaces.Discrete(3), None, "DDPG needs continuous actions, but action is Discrete.3.. Use dqn, sac or ppo."),
        (TORQUE, [[-1], [1]], "Use dqn, sac or ppo."),
        (MIXED, None, "gear.* Use sac or ppo."),
    ],
)
def test_discrete_actions_are_refused_with_an_algorithm_that_takes_them(action, allowed, message):
    with pytest.raises(UsageError, match=message):
        DDPG().make_policy(make_seat(action=action, allowed=allowed), 0)
