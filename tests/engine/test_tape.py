"""Whole functions on the tape: layers and their gradients, views and writes in place, calls back into torch."""

import numpy as np
import pytest
import torch
from support.tapes import assert_matches_torch, floats, taped, with_gradients
from torch import distributions, nn
from torch.nn import functional as F


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def rows(*shape):
    return floats(np.random.default_rng(sum(shape)), *shape)


ACTIVATIONS = [nn.Tanh(), nn.ReLU(), nn.ReLU(True), nn.ELU(), nn.ELU(0.5, True), nn.LeakyReLU(), nn.GELU(), nn.SiLU()]


@pytest.mark.parametrize(
    "activation", [*ACTIVATIONS, nn.Softplus(), nn.Softsign(), nn.Sigmoid(), nn.LayerNorm(20)], ids=repr
)
def test_a_network_and_its_first_and_second_derivatives(activation):
    net = nn.Sequential(nn.Linear(5, 20), activation, nn.Linear(20, 20), activation, nn.Linear(20, 3))
    for order in (1, 2):
        function = with_gradients(lambda x: net(x).log_softmax(1), list(net.parameters()), order)
        assert_matches_torch(function, rows(9, 5), rtol=1e-3, atol=1e-4)


DIFFERENTIABLE = {
    "cat and stack": lambda x: torch.stack([torch.cat([x, x.exp()], 1), torch.cat([x * 2, x], 1)], 1),
    "slices": lambda x: x[1:4, ::1][:, 2:5] * x[0, :3] + x[-1, -1] + x.chunk(2, 1)[1][:3],
    "unbind": lambda x: sum(part * index for index, part in enumerate(x.unbind(1))),
    "reshape of a transpose": lambda x: x.t().reshape(5, 6).tanh(),
    "flip, pad and repeat": lambda x: F.pad(x.flip(0, 1), (1, 2, 0, 3), value=0.5).repeat(2, 1, 2),
    "extremes": lambda x: x.max(1).values + x.amin(1) + x.max() + torch.minimum(x[:, 0], x[:, 1]),
    "moments": lambda x: (x - x.mean()) / (x.std() + 1e-8) + x.var(0) + x.norm(dim=1, keepdim=True),
    "softmax": lambda x: x.softmax(0) + x.logsumexp(1, keepdim=True) + x.cumsum(1),
    "clamp and where": lambda x: torch.where(x > 0, x.clamp(-1, 1), x.abs().sqrt()) + F.hardtanh(x),
    "losses": lambda x: F.mse_loss(x[0], x[1]) + F.huber_loss(x[1], x[2]) + F.smooth_l1_loss(x[3], x[4], beta=0.5),
    "gather": lambda x: x.gather(1, x.argmax(1, keepdim=True)) + x.index_select(0, x.argmin(0)[:5]),
    "fancy indices": lambda x: x[x.argmax(0), -1 - x.argmin(0)] + x[:, x.argmax(1)].sum() + x[x.argmin(0)],
    "embedding": lambda x: F.embedding(x.argmax(0).view(2, 3), x, padding_idx=1),
    "normal": lambda x: (d := distributions.Normal(x, x[0].exp())).log_prob(x * 0.5) + d.entropy(),
    "categorical": lambda x: (d := distributions.Categorical(logits=x)).log_prob(x.argmin(1)) + d.entropy(),
    "beta": lambda x: (d := distributions.Beta(x.exp() + 1, x * x + 1)).log_prob(x.sigmoid()) + d.entropy(),
    "bernoulli": lambda x: (d := distributions.Bernoulli(logits=x)).log_prob((x > 1).float()) + d.entropy(),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_function_and_its_gradient(name):
    assert_matches_torch(with_gradients(DIFFERENTIABLE[name]), rows(5, 6) / 2, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.LSTMCell, nn.GRUCell])
def test_recurrent_layers(kind):
    layer = kind(5, 18)

    def function(x):
        if kind in (nn.LSTM, nn.GRU):
            return layer(x)[0]
        state = None
        for step in x:
            state = layer(step, state)
        return state[0] if kind is nn.LSTMCell else state

    assert_matches_torch(with_gradients(function, list(layer.parameters())), rows(4, 3, 5), atol=1e-4)


def test_writes_through_views_reach_every_alias():
    def function(x):
        y = x * 2
        before = y.clone()
        left, right = y.split([2, 4], 1)
        left.sigmoid_()
        y[1:3] += 1
        right[0].copy_(x[:4, 0])
        y.t()[5].zero_()
        table = torch.zeros(5, 6)
        untouched = table + x
        table[:, 2] = x[:, 0]
        total = torch.tensor(1.0)
        total += x.sum()
        return y, before, left, table, untouched, total, y.unsqueeze_(0)

    assert_matches_torch(function, rows(5, 6))


