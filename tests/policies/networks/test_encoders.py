import numpy as np
import pytest
import torch
from gymnasium import spaces
from safetensors.torch import save_file
from support.models import (
    VECTOR,
    Residual,
    make_batch,
    make_policy,
    pixels,
    rebuilt,
    regularised,
    samples,
    stirred,
)
from torch import nn

from rollick.engine import Target
from rollick.errors import UsageError
from rollick.settings import Part, untrusted

SIGHT = np.float32([0.1, -0.2, 0.3, 0.4])
FREE = spaces.Box(-np.inf, np.inf, (2,))


class Viewer(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.convolution = nn.Conv2d(shape[0], 2, 3)

    def forward(self, picture):
        return self.convolution(picture).view(len(picture), -1)


class ByName(nn.Module):
    def __init__(self, shapes):
        super().__init__()
        self.shapes = shapes

    def forward(self, observation):
        return observation["speed"] + observation["arm.1"]


@pytest.mark.parametrize(
    ("observation", "settings", "actor"),
    [
        (spaces.Box(0, 1, (6, 7, 2), np.int8), {}, "84-64-64-2 tanh"),
        (spaces.Box(0, 1, (6, 7, 2), np.int8), {"encoder": "cnn"}, "CNN 16-32, 128-2"),
        (spaces.Box(0, 1, (10, 10, 4), bool), {}, "CNN 16-32, 128-2"),
        (pixels(3, 200, 1), {}, "CNN 16-32, 128-2"),
        (pixels(36, 36, 3), {}, "CNN 32-64-64, 512-2"),
        (pixels(36, 36, 3), {"encoder": "flatten", "net_arch": [4]}, "3888-4-2 tanh"),
        (pixels(9, 9), {"encoder": Part("cnn", channels=[4], features=6), "net_arch": [5]}, "CNN 4, 6-5-2 tanh"),
        (spaces.Dict(view=pixels(36, 36, 3), speed=VECTOR), {}, "CNN 32-64-64, 260-64-64-2 tanh"),
        (spaces.Tuple([pixels(9, 9), pixels(12, 12)]), {}, "CNN 16-32 + CNN 16-32, 256-64-64-2 tanh"),
    ],
)
def test_the_encoder_fits_the_space(observation, settings, actor):
    policy = make_policy(observation, init="torch", **settings)
    assert policy.describe()[0] == f"actor {actor}"
    assert policy.evaluate(make_batch(policy, 3))[1].shape == (3,)


def test_every_entry_of_a_dict_counts():
    space = spaces.Dict(view=pixels(9, 9, 3), speed=VECTOR, gear=spaces.Discrete(50))
    policy, (one, other) = make_policy(space), samples(space, 2)
    assert all(policy.value(one | {key: other[key]}) != policy.value(one) for key in space)


@pytest.mark.parametrize("encoder", [Part(Residual, width=5), {"name": "support.models:Residual", "width": 5}])
def test_an_own_encoder_takes_options_and_is_rebuilt_by_name(encoder):
    policy = stirred(make_policy(action=FREE, encoder=encoder))
    assert policy.describe()[0] == "actor Residual, 5-64-64-2 tanh, gaussian"
    np.testing.assert_array_equal(rebuilt(policy).act(SIGHT), policy.act(SIGHT))
    with untrusted("runs/theirs"), pytest.raises(UsageError, match="--trust"):
        rebuilt(policy)


def test_a_module_that_is_already_built_keeps_its_weights_and_is_not_shared():
    module = Residual((4,))
    policy = make_policy(encoder=module)
    assert torch.equal(policy.actor.encoder.module.enter.weight, module.enter.weight)
    assert not set(policy.parameters()) & set(module.parameters())
    assert not policy.shares_parameters


@pytest.mark.parametrize("colours", [1, 3])
def test_an_own_encoder_may_flatten_its_convolution_with_view(colours):
    policy = make_policy(pixels(30, 30, colours), encoder=Viewer, net_arch=[])
    assert policy.decide(make_batch(policy, 3), explore=False).action.shape == (3, 1)


def test_an_own_encoder_gets_a_dict_of_several_inputs():
    space = spaces.Dict(speed=VECTOR, arm=spaces.Tuple([spaces.Discrete(3), VECTOR]))
    policy = make_policy(space, encoder=ByName)
    assert policy.actor.encoder.module.shapes == {"arm.0": (3,), "arm.1": (4,), "speed": (4,)}
    assert policy.act(samples(space, 1)[0]) in (0, 1)


def test_dropout_and_batch_norm_work_only_while_learning():
    policy = stirred(make_policy(action=FREE, encoder=regularised))
    norm, batch = policy.actor.encoder.module[1], make_batch(policy, 16)
    before = policy.act(SIGHT)
    np.testing.assert_array_equal(policy.act(SIGHT), before)
    assert norm.num_batches_tracked == 0
    target = Target(policy)
    with policy.learning():
        assert not torch.equal(policy.evaluate(batch)[1], policy.evaluate(batch)[1])
    assert norm.num_batches_tracked == 2
    after = policy.act(SIGHT)
    assert not np.allclose(after, before)
    target.follow()
    for twin in (policy, target.module, rebuilt(policy)):
        np.testing.assert_array_equal(twin.act(SIGHT), after)


@pytest.mark.parametrize("frozen", [False, True])
def test_an_encoder_starts_from_a_file_that_a_saved_policy_no_longer_needs(tmp_path, frozen):
    trained, path = regularised((4,)), tmp_path / "encoder.safetensors"
    trained(torch.randn(8, 4))
    save_file(trained.state_dict(), path)
    policy = make_policy(encoder=regularised, encoder_weights=str(path), freeze_encoder=frozen)
    encoder = policy.actor.encoder.module
    torch.testing.assert_close(encoder.state_dict(), trained.state_dict())
    with policy.learning():
        policy.evaluate(make_batch(policy, 8))[0].entropy().sum().backward()
    assert (encoder[0].weight.grad is None) == frozen
    assert torch.equal(encoder[1].running_mean, trained[1].running_mean) == frozen
    path.unlink()
    assert rebuilt(policy).value(SIGHT) == policy.value(SIGHT)


def test_a_file_that_is_missing_or_does_not_fit_is_named(tmp_path):
    path = tmp_path / "encoder.safetensors"
    with pytest.raises(UsageError, match="is not a readable safetensors file"):
        make_policy(encoder=Residual, encoder_weights=str(path))
    save_file(Residual((4,), width=3).state_dict(), path)
    with pytest.raises(UsageError, match=r"enter.weight has shape \(3, 4\), but \(8, 4\) is needed"):
        make_policy(encoder=Residual, encoder_weights=str(path))


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("cnnn", "Did you mean 'cnn'"),
        (Part("cnn", chanels=[4]), "Did you mean 'channels'"),
        (Part("cnn", channels=[4, 0]), "channels must be a whole number of at least 1"),
        (Part("cnn", kernels=7, padding=0), "leaves nothing of a 9x9 picture"),
        (Part("flatten", width=3), "takes no options"),
        (Part(Residual, depth=3), "Residual could not be built .* 'depth'"),
        (Part(nn.Flatten(), width=3), "already built"),
        (lambda shape: shape, "gave a tuple"),
        (nn.Linear(5, 2), r"Linear failed on a trial input of shape \[3, 13, 9, 9\]"),
        (nn.Flatten(0), r"must return one tensor of shape \[3, features\]"),
    ],
)
def test_an_encoder_that_cannot_work_is_refused(encoder, message):
    with pytest.raises(UsageError, match=message):
        make_policy(pixels(9, 9), encoder=encoder)
