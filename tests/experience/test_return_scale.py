import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rollick


class Wage(gymnasium.Env):
    """Pays the `rewards` in turn, and ends."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def __init__(self, rewards):
        self.rewards = rewards

    def reset(self, *, seed=None, options=None):
        self.left = list(self.rewards)
        return 0, {}

    def step(self, action):
        return 0, self.left.pop(0), not self.left, False, {}


def trained(rewards, steps, **settings):
    algorithm = rollick.DQN(normalize_rewards=True, gamma=0.5, train_freq=1, net_arch=[], **settings)
    with rollick.Trainer(Wage, algorithm, env_kwargs={"rewards": rewards}, adapt=False) as trainer:
        trainer.train(steps=steps)
    return trainer.policy


@pytest.mark.parametrize(
    ("rewards", "unit"),
    [
        ([4.0, 8.0], np.std([4, 0.5 * 4 + 8])),
        ([0.0] * 99 + [50.0], 50 / 5),  # more than the deviation, which is about 5
        ([0.0], 1),
    ],
)
def test_rewards_are_divided_by_the_deviation_of_their_discounted_sum(rewards, unit):
    assert trained(rewards, 100, learning_starts=200).value_scale.item() == pytest.approx(1 / unit)


def test_values_come_in_the_units_of_the_rewards():
    policy = trained([3e6], 1500, learning_rate="linear(0.1, 0)", loss="mse")
    np.testing.assert_allclose(policy.q_values(0), [3e6, 3e6], rtol=0.01)
    assert policy.value(0) == pytest.approx(3e6, rel=0.01)
