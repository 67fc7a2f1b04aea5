import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.models import TORQUE, VECTOR, TwoLayerHead, make_batch, make_policy, rebuilt, samples, stirred
from torch import distributions, nn

from rollick.errors import UsageError
from rollick.policies import make_head
from rollick.settings import Part

SIGHT = np.float32([0.1, -0.2, 0.3, 0.4])
SHOP = spaces.Dict(goods=spaces.Box(-5, 5, (6, 3)), wish=VECTOR)
BOARD = spaces.MultiBinary((7, 9))


class EchoHead(nn.Module):
    def forward(self, features, observation):
        return observation[:, :2]


class TanhNormal(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.parameter_size = 2 * size

    def forward(self, parameters):
        mean, log_std = parameters.chunk(2, 1)
        return distributions.TransformedDistribution(
            distributions.Normal(mean, log_std.exp()), distributions.TanhTransform()
        )


class Triangle(distributions.Distribution):
    arg_constraints = {}
    mean = torch.zeros(3, 1)


def returning(make):
    module = nn.Module()
    module.forward = make
    return module


def scores(policy, batch, per_action):
    """A fresh head's output for features of 0, as [N, actions, per_action]."""
    head = stirred(make_head(policy.inputs, policy.settings, 5, per_action=per_action))
    prepared = policy.inputs(batch)
    return head(torch.zeros(2, 5), prepared).view(2, -1, per_action)


def test_parametric_scores_follow_the_goods_wherever_they_lie():
    policy = stirred(make_policy(SHOP, spaces.Discrete(6), head="parametric"))
    history = samples(SHOP, 4)
    policy.inputs.update({"observation.goods": np.stack([each["goods"] for each in history])})
    seen, order = history[0], [3, 1, 5, 0, 2, 4]
    probabilities = policy.probabilities(seen)
    assert len(set(probabilities)) == 6
    moved = policy.probabilities(seen | {"goods": seen["goods"][order]})
    np.testing.assert_allclose(moved, probabilities[order], atol=1e-5)
    assert not np.allclose(policy.probabilities(seen | {"wish": -seen["wish"]}), probabilities, atol=1e-3)


@pytest.mark.parametrize("per_action", [1, 3])
def test_parametric_outputs_are_grouped_by_action(per_action):
    policy = make_policy(SHOP, spaces.Discrete(6), head="parametric")
    batch = make_batch(policy, 1)
    batch = {key: column.repeat_interleave(2, 0) for key, column in batch.items()}
    batch["observation.goods"][1, 4] += 1
    before, after = scores(policy, batch, per_action)
    assert ((before - after).abs() > 1e-6).tolist() == [[action == 4] * per_action for action in range(6)]


@pytest.mark.parametrize("per_action", [1, 2])
@pytest.mark.parametrize(("order", "start"), [("THW", 0), ("HWT", 3), ("TWH", 1)])
def test_a_cell_changes_only_the_scores_of_the_actions_near_it(order, start, per_action):
    policy = make_policy(BOARD, spaces.Discrete(2 * 7 * 9 + 3), head=Part("spatial", order=order, start=start))
    boards = torch.zeros(2, 7, 9)
    boards[1, 1, 6] = 1
    before, after = scores(policy, {"observation": boards}, per_action)
    near = np.zeros((2, 7, 9), bool)
    near[:, :4, 4:] = True
    expected = np.flatnonzero(near.transpose(["THW".index(axis) for axis in order])) + start
    assert np.flatnonzero(((before - after).abs() > 1e-6).any(1)).tolist() == expected.tolist()


def test_spatial_actions_join_others_under_a_mask_of_thousands():
    observation = spaces.Dict(map=spaces.MultiBinary((24, 24, 2)), gold=VECTOR)
    action = spaces.Tuple([spaces.Discrete(1 + 5 * 24 * 24), TORQUE])
    policy = make_policy(observation, action, head=Part("spatial", start=1), init="xavier")
    mask = np.zeros(1 + 5 * 24 * 24, np.int8)
    mask[[0, 2000]] = 1
    seen = samples(observation, 1)[0]
    distribution = policy.distribution(seen, mask)
    assert np.flatnonzero(distribution.probabilities).tolist() == [0, 2000]
    assert {distribution.sample()[0] for _ in range(30)} == {0, 2000}
    assert policy.probabilities(seen | {"gold": -seen["gold"]}, mask)[0] != distribution.probabilities[0]


def test_an_own_head_takes_options_and_may_read_the_observation():
    policy = stirred(make_policy(head=Part(TwoLayerHead, width=3)))
    assert policy.head.module[0].weight.shape == (3, 64)
    np.testing.assert_array_equal(rebuilt(policy).probabilities(SIGHT), policy.probabilities(SIGHT))
    np.testing.assert_array_equal(make_policy(head=EchoHead).distribution(SIGHT).logits, SIGHT[:2])


def test_an_own_distribution_takes_options_and_its_parameters_are_trained():
    policy = make_policy(action=TORQUE, distribution={"name": "support.models:Laplace", "scale": 0.25})
    distribution = rebuilt(policy).distribution(SIGHT)
    assert distribution.log_prob(distribution.mode()) == pytest.approx(np.log(2))
    assert distribution.entropy() == pytest.approx(1 + np.log(0.5))
    assert policy.distributions.family.module.log_scale in set(policy.actor_parameters())


def test_a_transformed_distribution_acts_on_its_transformed_mean():
    policy = stirred(make_policy(action=TORQUE, distribution=TanhNormal))
    mean = policy.distribution(SIGHT).continuous.base_dist.mean.item()
    assert policy.act(SIGHT).item() == pytest.approx(2 * np.tanh(mean), abs=1e-5)


def test_a_divergence_that_torch_lacks_is_named():
    policy = make_policy(action=TORQUE, distribution=returning(lambda parameters: Triangle(parameters.shape)))
    distribution = policy.action_distribution(make_batch(policy, 3))
    with pytest.raises(UsageError, match=r"two of Triangle.*register_kl"):
        distribution.kl(distribution)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"head": "parametric"}, r"needs an array of shape \(2, features\)"),
        ({"head": "spatial"}, "needs a picture or a board"),
        ({"observation": BOARD, "head": "spatial"}, "needs 1 x 7 x 9 discrete actions"),
        ({"observation": BOARD, "head": Part("spatial", order="XY")}, "an order of T, H and W"),
        ({"observation": spaces.Dict(a=BOARD, b=BOARD), "head": "spatial"}, "any of a, b"),
        ({"observation": SHOP, "action": spaces.Discrete(6), "head": Part("parametric", key="wish")}, "from: goods"),
        ({"head": Part("linear", size=3)}, "Unknown head option 'size'"),
        ({"head": nn.Identity()}, r"must return one tensor of shape \[3, 2\]"),
        ({"action": TORQUE, "distribution": nn.Identity()}, "not a torch.distributions object"),
        ({"action": TORQUE, "distribution": returning(lambda _: distributions.Normal(0, 1))}, r"\[3, 1\] is needed"),
    ],
)
def test_a_head_or_distribution_that_cannot_work_is_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        make_policy(**arguments)
