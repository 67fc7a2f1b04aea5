import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.bandits import Signal, trained
from support.critics import linear_learner, metrics_of, put
from support.models import MIXED, TORQUE, make_batch, make_seat, stirred

import rollick
from rollick import SAC, UsageError
from rollick.policies import DRIFT
from rollick.spaces import MASK

ROW = {"observation": [0], "next_observation": [1], "reward": 1, "discount": 0.9}
QUICK = {"net_arch": [16], "batch_size": 32, "learning_rate": 1e-2, "buffer_size": 2000}
QUICK |= {"preset": False, "adapt": False}
TWO_TO_ONE = math.log(3) - 2 / 3 * math.log(2)  # the entropy of (2/3, 1/3)


def continuous_learner(**settings):
    """It draws tanh(0.2 + 0.3 s + 0.6 x 0.5). Its critics are 2a + 1 and 2 - a, and their targets 1 less."""
    learner = linear_learner(SAC, TORQUE, **settings)
    learner.noise.normal = lambda shape: torch.full(shape, 0.5)
    policy = learner.policy
    put(policy.head.output.weight, [[0.3]])
    put(policy.head.output.bias, [0.2])
    put(policy.spread.bias, [math.log(0.6)])
    for critics, shift in ((policy.critics, 0), (learner.target_critics.module, -1)):
        for head, slope, bias in zip(critics.heads, (2, -1), (1, 2), strict=True):
            put(head.weight, [[0, slope]])
            put(head.bias, [bias + shift])
    return learner


def surprise(before_tanh):
    return 0.5**2 / 2 + math.log(0.6 * math.sqrt(2 * math.pi)) + math.log(1 - math.tanh(before_tanh) ** 2)


def test_continuous_losses_equal_a_hand_calculation():
    learner = continuous_learner(ent_coef=0.5, learning_rate=0)
    metrics = metrics_of(learner, [learner.step], action=[0.25], **ROW)
    target = 1 + 0.9 * (1 - math.tanh(0.8) + 0.5 * surprise(0.8))
    assert metrics["critic_loss"] == pytest.approx(((1.5 - target) ** 2 + (1.75 - target) ** 2) / 2, rel=1e-4)
    assert metrics["actor_loss"] == pytest.approx(-(2 - math.tanh(0.5) + 0.5 * surprise(0.5)), rel=1e-5)
    assert metrics["entropy"] == pytest.approx(surprise(0.5), rel=1e-5)
    assert metrics["mean_q"] == 1.625


def test_centred_entropy_adds_to_a_value_only_what_is_above_its_target():
    learner = continuous_learner(ent_coef_init=0.5, target_entropy=0.6, center_entropy=True, learning_rate=0)
    metrics = metrics_of(learner, [learner.step], action=[0.25], **ROW)
    target = 1 + 0.9 * (1 - math.tanh(0.8) + 0.5 * (surprise(0.8) - 0.6))
    assert metrics["critic_loss"] == pytest.approx(((1.5 - target) ** 2 + (1.75 - target) ** 2) / 2, rel=1e-4)


@pytest.mark.parametrize(("target", "direction"), [("auto", -1), (0.6, 1)])
def test_temperature_moves_entropy_towards_its_target(target, direction):
    learner = continuous_learner(ent_coef_init=0.5, target_entropy=target, learning_rate=0.1)
    assert metrics_of(learner, [learner.step], action=[0.25], **ROW)["ent_coef"] == pytest.approx(0.5)
    # The entropy is 0.29, and Adam's first step is as long as the learning rate.
    assert learner.log_temperature.item() == pytest.approx(math.log(0.5) + 0.1 * direction, rel=1e-5)


def test_a_policy_delay_steps_the_actor_on_every_nth_batch():
    settings = QUICK | {"learning_starts": 0, "policy_delay": 4}
    with rollick.Trainer("Pendulum-v1", "sac", **settings) as trainer:
        trainer.train(steps=40)
        state = trainer.roster.learning[0].learner.state_dict()
    assert (state["optimizer_critics"]["steps"], state["optimizer_actor"]["steps"]) == (40, 10)


def test_actors_loss_leaves_the_critics_alone():
    learner = continuous_learner(learning_rate=0.1, critic_learning_rate=0, ent_coef=0)
    metrics_of(learner, [learner.step], action=[0.25], **ROW)
    assert [head.bias.item() for head in learner.policy.critics.heads] == [1, 2]
    # The lower critic is 2 - a, so the action falls.
    assert learner.policy.head.output.bias.item() == pytest.approx(0.1)


def test_masked_discrete_losses_equal_a_hand_calculation():
    learner = linear_learner(SAC, spaces.Discrete(3), masked=True, ent_coef=0.5, learning_rate=0)
    put(learner.policy.head.output.bias, np.log([0.5, 0.25, 0.25]).tolist())
    for head, values in zip(learner.policy.critics.heads, ([3, 90, 0], [6, 99, -3]), strict=True):
        put(head.output.bias, values)
    learner.target_critics.follow()
    masks = {MASK: [1, 1, 0], f"next_{MASK}": [1, 0, 1]}
    metrics = metrics_of(learner, [learner.step], action=[0], **masks, **ROW)
    target = 1 + 0.9 * (2 / 3 * 3 + 1 / 3 * -3 + 0.5 * TWO_TO_ONE)
    assert metrics["critic_loss"] == pytest.approx(((3 - target) ** 2 + (6 - target) ** 2) / 2, rel=1e-5)
    assert metrics["actor_loss"] == pytest.approx(-(2 / 3 * 3 + 1 / 3 * 90 + 0.5 * TWO_TO_ONE), rel=1e-5)


