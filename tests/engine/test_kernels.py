"""Every kernel against torch, on odd shapes, strides, NaN and infinity."""

import numpy as np
import pytest
import torch
from support.tapes import SPECIALS, assert_matches_torch, floats, taped
from torch.nn import functional as F

from rollick.engine import set_threads

aten = torch.ops.aten

UNARY = (
    {
        name: getattr(torch, name)
        for name in (
            *("neg", "abs", "sign", "floor", "ceil", "trunc", "round", "sqrt", "rsqrt", "reciprocal", "exp", "expm1"),
            *("log", "log1p", "relu", "tanh", "atanh", "sigmoid", "erf", "lgamma", "digamma", "sin", "cos", "square"),
            *("isnan", "isinf", "isfinite", "nan_to_num", "logical_not"),
        )
    }
    | {
        "elu": lambda x: F.elu(x, 0.7),
        "selu": F.selu,
        "leaky_relu": lambda x: F.leaky_relu(x, 0.2),
        "silu": F.silu,
        "softplus": lambda x: F.softplus(x, 2.0, 5.0),
        "hardtanh": F.relu6,
        "clamp": lambda x: x.clamp(-1, 2) + x.clamp(min=0.5) + x.clamp(max=0.5),
        "trigamma": lambda x: (x.abs() + 1e-3).polygamma(1),
        "bool": lambda x: x.bool(),
    }
    | {f"pow {power}": lambda x, power=power: x**power for power in (-2, -1, -0.5, 0, 0.5, 1, 1.7, 3, 4)}
)

BINARY = {
    name: getattr(torch, name)
    for name in (
        *("add", "sub", "mul", "div", "pow", "maximum", "minimum", "lt", "le", "gt", "ge", "eq", "ne", "xlogy"),
        *("logical_and", "logical_or", "logical_xor"),
    )
} | {
    "alpha": lambda x, y: torch.add(x, y, alpha=2) + torch.sub(x, y, alpha=0.5) + torch.rsub(x, y, alpha=4),
    "where": lambda x, y: torch.where(x > 0, x, y),
    "masked_fill": lambda x, y: (x + 0 * y).masked_fill(y > 0, -torch.inf),
    "bitwise": lambda x, y: ((x > 0) & (y > 0)) | (~(x > 1) ^ (y < 1)),
    "lerp": lambda x, y: torch.stack([x.lerp(y, 0.25), x.lerp(y, 0.75)]),
    "huber": lambda x, y: F.huber_loss(*torch.broadcast_tensors(x, y), reduction="none", delta=1.5),
    "relu_backward": lambda x, y: aten.threshold_backward(x, y, 0),
    "tanh_backward": lambda x, y: aten.tanh_backward(x, y.clamp(-0.9, 0.9)),
    "sigmoid_backward": lambda x, y: aten.sigmoid_backward(x, y.sigmoid()),
}


@pytest.mark.parametrize("name", UNARY)
def test_a_function_of_one_tensor(name):
    rng = np.random.default_rng(0)
    x = np.concatenate([SPECIALS, floats(rng, 135, special=True)]).reshape(7, 21)
    function = UNARY[name]
    assert_matches_torch(lambda x: (function(x), function(x[:, 1:20]), function(x[:, ::2]), function(x[3, 4])), x)


@pytest.mark.parametrize("name", BINARY)
def test_a_function_of_two_tensors(name):
    rng = np.random.default_rng(1)
    x, y = floats(rng, 3, 5, 19, special=True), floats(rng, 3, 5, 19, special=True)
    x[0, :2, :12], y[0, 0, :12], y[0, 1, :12] = SPECIALS, SPECIALS, SPECIALS[::-1]
    function = BINARY[name]

    def every_layout(x, y):
        others = y, y[0, 0], y[:, :, :1], y[:, :1], y[1, 1, 1]
        return [function(x, other) for other in others] + [function(x[:, :, :3], y[:, :3, :5].transpose(1, 2))]

    assert_matches_torch(every_layout, x, y)


