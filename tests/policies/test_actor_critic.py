import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.models import MIXED, TORQUE, VECTOR, make_batch, make_policy, make_seat, pixels, samples, stirred
from torch import nn
from torch.testing import assert_close

from rollick.errors import UsageError
from rollick.policies import DRIFT, SEAT

PRIVILEGED = spaces.Dict(seen=VECTOR, secret=spaces.Box(-1, 1, (2,)))


def count(parameters):
    return sum(parameter.numel() for parameter in parameters)


def reached(policy, output):
    gradients = torch.autograd.grad(output.sum(), list(policy.parameters()), allow_unused=True, retain_graph=True)
    return {each for each, gradient in zip(policy.parameters(), gradients, strict=True) if gradient is not None}


def test_the_default_is_two_orthogonal_tanh_networks_of_64_and_64():
    policy = make_policy()
    assert policy.describe() == ["actor 4-64-64-2 tanh", "critic 4-64-64-1 tanh"]
    assert count(policy.parameters()) == 9_155  # as Stable-Baselines3's MlpPolicy on CartPole
    layers = [module for module in policy.modules() if isinstance(module, nn.Linear)]
    for layer, gain in zip(layers, [2**0.5, 2**0.5, 0.01, 2**0.5, 2**0.5, 1.0], strict=True):
        assert_close(torch.linalg.svdvals(layer.weight), torch.full((min(layer.weight.shape),), gain))
        assert not layer.bias.any()


def test_the_default_policy_computes_what_its_weights_say():
    policy = stirred(make_policy())
    history = np.random.default_rng(0).normal(3, 2, (100, 4))
    policy.inputs.update({"observation": history})
    weights, observation = policy.state_dict(), np.float32([1, 2, 3, 500])

    def forward(trunk, head):
        features = ((observation - history.mean(0)) / history.std(0)).clip(-10, 10)
        for index in (0, 2):
            features = np.tanh(
                weights[f"{trunk}.layers.{index}.weight"] @ features + weights[f"{trunk}.layers.{index}.bias"]
            )
        return weights[f"{head}.weight"] @ features + weights[f"{head}.bias"]

    logits = forward("actor", "head.output")
    np.testing.assert_allclose(policy.probabilities(observation), np.exp(logits) / np.exp(logits).sum(), atol=1e-5)
    np.testing.assert_allclose(policy.value(observation), forward("critic", "critic_head")[0], atol=1e-4)
    assert policy.act(observation) == logits.argmax()


def test_atari_gets_one_shared_nature_cnn_with_channels_last():
    policy = make_policy(pixels(4, 84, 84), spaces.Discrete(6), init="torch")
    assert count(policy.parameters()) == 1_687_719  # as Stable-Baselines3's CnnPolicy on Pong
    assert policy.describe()[:2] == ["actor CNN 32-64-64, 512-6", "critic shared, 512-1"]
    outputs = []
    for module in policy.modules():
        if isinstance(module, nn.Conv2d):
            module.register_forward_hook(lambda module, given, output: outputs.append(output))
    policy.evaluate(make_batch(policy, 2))
    assert [output.is_contiguous(memory_format=torch.channels_last) for output in outputs] == [True] * 3


def test_xavier_weights_fill_their_range():
    weight = make_policy(init="xavier").actor.layers[2].weight
    assert weight.abs().max().item() == pytest.approx((6 / 128) ** 0.5, rel=0.01)


@pytest.mark.parametrize(
    ("settings", "actor", "critic"),
    [
        ({"net_arch": []}, "4-2", "4-1"),
        ({"net_arch": [8], "critic_arch": [16, 4], "activation": "relu"}, "4-8-2 relu", "4-16-4-1 relu"),
        ({"share": "trunk"}, "4-64-64-2 tanh", "shared, 64-1"),
        ({"memory": "lstm", "memory_size": 8, "net_arch": [4]}, "LSTM 4-8, 8-4-2 tanh", "LSTM 4-8, 8-4-1 tanh"),
    ],
)
def test_settings_choose_the_layers(settings, actor, critic):
    assert make_policy(**settings).describe() == [f"actor {actor}", f"critic {critic}"]


@pytest.mark.parametrize("share", ["none", "encoder", "trunk"])
@pytest.mark.parametrize("observation", [VECTOR, pixels(9, 9, 3)])
def test_parameter_groups_are_those_that_the_gradients_reach(observation, share):
    policy = make_policy(observation, MIXED, share=share, net_arch=[8])
    batch = make_batch(policy, 3)
    distribution, value = policy.evaluate(batch)
    actor, critic = reached(policy, distribution.log_prob(distribution.mode().detach())), reached(policy, value)
    assert set(policy.actor_parameters()) == actor
    assert set(policy.critic_parameters()) == critic - actor
    assert actor | critic == set(policy.parameters())
    assert policy.shares_parameters == bool(actor & critic)
    assert_close(policy.values(batch), value)


