import json

import numpy as np
import pytest
from gymnasium import spaces

from rollick.errors import UsageError
from rollick.spaces import Layout
from rollick.spaces.data import space_from_data, space_to_data
from rollick.spaces.sets import packed, tokens

UNIT = spaces.Dict([("kind", spaces.Discrete(3, start=1)), ("at", spaces.Box(-9, 9, (2,)))])
ROADS = spaces.Graph(spaces.Box(0, 9, (1,)), spaces.Discrete(4))


def pack(space, value, capacity=3):
    return Layout(packed(space, capacity)).pack(value)["observation"]


@pytest.mark.parametrize(
    ("stack", "value"),
    [
        (False, ({"kind": 2, "at": [3, 4]}, {"kind": 1, "at": [0, 0]})),
        (True, {"kind": np.array([2, 1]), "at": np.array([[3, 4], [0, 0]])}),
    ],
)
def test_an_item_is_a_row_with_its_parts_in_the_order_of_their_names(stack, value):
    assert pack(spaces.Sequence(UNIT, stack=stack), value).tolist() == [[1, 3, 4, 2], [1, 0, 0, 1], [0, 0, 0, 0]]


def test_a_node_is_followed_by_its_edge_to_every_node():
    graph = spaces.GraphInstance(np.array([[7], [8]]), np.array([3]), np.array([[1, 0]]))
    assert pack(ROADS, graph, 2).tolist() == [[1, 7, 0, 0, 0, 0], [1, 8, 1, 3, 0, 0]]


def test_text_is_cut_into_words_and_marks():
    assert tokens("go to the warehouse, é") == [b"go ", b"to ", b"the ", b"warehou", b"se", b", ", "é".encode()]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Sequence(UNIT),
        spaces.Sequence(UNIT, stack=True),
        spaces.Sequence(spaces.Discrete(4)),
        spaces.Sequence(spaces.Tuple([spaces.MultiBinary(2), spaces.Box(0, 1, ())]), stack=True),
        ROADS,
        spaces.Graph(spaces.Discrete(2), None),
        spaces.Text(20),
        spaces.Box(-9, 9, (5, 2, 2)),
    ],
)
def test_a_batch_comes_back_whole_through_a_stored_space(space):
    own, random = packed(space, 5), np.random.default_rng(0)
    layout = Layout(space_from_data(json.loads(json.dumps(space_to_data(own)))))
    rows = np.stack([own.random(random) for _ in range(6)])
    assert layout.space.meaning == own.meaning
    assert np.array_equal(layout.pack(layout.unpack({"observation": rows}))["observation"], rows)


@pytest.mark.parametrize("empty", [(), np.zeros((0, 2))])
def test_an_empty_set_is_zeros(empty):
    assert not pack(spaces.Sequence(UNIT["at"]), empty).any()


@pytest.mark.parametrize(
    ("space", "value", "words"),
    [
        (spaces.Sequence(spaces.Discrete(2)), (0, 1, 0, 1), "has 4 items, but there is room for 3.*max_items"),
        (spaces.Sequence(spaces.Discrete(2)), (0, 2), r"outside Discrete\(2\)"),
        (spaces.Sequence(UNIT["at"]), np.zeros((2, 3)), r"shape \(3,\), and not \(2,\)"),
        (spaces.Text(20), "a b c d", "has 4 tokens"),
        (ROADS, (np.ones((2, 1)), np.array([1]), np.array([[0, 2]])), "nodes from 0 to 1"),
        (ROADS, (np.ones((2, 1)), np.array([1, 2]), np.array([[0, 1], [0, 1]])), "at most one in each direction"),
    ],
)
def test_what_does_not_fit_is_named(space, value, words):
    with pytest.raises(UsageError, match=words):
        pack(space, value)
