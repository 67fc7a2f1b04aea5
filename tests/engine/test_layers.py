"""Normalisation, pooling, attention, dropout and scattered reductions against torch, with their gradients."""

import copy

import numpy as np
import pytest
import torch
from support.tapes import SPECIALS, assert_matches_torch, floats, named, taped, with_gradients
from torch import nn
from torch.nn import functional as F

from rollick.engine import Adam, Engine


def pictures(rng, seed, *shape, special=False):
    """An array, and what shows it with its channels second. For odd seeds they are last in memory."""
    x = floats(rng, shape[0], *shape[2:], shape[1], special=special)
    return x, lambda x: x.movedim(-1, 1) if seed % 2 else x.movedim(-1, 1).contiguous()


@pytest.mark.parametrize("seed", range(10))
def test_layer_norm(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 3, 8, 21, 32], rng.integers(1, 3)).tolist()
    arrays = floats(rng, *rng.integers(1, 6, seed % 3), *shape) + 10, floats(rng, *shape), floats(rng, *shape)

    def function(x, weight, bias):
        return F.layer_norm(x, shape, weight if seed % 4 else None, bias if seed % 2 else None, eps=0.1)

    assert_matches_torch(with_gradients(function), *arrays, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_group_norm(seed):
    rng = np.random.default_rng(seed)
    groups, size = rng.choice([1, 2, 5], 2).tolist()
    x, shown = pictures(rng, seed, rng.integers(2, 5), groups * size, *rng.integers(1, 7, seed % 3))

    def function(x, weight, bias):
        return F.group_norm(shown(x), groups, *((weight, bias) if seed % 4 else ()), eps=0.1)

    assert_matches_torch(with_gradients(function), x + 10, *floats(rng, 2, groups * size), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_batch_norm_and_its_running_statistics(seed):
    rng = np.random.default_rng(seed)
    channels = int(rng.choice([1, 3, 16, 21]))
    x, shown = pictures(rng, seed, rng.integers(2, 9), channels, *rng.integers(1, 6, seed % 3))
    layer = (nn.BatchNorm2d if x.ndim == 4 else nn.BatchNorm1d)(channels, 0.1, 0.3, seed % 4 > 0, seed % 5 > 0)
    for parameter in layer.parameters():
        parameter.detach().copy_(torch.tensor(floats(rng, channels)))
    twin = copy.deepcopy(layer)
    for training in (True, False):
        ours, theirs = (
            with_gradients(lambda x, each=each: each(shown(x)), list(each.train(training).parameters()))
            for each in (layer, twin)
        )
        program = taped(ours, x * 0)
        assert program.callbacks == ()
        for given in (x + 10, 3 * x):
            for found, value in zip(program(named([given])).values(), theirs(torch.tensor(given)), strict=True):
                np.testing.assert_allclose(found, value.detach(), 1e-4, 1e-3)
        torch.testing.assert_close(layer.state_dict(), twin.state_dict())


def test_a_nan_spoils_only_what_is_normalised_with_it():
    x = floats(np.random.default_rng(0), 3, 4, 19)
    x[0, 1, 18], x[2, 3, 0] = np.nan, np.inf
    assert_matches_torch(
        lambda x: (F.layer_norm(x, [19]), F.group_norm(x, 2), F.batch_norm(x, None, None, training=True)), x
    )


def random_pooling(seed, kind):
    rng = np.random.default_rng(seed)
    axes = int(rng.choice([1, 2, 2, 3]))
    size, stride, gap = (rng.integers(1, high, axes) for high in (5, 4, 3 if kind == "max" else 2))
    sides = (size - 1) * gap + rng.integers(1, 8, axes)
    options = {"kernel_size": size, "stride": stride, "padding": rng.integers(0, size // 2 + 1)}
    options = {key: value.tolist() for key, value in options.items()} | {"ceil_mode": seed % 3 == 0}
    if kind == "max":
        options |= {"dilation": gap.tolist()}
    elif kind == "avg":
        options |= {"count_include_pad": seed % 4 < 2} | ({"divisor_override": 7} if axes > 1 and seed == 5 else {})
    else:
        options = {"output_size": rng.integers(1, 8, axes).tolist()}
    x, shown = pictures(rng, seed, rng.integers(1, 4), rng.choice([1, 3, 18]), *sides, special=seed % 4 == 3)
    if axes == 3:  # with channels last, torch gives a window of nothing but -inf a place outside it
        x[x == -np.inf] = np.inf
    return x, lambda x: getattr(F, f"{kind}_pool{axes}d")(shown(x), **options)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["max", "avg", "adaptive_max", "adaptive_avg"])
def test_any_pooling_and_its_gradient(kind, seed):
    """Whole numbers tie often, and the gradient shows which of the equals was taken."""
    x, function = random_pooling(seed, kind)
    assert_matches_torch(with_gradients(function), np.where(abs(x) == 1e20, 0, x).round(), atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_attention_and_its_gradients(seed):
    rng = np.random.default_rng(seed)
    batch, heads, queries, keys, size = *rng.integers(1, 4, 2), *rng.choice([1, 5, 16, 19], 3)
    arrays = [floats(rng, batch, count, heads, size) / 2 for count in (queries, keys, keys)]
    allowed = rng.random((batch, 1, queries, keys)) < 0.7
    allowed[0, 0, 0] = False

    def function(query, key, value, allowed):
        options = [{}, {"is_causal": True}, {"attn_mask": allowed}, {"attn_mask": allowed[0, 0] * 2.0, "scale": 0.3}]
        value = value[..., :1] if seed > 7 else value  # torch then takes its other path
        return F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in (query, key, value)), **options[seed % 4])

    assert_matches_torch(with_gradients(function), *arrays, allowed, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("training", [True, False])
def test_torchs_transformer_layer(training):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True).train(training)
    x, padding = floats(np.random.default_rng(0), 3, 5, 8), np.arange(5) >= np.array([[5], [2], [1]])

    def function(x, padding):
        return layer(x, src_key_padding_mask=padding)

    both = with_gradients(function, list(layer.parameters())) if training else torch.no_grad()(function)
    assert_matches_torch(both, x, padding, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("rows", [5, 35])
@pytest.mark.parametrize("length", [1, 2, 7, 16, 37])
def test_softmax_and_its_gradient_with_illegal_entries(length, rows):
    x = floats(np.random.default_rng(length), rows, length)
    x[0], x[1, -1], x[2, 0], x[3, ::2], x[4, 0] = -np.inf, np.nan, np.inf, -np.inf, 1e20
    for function in (torch.softmax, torch.log_softmax):
        assert_matches_torch(with_gradients(lambda x, function=function: function(x, 1)), x)


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("reduce", ["amax", "amin", "sum", "mean"])
def test_scattered_reductions_and_their_gradients(reduce, include_self):
    rng = np.random.default_rng(0)
    nodes, messages, targets = floats(rng, 6, 19).round(), floats(rng, 11, 19).round(), rng.integers(5, size=(11, 19))

    def function(nodes, messages, targets):
        indices = targets, targets[:, :1].expand(-1, 19)
        return torch.stack(
            [nodes.scatter_reduce(0, each, messages, reduce, include_self=include_self) for each in indices]
        )

    assert_matches_torch(with_gradients(function), nodes, messages, targets)
    messages[:3] = rng.choice(SPECIALS[:7], (3, 19))
    program = assert_matches_torch(function, nodes, messages, targets)
    program.inputs["2"][4, 0] = 6
    with pytest.raises(IndexError, match="out of range"):
        program()


@pytest.mark.parametrize("seed", range(4))
def test_a_network_of_them_all_stays_on_the_tape_from_an_example_of_equal_rows_on(seed):
    """Equal rows have no variance, so normalising them blows rounding errors up."""
    torch.manual_seed(seed)
    net = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.Conv2d(8, 8, 1)),
        *(nn.GroupNorm(2, 8), nn.AdaptiveAvgPool2d(2), nn.Flatten(2)),
        *(nn.TransformerEncoderLayer(4, 2, 8, 0.1 * (seed % 2), batch_first=True), nn.Flatten(), nn.BatchNorm1d(32)),
    )
    optimizer, x = Adam(net.parameters(), 1e-3), floats(np.random.default_rng(seed), 16, 3, 6, 7)

    def update(x):
        return optimizer.minimize((net(x) - x.flatten(1)[:, :32]).square().mean())

    program = taped(update, x * 0)
    for _ in range(3):
        program(named([x]))
        assert program.verify()
    assert program.callbacks == ()


def dropping(engine):
    def function(batch):
        x = batch["x"].requires_grad_()
        y = F.dropout(x, 0.25)
        return {"y": y, "slope": torch.autograd.grad(y.sum(), x)[0], "planes": F.dropout1d(x, 0.5)}

    return engine.record(function, {"x": np.ones((200, 100), np.float32)})


def test_dropout_keeps_its_share_anew_in_each_run_and_its_gradient_has_the_same_mask():
    program = dropping(Engine("tape", seed=1))
    first, second = copy.deepcopy(program()), program()
    assert program.callbacks == ()
    np.testing.assert_allclose(np.unique(first["y"]), [0, 4 / 3])
    assert (first["y"] > 0).mean() == pytest.approx(0.75, abs=0.01)
    assert (first["y"] * second["y"] > 0).mean() == pytest.approx(0.75**2, abs=0.01)
    np.testing.assert_array_equal(first["slope"], first["y"])
    assert set(first["planes"].sum(1)) == {0, 200}


def test_dropout_follows_the_engines_seed_on_both_back_ends_and_torchs_generator_outside_them():
    tape, eager, other = (dropping(Engine(*each))()["y"] for each in (("tape", 1), ("eager", 1), ("tape", 2)))
    np.testing.assert_array_equal(tape, eager)
    assert (tape != other).any()
    torch.manual_seed(0)
    expected = torch.empty(99).bernoulli_(0.5, generator=torch.Generator().manual_seed(0)) * 2
    torch.testing.assert_close(F.dropout(torch.ones(99)), expected)