def test_lowest_value_of_several_choices_is_that_of_their_sum():
    policy = linear_learner(SAC, spaces.MultiDiscrete([2, 3])).policy
    put(policy.head.output.bias, [0, 1, 0, 0, 1])
    for head, values in zip(policy.critics.heads, ([0, 10, 0, 0, -8], [0, -10, 0, 0, 13]), strict=True):
        put(head.output.bias, values)
    assert policy.act(np.float32([0])).tolist() == [1, 2]
    assert policy.value(np.float32([0])) == 2


def test_target_entropy_follows_the_mask():
    masks = torch.tensor([[1, 1, 1, 1], [1, 0, 1, 0], [0, 0, 1, 0]], dtype=torch.uint8)
    learner = linear_learner(SAC, spaces.Discrete(4), masked=True)
    np.testing.assert_allclose(learner.target_entropy(masks), np.log([4, 2, 1]) / 2, atol=1e-6)
    learner = linear_learner(SAC, spaces.Discrete(4), masked=True, target_entropy=1)
    np.testing.assert_allclose(learner.target_entropy(masks), [1, math.log(2), 0], atol=1e-6)
    assert linear_learner(SAC, MIXED).target_entropy(None) == pytest.approx(math.log(3 * 2 * 4) / 2 - 3)


def test_one_legal_action_among_thousands_with_large_logits_keeps_everything_finite():
    learner = linear_learner(SAC, spaces.Discrete(3000), masked=True)
    put(learner.policy.head.output.bias, np.linspace(-1e4, 1e4, 3000).tolist())
    mask = np.arange(3000) == 7
    metrics = metrics_of(learner, [learner.step], action=[7], **{MASK: mask, f"next_{MASK}": mask}, **ROW)
    assert metrics["entropy"] == 0 and np.isfinite(list(metrics.values())).all()
    np.testing.assert_array_equal(learner.policy.probabilities(np.float32([0]), mask), mask)


def test_discrete_policy_becomes_the_softmax_of_the_legal_rewards():
    settings = QUICK | {"ent_coef": 0.5, "learning_rate": "linear(1e-2, 0)"}
    policy = trained(lambda: Signal(masked=True), "sac", 700, **settings)
    best = 1 / (1 + math.exp(-1 / 0.5))
    for signal in range(3):
        probabilities = policy.probabilities(Signal(masked=True).observe(signal))
        np.testing.assert_allclose(np.roll(probabilities, -signal), [best, 1 - best, 0], atol=0.02)


def test_learned_temperature_settles_at_the_target_entropy():
    with rollick.Trainer(Signal, "sac", report_every=200, **QUICK) as trainer:
        report = trainer.train(1000)
    assert report.metrics["entropy"] == pytest.approx(math.log(3) / 2, abs=0.05)


def test_distribution_is_a_density_over_the_environments_actions():
    policy = stirred(SAC(net_arch=[4]).make_policy(make_seat(action=TORQUE), 0), 0.1)
    shares = np.tanh(np.linspace(-7, 7, 8001, dtype=np.float32))  # closer together where squashing piles the mass up
    torques = 2 * shares
    choices = policy.distribution(np.ones((8001, 4), np.float32))
    density = np.exp(choices.log_prob(torques[:, None]))
    assert np.trapezoid(density, shares) == pytest.approx(1, abs=0.01)
    assert choices.sample().mean() == pytest.approx(np.trapezoid(density * torques, shares), abs=0.1)
    np.testing.assert_allclose(choices.mode()[0], policy.act(np.ones(4, np.float32)), atol=1e-5)


def test_correlated_noise_resembles_that_of_the_step_before():
    policy = SAC(net_arch=[4], noise_correlation=0.9).make_policy(make_seat(action=TORQUE), 0)
    batch = make_batch(policy, 2000)
    decision = policy.decide(batch, explore=True)
    assert np.corrcoef(batch[DRIFT][:, 0], decision.drift[:, 0])[0, 1] == pytest.approx(0.9, abs=0.02)
    gaussian = policy.action_distribution(batch).continuous
    torch.testing.assert_close(decision.action, (gaussian.mean + gaussian.log_std.exp() * decision.drift).tanh())


@pytest.mark.parametrize(
    ("action", "settings", "message"),
    [
        (TORQUE, {"target_entropy": 1}, "between -inf and 0.693"),
        (spaces.Discrete(3), {"target_entropy": -1}, "between 0 and 1.1"),
        (TORQUE, {"target_entropy": -2, "ent_coef": 0.1}, "Use ent_coef=auto"),
        (TORQUE, {"ent_coef": -1}, "ent_coef"),
        (TORQUE, {"ent_coef": "auto_0.1"}, "ent_coef=auto ent_coef_init=0.1"),
        (spaces.Discrete(3), {"noise_correlation": 0.5}, "needs continuous actions"),
    ],
)
def test_settings_that_cannot_work_are_refused(action, settings, message):
    with pytest.raises(UsageError, match=message):
        SAC(**settings).make_policy(make_seat(action=action), 0)
