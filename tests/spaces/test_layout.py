import json

import numpy as np
import pytest
from gymnasium import spaces
from support.random_spaces import assert_same, random_space

from rollick.errors import UsageError
from rollick.spaces import ActionLayout, Layout, Seat


@pytest.mark.parametrize("seed", range(8))
def test_random_nested_spaces_survive_packing_and_saving(seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        space = random_space(rng, depth=3)
        seat = Seat(Layout(space), ActionLayout(space))
        loaded = Seat.from_data(json.loads(json.dumps(seat.to_data(), allow_nan=False)))
        assert loaded.to_data() == seat.to_data()
        assert loaded.observation.space == space == loaded.action.space
        assert [leaf.key for leaf in loaded.observation.leaves] == [leaf.key for leaf in seat.observation.leaves]

        values = [space.sample() for _ in range(3)]
        for value in values:
            assert_same(loaded.observation.unpack(seat.observation.pack(value)), value)
            action = loaded.action.unpack(seat.action.pack(value))
            assert_same(action, value)
            assert action in space
        commands = np.stack([seat.action.pack(value) for value in values])
        np.testing.assert_array_equal(seat.action.pack(seat.action.unpack(commands)), commands)


def test_keys_keep_the_order_of_the_space_whatever_the_value_has():
    layout = ActionLayout(spaces.Dict([("z", spaces.Discrete(3, start=5)), ("a", spaces.Box(-2, 2, (2,)))]))
    assert layout.pack({"a": [1, -1], "z": 6}).tolist() == [6, 1, -1]


@pytest.mark.parametrize("child", [spaces.Text(4), spaces.Sequence(spaces.Discrete(2))])
def test_a_space_of_variable_size_is_refused_by_its_path(child):
    with pytest.raises(UsageError, match=r'observation\["arm"\]\[1\] is a'):
        Layout(spaces.Dict(arm=spaces.Tuple([spaces.Discrete(2), child])))


def test_a_value_of_another_shape_is_not_scrambled():
    with pytest.raises(UsageError, match=r"shape \(3, 2\), but its space has \(2, 3\)"):
        Layout(spaces.Box(0, 1, (2, 3))).pack(np.zeros((3, 2)))


def test_a_float64_bound_holds_though_commands_are_float32():
    space = spaces.Box(-0.1, 0.1, (1,), np.float64)
    assert ActionLayout(space).unpack(np.float32([0.1])) in space


def test_a_mask_may_come_in_parts():
    layout = ActionLayout(spaces.MultiDiscrete([2, 3]))
    for mask in ([1, 0, 0, 1, 1], ([True, False], [False, True, True]), [[1, 0], [0, 1, 1]]):
        assert layout.read_mask(mask).tolist() == [1, 0, 0, 1, 1]
    with pytest.raises(UsageError, match="needs 5 entries"):
        layout.read_mask([1, 0])


def test_an_allowed_action_is_legal_if_all_its_elements_are():
    layout = ActionLayout(spaces.MultiDiscrete([2, 3], start=[1, 0]), allowed=[[1, 0], [1, 2], [2, 2]])
    assert layout.read_mask([1, 0, 0, 1, 1]).tolist() == [0, 1, 0]


def test_an_allowed_action_must_be_in_the_space():
    with pytest.raises(UsageError, match="allowed action 4"):
        ActionLayout(spaces.Discrete(4), allowed=[0, 4])
