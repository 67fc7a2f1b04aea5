"""Random nested spaces of fixed size, for seeded property tests."""

import numpy as np
from gymnasium import spaces

_SHAPES = [(), (1,), (3,), (2, 2), (1, 3), (2, 1, 2)]
_KEYS = ["zeta", "arm", "b", "speed", "0", "Goal"]


def random_space(rng, depth=2):
    """A seeded space, nested up to `depth` deep, with its keys in any order. It suits observations and actions."""
    space = _nested(rng, depth)
    space.seed(int(rng.integers(2**31)))
    return space


def assert_same(actual, expected):
    """The same nesting, shapes and types, and the same values as far as float32 holds them."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            assert_same(actual[key], expected[key])
    elif isinstance(expected, tuple):
        assert isinstance(actual, tuple)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=2e-7)


def _nested(rng, depth):
    if depth == 0 or rng.random() < 0.4:
        return _leaf(rng)
    children = [_nested(rng, depth - 1) for _ in range(rng.integers(1, 4))]
    if rng.random() < 0.5:
        return spaces.Tuple(children)
    return spaces.Dict([(str(key), child) for key, child in zip(rng.permutation(_KEYS), children, strict=False)])


def _leaf(rng):
    def pick(choices):
        return choices[rng.integers(len(choices))]

    shape, axes = pick(_SHAPES), pick(_SHAPES[1:])
    match pick(["float", "float", "integer", "bool", "discrete", "multi", "binary"]):
        case "float":
            dtype = pick([np.float16, np.float32, np.float64])
            low = rng.uniform(-100, 100, shape)
            high = low + rng.uniform(1, 50, shape)
            low, high = np.where(rng.random(shape) < 0.2, -np.inf, low), np.where(rng.random(shape) < 0.2, np.inf, high)
            return spaces.Box(low.astype(dtype), high.astype(dtype), shape, dtype)
        case "integer":
            dtype = pick([np.uint8, np.int8, np.int16, np.int32, np.int64])
            low = int(rng.integers(0 if dtype is np.uint8 else -20, 20))
            return spaces.Box(low, low + int(rng.integers(1, 100)), shape, dtype)
        case "bool":
            return spaces.Box(0, 1, axes, np.bool_)
        case "discrete":
            return spaces.Discrete(int(rng.integers(1, 6)), start=int(rng.integers(-3, 4)))
        case "multi":
            dtype = pick([np.int8, np.int32, np.int64])
            return spaces.MultiDiscrete(rng.integers(1, 5, axes), dtype, start=rng.integers(-3, 4, axes))
    return spaces.MultiBinary(axes)
