import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rollick


def train(space, first, last, terminated=True):
    class Shows(gymnasium.Env):
        observation_space, action_space = space, spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return first, {}

        def step(self, action):
            return last, 1.0, terminated, True, {}

    with rollick.Trainer(Shows, n_steps=16) as trainer:
        return trainer.train(steps=16).mean_return


@pytest.mark.parametrize(
    ("space", "value", "words"),
    [
        (spaces.Discrete(3), 3, r"3 in observation, outside its space Discrete\(3\)"),
        (spaces.Discrete(3, start=1), 1.5, "1.5 in observation, outside"),
        (spaces.MultiDiscrete([5, 2]), np.array([2, 2]), r"2 in observation\[1\], outside"),
        (spaces.MultiBinary(2), np.int8([1, -1]), r"-1 in observation\[1\], outside"),
        (spaces.Box(0, 3, (3, 3), np.uint8), np.eye(3, dtype=np.uint8) * 4, r"4 in observation\[0\]\[0\], outside"),
        (spaces.Box(0, 1, (2,), np.float64), np.array([0, np.nan]), r"NaN in observation\[1\]"),
    ],
)
def test_a_value_that_the_network_has_no_input_for_is_refused(space, value, words):
    with pytest.raises(rollick.EnvError, match=words):
        train(space, value, value)


def test_a_stray_category_does_no_harm_after_a_true_ending_but_is_bootstrapped_from_after_a_cut():
    assert train(spaces.Discrete(3), 0, 3) == 1
    with pytest.raises(rollick.EnvError, match="outside its space"):
        train(spaces.Discrete(3), 0, 3, terminated=False)


def test_a_magnitude_may_overstep_its_bounds():
    assert train(spaces.Box(0, 1, (1,)), np.float32([2]), np.float32([2])) == 1
