"""Optimisers against `torch.optim`, flat parameters against autograd, and target networks against arithmetic."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

from rollick.engine import Adam, Engine, FlatParameters, NotFinite, RMSprop, Target

X = np.random.default_rng(0).standard_normal((6, 17, 5)).astype(np.float32)


@pytest.fixture(params=["tape", "eager"])
def engine(request):
    return Engine(request.param)


@pytest.fixture
def net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 19), nn.Tanh(), nn.Linear(19, 3))


def loss_of(net, x):
    return (net(x) - 1).square().mean()


def trainer(engine, net, optimizer):
    return engine.record(lambda batch: {"norm": optimizer.minimize(loss_of(net, batch["x"]))}, {"x": X[0] * 0})


def weights(module):
    return parameters_to_vector(module.parameters()).detach().clone()


@pytest.mark.parametrize("limit", [None, 0.5])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Adam, {}),
        (Adam, {"betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
        (RMSprop, {}),
        (RMSprop, {"alpha": 0.9, "eps": 1e-3, "momentum": 0.7}),
    ],
)
def test_steps_equal_those_of_torch_optim(engine, net, kind, options, limit):
    twin = copy.deepcopy(net)
    ours = kind({"first": net[0].parameters(), "last": net[2].parameters()}, 0.01, max_grad_norm=limit, **options)
    groups = [{"params": layer.parameters()} for layer in twin[::2]]
    theirs = getattr(torch.optim, kind.__name__)(groups, lr=0.01, **options)
    program = trainer(engine, net, ours)
    for step, x in enumerate(X, 1):
        theirs.zero_grad()
        loss_of(twin, torch.tensor(x)).backward()
        norm = nn.utils.clip_grad_norm_(twin.parameters(), limit or np.inf)
        theirs.step()
        assert program({"x": x})["norm"] == pytest.approx(norm.item(), rel=1e-4)
        theirs.param_groups[1]["lr"] = 0.02 / step
        ours.set_learning_rate(0.02 / step, "last")
    torch.testing.assert_close(weights(net), weights(twin), rtol=1e-4, atol=1e-5)


def test_tensorflows_rmsprop_starts_at_one_and_keeps_eps_under_the_root(engine):
    weight = nn.Parameter(torch.tensor([1.0]))
    optimizer = RMSprop([weight], 0.1, alpha=0.5, eps=4, tensorflow_style=True)
    engine.record(lambda _: {"norm": optimizer.minimize(3 * weight)}, {})()
    assert weight.item() == pytest.approx(1 - 0.1 * 3 / (0.5 * 1 + 0.5 * 9 + 4) ** 0.5)


@pytest.mark.parametrize(
    "spoil", [lambda weight, x: weight.sum() + x.log(), lambda weight, x: (weight * x).sqrt().sum()]
)
def test_a_loss_or_gradient_that_is_not_finite_changes_nothing(engine, spoil):
    weight = nn.Parameter(torch.ones(3))
    optimizer = Adam([weight], 0.1)
    program = engine.record(lambda batch: {"norm": optimizer.minimize(spoil(weight, batch["x"]))}, {"x": np.float32(0)})
    program({"x": 1})
    before = weight.tolist(), optimizer.state_dict()
    with pytest.raises(NotFinite):
        program({"x": 0})
    np.testing.assert_equal((weight.tolist(), optimizer.state_dict()), before)


def test_two_optimisers_step_in_turn_and_each_moves_only_its_own(engine):
    a, b, unused, frozen = (nn.Parameter(torch.tensor(2.0), requires_grad=index < 3) for index in range(4))
    first, second = Adam([a, unused, frozen], 3.0), Adam([b], 0.5)

    def function(_):
        return {"a": first.minimize(a * b * frozen), "b": second.minimize(a * b)}

    assert engine.record(function, {})() == pytest.approx({"a": 4, "b": 1})
    assert [each.item() for each in (a, b, unused, frozen)] == pytest.approx([-1, 2.5, 2, 2])


def test_freezing_is_followed_and_thawing_what_was_left_out_is_an_error(engine, net):
    net[0].bias.requires_grad_(False)
    program = trainer(engine, net, Adam(net.parameters(), 0.1))
    net[2].requires_grad_(False)
    engine.check()
    before = weights(net[2])
    program({"x": X[0]})
    assert torch.equal(weights(net[2]), before)
    net[0].bias.requires_grad_(True)
    with pytest.raises(RuntimeError, match="frozen"):
        engine.check()
        program()


def test_a_resumed_optimiser_goes_on_bit_for_bit(engine, net):
    optimizer = Adam(net.parameters(), 0.01)
    program = trainer(engine, net, optimizer)
    program({"x": X[0]})
    twin, state = copy.deepcopy(net), optimizer.state_dict()
    program({"x": X[1]})
    resumed = Adam(twin.parameters(), 1.0)
    again = trainer(engine, twin, resumed)
    resumed.load_state_dict(state)
    again({"x": X[1]})
    assert torch.equal(weights(net), weights(twin))
    with pytest.raises(ValueError, match="shape"):
        Adam(net[0].parameters(), 1.0).load_state_dict(state)


def test_channels_last_weights_are_stepped_as_plain_ones_are(engine):
    torch.manual_seed(0)
    plain = nn.Conv2d(3, 4, 2)
    last, pictures = copy.deepcopy(plain).to(memory_format=torch.channels_last), torch.randn(2, 3, 5, 5)
    for layer in (plain, last):
        optimizer = Adam(layer.parameters(), 0.1, eps=0.1)
        engine.record(lambda _, f=layer, o=optimizer: {"norm": o.minimize(loss_of(f, pictures))}, {})()
    torch.testing.assert_close(last.weight, plain.weight)


def test_moments_of_a_dead_unit_never_become_denormal():
    weight = nn.Parameter(torch.ones(1))
    optimizer = Adam([weight], 0.1)
    program = Engine("tape").record(
        lambda batch: {"norm": optimizer.minimize(weight * batch["x"])}, {"x": np.float32(1)}
    )
    program()
    for _ in range(850):
        program({"x": 0})
    assert not optimizer.state_dict()["first"].any()


def test_flat_parameters_give_hessian_products_and_take_steps(engine, net):
    twin, x = copy.deepcopy(net), torch.tensor(X[0])
    acting = engine.record(lambda batch: {"y": net(batch["x"])}, {"x": X[0]})
    flat = FlatParameters(net.parameters())
    direction = torch.linspace(-1, 1, len(flat.data))

    def function(_):
        gradient = flat.gradient(loss_of(net, x), create_graph=True)
        product = flat.gradient(gradient @ direction)
        flat.data.sub_(0.1 * direction)
        return {"product": product}

    def loss_at(vector):
        parts = vector.split([each.numel() for each in twin.parameters()])
        given = {name: part.view_as(like) for (name, like), part in zip(twin.named_parameters(), parts, strict=True)}
        return loss_of(lambda x: torch.func.functional_call(twin, given, x), x)

    start = weights(twin)
    expected = torch.autograd.functional.hvp(loss_at, start, direction)[1]
    np.testing.assert_allclose(engine.record(function, {})()["product"], expected, 1e-4, 1e-5)
    nn.utils.vector_to_parameters(start - 0.1 * direction, twin.parameters())
    np.testing.assert_allclose(acting()["y"], twin(x).detach(), 1e-4, 1e-5)


def test_flat_parameters_say_when_another_has_taken_them(net):
    flat = FlatParameters(net.parameters())
    FlatParameters(net[0].parameters())
    with pytest.raises(RuntimeError, match="moved"):
        flat.data.zero_()


def test_a_target_follows_parameters_and_buffers(engine):
    net = nn.BatchNorm1d(5)
    target = Target(net)
    program = engine.record(lambda _: target.follow(0.25) or {}, {})
    net.weight.data.fill_(5)
    net.running_mean.fill_(8)
    net.num_batches_tracked.fill_(2**40 + 1)
    program()
    state = target.state_dict()
    assert (state["weight"][0], state["running_mean"][0], state["num_batches_tracked"]) == (2, 2, 2**40 + 1)
    target.follow(1)
    torch.testing.assert_close(target.module.state_dict(), net.state_dict())
    target.load_state_dict(state)
    assert (target.module.weight[0], net.weight[0], target.module.weight.requires_grad) == (2, 5, False)