@pytest.mark.parametrize(
    ("function", "low", "high", "ulps"),
    [
        (torch.exp, -87, 88.7, 2),
        (torch.expm1, -2, 2, 4),
        (torch.log, 1e-44, 1e-36, 2),
        (torch.log, 0.01, 30, 4),
        (torch.log1p, -0.999, 3, 5),
        (torch.tanh, -12, 12, 6),
        (torch.tanh, -1e-3, 1e-3, 3),
        (torch.sigmoid, -80, 20, 4),
        (torch.erf, -5, 5, 12),
        (torch.lgamma, 5, 1e4, 6),
        (torch.digamma, 3, 1e4, 6),
    ],
)
def test_elementary_functions_are_good_to_a_few_units_in_the_last_place(function, low, high, ulps):
    x = np.linspace(low, high, 100_001).astype(np.float32)
    exact = function(torch.tensor(x).double()).numpy()
    errors = np.abs(taped(function, x)()["0"] - exact) / np.spacing(np.abs(exact).astype(np.float32))
    assert errors.max() <= ulps


def test_tanh_saturates_at_exactly_one_and_an_illegal_logit_has_no_probability():
    x = np.linspace(5, 20, 10_000, dtype=np.float32)
    outputs = taped(lambda x: (x.tanh(), (-1e9 * x).exp()), x)()
    assert outputs["0"].max() == outputs["0"][-1] == 1
    assert not outputs["1"].any()


REDUCTIONS = {
    "sum": torch.sum,
    "mean": torch.mean,
    "amax": torch.amax,
    "amin": torch.amin,
    "argmax": torch.argmax,
    "argmin": torch.argmin,
    "max": lambda x, dim: torch.stack([each.float() for each in x.max(dim)]),
    "any": lambda x, dim: (x > 2).any(dim),
    "all": lambda x, dim: (x < 2).all(dim),
    "count": lambda x, dim: (x > 0).sum(dim),
    "var": lambda x, dim: x.clamp(-9, 9).var(dim, correction=0, keepdim=True),
    "std": lambda x, dim: x.clamp(-9, 9).std(dim),
    "norm": lambda x, dim: x.clamp(-9, 9).norm(dim=dim),
    "cumsum": torch.cumsum,
    "logsumexp": torch.logsumexp,
    "softmax": torch.softmax,
    "log_softmax": torch.log_softmax,
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_along_each_axis(name):
    rng = np.random.default_rng(2)
    x = floats(rng, 3, 9, 83)
    x[0, :3] = rng.choice(SPECIALS[:7], (3, 83))
    x[1, 0], x[1, 1, 5], x[1, 2, 80], x[1, 3] = -np.inf, np.inf, np.nan, 1
    function = REDUCTIONS[name]
    assert_matches_torch(
        lambda x: [function(part, dim) for part in (x, x[1:, :, 2:4], x.permute(2, 0, 1)) for dim in (0, 1, -1)], x
    )


def test_reductions_over_several_axes():
    def function(x):
        sums = [x.sum(dims) for dims in ((0, 2), (1, 2, 3), (0, 1, 3))]
        return *sums, x[:, 1:].mean(), x.max(), x.permute(3, 1, 0, 2).argmin(), x[:1, :1].expand(4, 2, 5, 7).sum((0, 2))

    assert_matches_torch(function, floats(np.random.default_rng(3), 3, 4, 5, 7))


def _products(left, right, bias):
    lefts = left, left.t().contiguous().t(), left[:1].expand_as(left)
    rights = right, right.t().contiguous().t(), torch.stack([right, right], 2)[:, :, 0]
    gate = (left @ right).detach()
    return (
        *(a @ b for a in lefts for b in rights),
        *(torch.addmm(bias, left, b).relu() for b in rights[:2]),
        torch.addmm(left[:, :1], left, right, beta=0.5, alpha=2),
        aten.threshold_backward(left @ right + bias, gate.sign(), 0),
        aten.tanh_backward(left @ rights[1], gate.tanh()),
        (right.t() @ left.t()).t().contiguous(),
        left @ right[:, 0],
    )


@pytest.mark.parametrize("seed", range(24))
def test_products_of_any_shape_and_layout(seed):
    rng = np.random.default_rng(seed)
    rows, depth, columns = rng.choice([1, 2, 3, 7, 8, 16, 17, 33, 64, 119, 150], 3)
    arrays = floats(rng, rows, depth), floats(rng, depth, columns), floats(rng, columns)
    assert_matches_torch(_products, *(array / 4 for array in arrays), atol=1e-4)


def test_products_keep_nan_and_infinity_in_their_own_rows_and_columns():
    rng = np.random.default_rng(4)
    left, right = floats(rng, 21, 19), floats(rng, 19, 35)
    left[3, 18], left[20, 0], right[5, 34] = np.nan, np.inf, -np.inf

    def function(left, right):
        return (left @ right).relu(), (left[3:4] @ right.t().contiguous().t()).relu(), left @ right[:, 33:]

    assert_matches_torch(function, left, right)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(130, 300, 141), (1201, 50, 39)])