@pytest.mark.parametrize("seed", range(40))
def test_a_random_program_of_views_copies_products_and_writes(seed):
    """Whatever the simplifier removes, moves or overlays in memory, the results stay torch's."""
    moves = [
        lambda a, b: a.clone(),
        lambda a, b: a.t(),
        lambda a, b: a.t().contiguous(),
        lambda a, b: a @ b / 8,
        lambda a, b: (a @ b).relu(),
        lambda a, b: a + (a @ b).clamp(-1, 1) @ b,
        lambda a, b: torch.cat([a[:, :3].tanh(), b[:, 3:] * 2], 1),
        lambda a, b: torch.cat([a[:5] + 1, (b @ a)[:3]]),
        lambda a, b: torch.stack([a, b], 1).view(16, 8)[4:12].clone(),
        lambda a, b: a.sum(0) + b.reshape(4, 16).amax(0)[:8, None],
        lambda a, b: a.clone().gather(1, (b.t() > 0.1234).long()),
        lambda a, b: a.mul_(0.5),
        lambda a, b: (a[2:4].copy_(b[5:7].clone()), a)[1],
        lambda a, b: torch.tril(a) + b,
    ]
    plan = np.random.default_rng(seed).integers(1000, size=(14, 3)).tolist()

    def function(x, y):
        pool = [x + 0, y + 0]
        for move, a, b in plan:
            pool.append(moves[move % len(moves)](pool[-1 - a % min(3, len(pool))], pool[b % len(pool)]))
        return pool[-1], pool[-2], pool[7]

    x, y = rows(2, 8, 8) / 4
    expected = function(torch.tensor(x), torch.tensor(y))
    for found, value in zip(taped(function, x, y)().values(), expected, strict=True):
        np.testing.assert_allclose(found, value, 1e-4, 1e-5 * value.abs().max().item())


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_pooling_between_convolutions(layout):
    net = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 4, 2), nn.Flatten(), nn.Linear(16, 2)
    )
    net.to(memory_format=layout)
    pictures = np.random.default_rng(0).integers(256, size=(5, 9, 9, 3), dtype=np.uint8)
    assert_matches_torch(
        with_gradients(lambda x: net(x.permute(0, 3, 1, 2) / 255), list(net.parameters())),
        pictures,
    )


def test_torchs_own_draws_follow_its_generator():
    def function(x):
        return x + torch.randn_like(x)

    x, state = rows(8, 4), torch.get_rng_state()
    program = taped(function, x)
    found = [program()["0"].copy() for _ in range(3)]
    torch.set_rng_state(state)
    np.testing.assert_allclose(found, [function(torch.tensor(x)) for _ in range(3)], 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("function", "callbacks"),
    [
        (lambda x: x.div(0.3, rounding_mode="floor"), ("div",)),
        (lambda x: F.gelu(x, approximate="tanh"), ("gelu",)),
        (lambda x: x.round(decimals=1), ("round",)),
        (lambda x: x.norm(p=3), ("linalg_vector_norm",)),
        (lambda x: (x.double() + 1e9 - 1e9).float(), ("_to_copy", "add", "sub")),
        (lambda x: (x.long() + 2**40).abs() - 2**40, ("abs",)),
        (lambda x: x.sort(1).values[:, 1:] * 2, ("sort",)),
    ],
)
def test_what_no_kernel_covers_is_left_to_torch_and_never_approximated(function, callbacks):
    assert_matches_torch(function, rows(5, 6), callbacks=callbacks)


def test_an_error_in_a_call_back_comes_out_as_itself():
    program = taped(lambda x: torch.multinomial(x, 1), np.ones(3, np.float32))
    with pytest.raises(RuntimeError, match="probability"):
        program({"0": np.full(3, np.nan)})


def test_empty_tensors_take_part():
    assert_matches_torch(lambda x, none: (torch.cat([x, none], 1), none * 2), rows(3, 2), rows(3, 0))


def test_a_layer_is_one_kernel_and_what_nothing_reads_is_dropped():
    layer = nn.Linear(32, 32)
    program = taped(lambda x: (x.exp(), layer(x).relu().clone())[1], rows(1, 32))
    assert [timing.kernel.partition(".")[0] for timing in program.profile(1)] == ["dot"]
