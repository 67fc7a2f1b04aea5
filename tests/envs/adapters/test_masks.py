import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.toy_envs import act

import rollick
from rollick.errors import EnvError, UsageError
from rollick.spaces import MASK


def gate(where, name, values, actions=3):
    """An environment that gives the next of `values` under a name at each step."""

    class Gate(gymnasium.Env):
        action_space = spaces.Discrete(actions)
        observation_space = spaces.Dict({"time": spaces.Box(0, 9, (1,))})
        if where == "observation":
            observation_space[name] = spaces.MultiBinary(actions)

        def reset(self, *, seed=None, options=None):
            self.time = -1
            return self.step(0)[::4]

        def step(self, action):
            self.time += 1
            observation, given = {"time": np.float32([self.time])}, {name: values[self.time]}
            given = {} if values[self.time] is None else given
            if where == "attribute":
                setattr(self, name, values[self.time])
            observation |= given if where == "observation" else {}
            return observation, 0.0, False, False, given if where == "info" else {}

    if where in ("method", "property"):
        setattr(Gate, name, (property if where == "property" else lambda each: each)(lambda self: values[self.time]))
    return Gate


def masks_of(worlds, steps=2):
    seen = []
    for _ in range(steps):
        act(worlds, 0) if seen else None
        seen.append(worlds.observation[0][MASK][0].tolist())
    return seen


FLAGS = [np.int8([1, 0, 1]), np.int8([1, 1, 1])]


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize(
    ("where", "name", "values"),
    [
        ("property", "action_masks", FLAGS),
        ("attribute", "action_mask", FLAGS),
        ("method", "valid_action_mask", FLAGS),
        ("method", "get_avail_actions", [[1, 0, 1], [1, 1, 1]]),
        ("method", "legal_actions", [[0, 2], [0, 1, 2]]),
        ("property", "legal_moves", [{2, 0}, range(3)]),
        ("info", "action_masks", FLAGS),
        ("info", "valid_actions", [[2, 0], [2, 1, 0]]),
        ("info", "action_mask", [np.array([0, -np.inf, 0]), np.zeros(3)]),
        ("observation", "action_masks", FLAGS),
        ("observation", "mask", FLAGS),
    ],
)
def test_a_mask_is_read_in_its_usual_forms(make, where, name, values, vector):
    env = gate(where, name, values)
    worlds = make((lambda: gymnasium.vector.SyncVectorEnv([env])) if vector else env)
    assert masks_of(worlds) == [[1, 0, 1], [1, 1, 1]]


def test_a_list_of_both_actions_is_not_taken_for_a_mask(make):
    assert masks_of(make(gate("info", "legal_actions", [[0, 1], [0], [1]], 2)), 3) == [[1, 1], [1, 0], [0, 1]]


@pytest.mark.parametrize("value", [["left", "right", "up"], [0, 2, 5], [-1, 0, 1], [(0, 1), (1, 1)]])
def test_what_only_has_a_likely_name_is_no_mask(make, value):
    assert not make(gate("attribute", "valid_actions", [value])).seats[0].masked


@pytest.mark.parametrize("value", [[1, -1, 1], [1, np.nan, 0], ["a", "", "b"]])
def test_a_mask_whose_meaning_is_unclear_is_refused(make, value):
    with pytest.raises(UsageError, match="Give 1 for each legal action"):
        make(gate("info", "action_mask", [value]))


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize(
    ("values", "words"),
    [([None, FLAGS[0]], "`step` gives.*but `reset` does not"), ([FLAGS[0], None], "but `step` does not")],
)
def test_a_mask_that_only_the_reset_or_only_the_steps_give_is_refused_at_once(make, values, words, vector):
    env = gate("info", "action_mask", values)
    with pytest.raises(EnvError, match=words):
        act(make((lambda: gymnasium.vector.SyncVectorEnv([env])) if vector else env), 0)


def test_a_list_of_all_actions_is_not_read_as_a_mask_that_forbids_the_first(make):
    with pytest.raises(UsageError, match="Give those as a set"):
        make(gate("info", "action_mask", [[0, 1, 2]]))


def test_a_policy_finds_a_mask_in_the_observation_as_training_did():
    with rollick.Trainer(gate("observation", "action_masks", FLAGS)) as trainer:
        assert [trainer.policy.act({"time": [0], "action_masks": mask}) for mask in np.eye(3)] == [0, 1, 2]
        assert trainer.policy.act({"time": [0], "action_masks": [1, 1, 1]}, {2}) == 2