def test_large_products_are_right_and_threads_change_no_bit(rows, depth, columns):
    rng = np.random.default_rng(5)
    arrays = floats(rng, rows, depth) / 8, floats(rng, depth, columns) / 8, floats(rng, columns)

    def function(left, right, bias):
        hidden = torch.addmm(bias, left, right.t().contiguous().t()).relu()
        return hidden, left.t() @ hidden, aten.threshold_backward(hidden @ right.t(), left, 0)

    before = torch.get_num_threads()
    try:
        set_threads(1)
        alone = assert_matches_torch(function, *arrays, atol=1e-3)
        set_threads(2)
        shared = taped(function, *arrays)
    finally:
        set_threads(before)
    np.testing.assert_equal(shared(), alone.outputs)
    assert "parallel" in [timing.kernel for timing in shared.profile(1)]


def test_batched_products():
    rng = np.random.default_rng(5)
    assert_matches_torch(
        lambda a, b: (a @ b, a.mT @ a, b.mT @ b[0], torch.baddbmm(b[:, :1], a, b).relu()),
        floats(rng, 3, 9, 20),
        floats(rng, 3, 20, 18),
    )


@pytest.mark.parametrize("shape", [(4, 4), (5, 70), (16, 16), (37, 50), (9, 8)])
def test_transposes(shape):
    assert_matches_torch(lambda x: (x.mT, x[0].t()), floats(np.random.default_rng(6), 2, *shape, special=True), atol=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_bytes_come_in_with_their_sign(dtype):
    x = np.arange(256).astype(dtype)[:253].reshape(11, 23)

    def function(x):
        wide = x.long() * 2**40 + 1
        return x / 255, x == 0, x > 100, x + x, x.t().float(), x.int() - 7, x.sum(1), wide - x.long() * 2**40, x.bool()

    assert_matches_torch(function, x)


def test_floats_become_whole_numbers_by_truncation():
    x = floats(np.random.default_rng(7), 37) * 10
    assert_matches_torch(lambda x: (x.long(), x.int().clamp(-3, 5), torch.where(x > 0, x.long(), -x.long())), x)


INDEXERS = {
    "gather": lambda x, i: x.gather(1, i.view(5, 1)),
    "scatter": lambda x, i: x.scatter(1, i.view(5, 1), 1.0),
    "scatter_add": lambda x, i: x.scatter_add(1, i.view(5, 1), x),
    "index_select": lambda x, i: x.index_select(1, i),
    "index_add": lambda x, i: x.index_add(1, i, x[:, :5]),
    "embedding": lambda x, i: F.embedding(i, x.t().contiguous()),
    "one_hot": lambda x, i: F.one_hot(i, 7),
    "index": lambda x, i: x[torch.arange(5), i],
    "index_put": lambda x, i: x.index_put((torch.arange(5), i), x[:, 0]),
    "batched": lambda x, i: x.expand(2, 3, 5, 7).gather(3, i.view(5, 1).expand(2, 3, 5, 2)),
}


@pytest.mark.parametrize("name", INDEXERS)
def test_an_index_is_followed_and_one_out_of_range_is_an_error(name):
    x, good = floats(np.random.default_rng(8), 5, 7, special=True), np.array([6, 0, 3, 3, 1], np.float32)
    program = assert_matches_torch(lambda x, i: INDEXERS[name](x, i.long()), x, good)
    expected = program.outputs["0"].copy()
    for bad in (7, -8, 1e12, np.nan):
        program.inputs["1"][2] = bad
        with pytest.raises(IndexError, match="out of range"):
            program()
    np.testing.assert_array_equal(program({"0": x, "1": good})["0"], expected)


@pytest.mark.parametrize("planes", [2, 3, 4, 5])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, bool])
def test_planes_of_bytes_become_pixels(planes, dtype):
    x = (np.random.default_rng(7).integers(256, size=(3, planes, 7, 11)) % (2 if dtype is bool else 256)).astype(dtype)
    assert_matches_torch(lambda x: [each.permute(0, 2, 3, 1).contiguous() for each in (x, x[:, :, 1:, 2:])], x, atol=0)
