import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.models import TwoLayerHead

import rollick
from rollick.engine import Noise
from rollick.errors import UsageError
from rollick.policies.exploring import ExploringPolicy
from rollick.policies.noisy import NoisyLinear, perturbed
from rollick.spaces import ActionLayout, Layout, Seat

OBSERVATION = np.float32([0.5, -1])


def seat_with(actions):
    return Seat(Layout(spaces.Box(-1, 1, (2,))), ActionLayout(actions))


def policy_with_values(values, actions, **settings):
    policy = rollick.DQN(net_arch=[], **settings).make_policy(seat_with(actions), 0)
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter.zero_()
        policy.network.head.output.bias.copy_(torch.tensor(values).ravel())
    return policy


def test_q_values_are_the_means_of_the_quantiles_and_the_best_legal_action_is_taken():
    policy = policy_with_values([[0, 2], [-9, 19], [3, 3]], spaces.Discrete(3, start=10), n_quantiles=2)
    assert policy.q_values(OBSERVATION).tolist() == [1, 5, 3]
    assert (policy.act(OBSERVATION), policy.value(OBSERVATION)) == (11, 5)
    assert policy.q_values([OBSERVATION] * 2, mask=[1, 0, 1]).tolist() == [[1, -np.inf, 3]] * 2
    assert policy.act(OBSERVATION, mask=[1, 0, 1]) == 12


def test_duelling_centres_the_advantages_of_each_branch_on_the_state_value():
    policy = policy_with_values([1, 3, 8, 0, 1], spaces.MultiDiscrete([2, 3]), dueling=True)
    torch.nn.init.constant_(policy.network.value[0].bias, 10)
    assert policy.q_values(OBSERVATION).tolist() == [9, 11, 15, 7, 8]
    assert policy.act(OBSERVATION).tolist() == [1, 0]
    assert policy.value(OBSERVATION) == 13


def test_exploration_is_epsilon_greedy_among_the_legal_actions_of_each_branch():
    policy = policy_with_values([0, 1, 5, 2, 1], spaces.MultiDiscrete([2, 3]))
    policy.randomness.fill_(0.4)
    many, mask, expected = np.tile(OBSERVATION, (4096, 1)), [1, 1, 0, 1, 1], [0.2, 0.8, 0, 0.8, 0.2]
    actions = policy.act(many, mask, deterministic=False)
    np.testing.assert_allclose(np.bincount(np.add(actions, [0, 2]).ravel()) / 4096, expected, rtol=0.12)
    np.testing.assert_allclose(policy.probabilities(OBSERVATION, mask), expected, rtol=1e-5)
    assert (policy.act(many, mask) == 1).all()


def test_random_actions_fill_a_mixed_space_uniformly():
    class Idle(ExploringPolicy):
        decide = None

    policy = Idle(seat_with(spaces.Tuple([spaces.Box(0, 9, (1,)), spaces.Discrete(3)])), rollick.DQN(), 0)
    assert not policy.or_random(torch.zeros(4000, 2), {}).any()
    policy.randomness.fill_(1)
    actions = policy.or_random(torch.zeros(4000, 2), {}).numpy()
    np.testing.assert_allclose(np.quantile(actions[:, 0], [0, 0.25, 0.5, 1]), [-1, -0.5, 0, 1], atol=0.06)
    np.testing.assert_allclose(np.bincount(actions[:, 1].astype(int)) / 4000, 1 / 3, atol=0.03)


def test_a_noisy_layer_equals_the_papers_noisy_weights():
    layer, rows = NoisyLinear(3, 2), torch.randn(4, 3)
    normal = Noise(7).normal((5,))
    before, after = (normal.sign() * normal.abs().sqrt()).split([3, 2])
    weight, bias = layer.weight + 0.5 / 3**0.5 * torch.outer(after, before), layer.bias + 0.5 / 3**0.5 * after
    with perturbed(layer, Noise(7)):
        torch.testing.assert_close(layer(rows), rows @ weight.T + bias)
    torch.testing.assert_close(layer(rows), rows @ layer.weight.T + layer.bias)


def test_a_noisy_network_explores_only_when_asked_to():
    policy = rollick.Rainbow(net_arch=[8], noisy_sigma=5).make_policy(seat_with(spaces.Discrete(3)), 0)
    assert len({policy.act(OBSERVATION) for _ in range(40)}) == 1
    assert len({policy.act(OBSERVATION, deterministic=False) for _ in range(40)}) == 3


def test_weights_that_share_nothing_but_the_chance_of_a_random_action_are_refused():
    policy = policy_with_values([0, 1], spaces.Discrete(2))
    assert policy.take_weights(policy.state_dict()).fresh == []
    with pytest.raises(UsageError, match="No weights match"):
        policy.take_weights({"randomness": np.zeros(1), "actor.weight": np.zeros(2)})


def test_noise_that_has_no_layer_to_go_on_is_refused():
    with pytest.raises(UsageError, match="noisy needs a layer"):
        rollick.Rainbow(net_arch=[], head=TwoLayerHead).make_policy(seat_with(spaces.Discrete(2)), 0)