@pytest.mark.parametrize(
    ("action", "settings"),
    [
        (spaces.Discrete(5), {}),
        (TORQUE, {}),
        (TORQUE, {"distribution": {"name": "gaussian", "state_dependent": True}}),
        (MIXED, {"distribution": "squashed", "log_std_init": 2}),
        (MIXED, {"distribution": "beta"}),
        (MIXED, {"noise_correlation": 0.9}),
        (MIXED, {"distribution": "support.models:Laplace"}),
    ],
)
def test_before_any_update_every_probability_ratio_is_one(action, settings):
    policy = stirred(make_policy(action=action, **settings))
    batch = make_batch(policy, 50)
    decision = policy.decide(batch, explore=True)
    assert_close(policy.evaluate(batch)[0].log_prob(decision.action), decision.log_prob)
    assert all(action.contains(policy.seat.action.unpack(command)) for command in decision.command.detach().numpy())


def test_correlated_exploration_carries_its_noise_from_step_to_step():
    policy = make_policy(action=TORQUE, noise_correlation=0.9, log_std_init=-1)
    batch = {"observation": torch.zeros(5_000, 4), DRIFT: torch.zeros(5_000, 1)}
    first = policy.decide(batch, explore=True)
    second = policy.decide(batch | {DRIFT: first.drift}, explore=True)
    actions = torch.cat([first.action, second.action], 1).detach().T
    np.testing.assert_allclose(np.cov(actions) / np.exp(-2), [[1, 0.9], [0.9, 1]], atol=0.08)


@pytest.mark.parametrize("share", ["none", "encoder", "trunk"])
@pytest.mark.parametrize("memory", ["none", "lstm"])
def test_only_the_critic_sees_critic_keys(share, memory):
    policy = stirred(make_policy(PRIVILEGED, critic_keys=["secret"], share=share, memory=memory, memory_size=4))
    one, other = samples(PRIVILEGED, 2)
    other["seen"] = one["seen"]
    assert policy.value(one) != policy.value(other)
    for observation in (other, {"seen": one["seen"]}):
        np.testing.assert_array_equal(policy.probabilities(observation), policy.probabilities(one))
    assert policy.act({"seen": one["seen"]}) in (0, 1)
    with pytest.raises(UsageError, match=r'observation\["secret"\] is missing'):
        policy.value({"seen": one["seen"]})


def test_a_central_critic_sees_the_state_and_the_seat_and_the_actor_needs_neither():
    policy = stirred(make_policy(seat=make_seat(state=spaces.Box(-1, 1, (6,))), seats=3, central_critic=True))
    batch = make_batch(policy, 4)
    observation, state, seat = batch["observation"][0].numpy(), batch["state"][0].numpy(), int(batch[SEAT][0])
    value = policy.value(observation, state=state, seat=seat)
    assert value == pytest.approx(policy.evaluate(batch)[1][0].item(), abs=1e-5)
    assert value != policy.value(observation, state=-state, seat=seat)
    assert value != policy.value(observation, state=state, seat=(seat + 1) % 3)
    assert policy.decide({"observation": batch["observation"]}, explore=True).action.shape == (4, 1)
    with pytest.raises(UsageError, match=r"central critic.*state=env\.state\(\)"):
        policy.value(observation)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"distribution": "beta"}, "beta is for continuous actions"),
        ({"action": TORQUE, "distribution": "gausian"}, "Did you mean 'gaussian'"),
        ({"action": spaces.Box(0, np.inf, (1,)), "distribution": "beta"}, "beta distribution needs bounded actions"),
        ({"action": spaces.Box(-3e38, 3e38, (1,)), "distribution": "squashed"}, "needs bounded actions"),
        ({"action": TORQUE, "distribution": "beta", "noise_correlation": 0.5}, "noise_correlation needs"),
        ({"action": TORQUE, "distribution": {"name": "beta", "state_dependent": True}}, "Unknown distribution option"),
        ({"noise_correlation": 0.5}, "noise_correlation needs continuous actions"),
        ({"share": "trunk", "critic_arch": [8]}, "share=trunk"),
        ({"critic_keys": ["secret"]}, "critic_keys needs a Dict"),
        ({"observation": PRIVILEGED, "critic_keys": ["secrets"]}, "Did you mean 'secret'"),
        ({"observation": PRIVILEGED, "critic_keys": ["secret", "seen"]}, "Leave the actor at least one key"),
        ({"central_critic": True}, "needs the state of the world"),
        ({"activation": "rellu"}, "Did you mean 'relu'"),
        ({"encoder": "cnn"}, "needs a picture"),
        ({"freeze_encoder": True}, "need an encoder with weights"),
    ],
)
def test_what_cannot_work_is_refused_by_name(arguments, message):
    with pytest.raises(UsageError, match=message):
        make_policy(**arguments)
