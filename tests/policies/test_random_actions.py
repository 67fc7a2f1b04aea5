import numpy as np
import pytest
import torch
from gymnasium import spaces

import rollick
from rollick.engine import Noise
from rollick.policies import DRIFT
from rollick.policies.random_actions import held, reaction
from rollick.spaces import MASK, ActionLayout, Layout, Seat


def test_one_draw_in_k_lasts_k_steps():
    noise, state = Noise(0), torch.zeros(20_000, 2)
    first = state = held(state, noise.uniform((20_000, 1)), noise)
    for steps in range(2, 6):
        state = held(state, noise.uniform((20_000, 1)), noise)
        assert (state[:, 1] == first[:, 1]).float().mean().item() == pytest.approx(1 / steps, abs=0.015)


def test_a_controller_is_linear_lasts_an_episode_and_steers_half_of_them():
    noise, features = Noise(0), torch.randn(4000, 3)
    outputs, state = reaction(torch.zeros(4000, 5), features, noise)
    doubled, later = reaction(state, 2 * features, noise)
    assert torch.equal(later, state)
    torch.testing.assert_close(doubled, 2 * outputs)
    assert outputs.any(1).float().mean().item() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("kind", ["held", "reactive"])
def test_a_lasting_action_gives_way_to_the_mask_and_stays_in_bounds(kind):
    actions = ActionLayout(spaces.Tuple((spaces.Discrete(4), spaces.Box(-1, 1, (2,)))))
    seat = Seat(Layout(spaces.Box(-1, 1, (3,)), "observation"), actions, masked=True)
    policy = rollick.SAC(random_actions=kind, net_arch=[], noise_correlation=0.5).make_policy(seat, 0)
    policy.randomness.fill_(1)
    drift = torch.zeros(500, policy.drift_size)
    for _ in range(5):
        mask = torch.from_numpy(np.random.permutation(np.eye(4, dtype=np.uint8).repeat(125, 0)))
        decision = policy.decide({"observation": torch.randn(500, 3), MASK: mask, DRIFT: drift}, explore=True)
        drift = decision.drift
        assert torch.equal(decision.action[:, 0].long(), mask.argmax(1))
        assert decision.action[:, 1:].abs().max() <= 1
