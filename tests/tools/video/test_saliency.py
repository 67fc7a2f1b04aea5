import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from support.models import TORQUE, built_in_models, make_columns, make_policy, make_seat, pixels, stirred
from torch import nn

import rollick
from rollick.loading.policies import build_policy
from rollick.tools.video.saliency import Saliency, visual_backprop

MODELS = built_in_models()


def first_row(policy):
    return {key: column[0] for key, column in make_columns(policy, 1).items()}


def test_visual_backprop_by_hand():
    lower, upper = nn.Conv2d(1, 2, (1, 2), (1, 2)), nn.Conv2d(2, 1, (1, 2))
    middle = torch.tensor([[[[2.0, 4, -9]], [[0, 4, 4]]]])  # its mean after a ReLU is 1, 4, 2
    top = torch.tensor([[[[1.0, 3]]]])  # spread over the places below, 1, 4, 3
    mask = visual_backprop([(lower, torch.zeros(1, 1, 1, 7), middle), (upper, middle.relu(), top)])
    np.testing.assert_allclose(16 * mask / mask.max(), [[1, 1, 16, 16, 6, 6, 0]], rtol=1e-6)


def test_the_bars_of_a_linear_policy_are_its_weights():
    policy = make_policy(action=TORQUE, net_arch=[])
    with torch.no_grad():
        next(policy.head.parameters()).copy_(torch.tensor([[1.0, -4, 0, 2]]))
    np.testing.assert_allclose(Saliency(policy).look(first_row(policy))["observation"], [0.25, 1, 0, 0.5])


def test_an_encoder_that_is_no_plain_stack_of_convolutions_gets_gradients():
    class Peephole(nn.Module):
        def __init__(self, shape):
            super().__init__()
            self.layer = nn.Conv2d(3, 4, 2)

        def forward(self, picture):
            return self.layer(picture[:, :, 5:7, 20:22])

    policy = stirred(make_policy(pixels(30, 30, 3), encoder=Peephole))
    found = Saliency(policy).look(first_row(policy))["observation"]
    assert np.argwhere(found).tolist() == [[5, 20], [5, 21], [6, 20], [6, 21]]


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_a_map_for_all_that_its_actor_sees(name):
    policy = stirred(make_policy(**MODELS[name]))
    maps = Saliency(policy).look(first_row(policy))
    assert sorted(maps) == sorted(policy.inputs.actor_keys)
    assert min(each.min() for each in maps.values()) >= 0
    assert max(each.max() for each in maps.values()) == 1


@pytest.mark.parametrize(("algorithm", "action"), [("DQN", None), ("Rainbow", None), ("SAC", TORQUE), ("TD3", TORQUE)])
def test_other_algorithms_have_saliency(algorithm, action):
    policy = build_policy(getattr(rollick, algorithm)(), make_seat(action=action) if action else make_seat(), 0)
    assert Saliency(policy).look(first_row(policy))["observation"].max() == 1


@pytest.mark.slow
def test_training_moves_saliency_to_the_cue():
    benchmark = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "saliency.py"))
    before, after, score = benchmark["measure"](1, benchmark["STEPS"])
    assert before < 0.5 < 0.7 < after
    assert score > 0.95
