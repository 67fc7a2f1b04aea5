"""A tape is never silently wrong: what it cannot follow is refused, or noticed when it changes."""

import functools
import random
import sys
import time

import numpy as np
import pytest
import torch
from support.runs import assert_same
from torch import nn

import rollick
from rollick.engine import Adam, Engine, Noise, RecordingRefused
from rollick.engine.recording import trial
from rollick.engine.recording.private import schema_of
from rollick.engine.tape.rules import RULES

X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)
GAIN = 1.0


class Model(nn.Module):
    """`body` is its forward pass."""

    def __init__(self, body):
        super().__init__()
        self.body = body
        self.gain, self.calls, self.history = 1.0, 0, []
        self.generator = np.random.default_rng(0)
        self.register_buffer("mean", torch.zeros(3))

    def forward(self, batch):
        return {"y": self.body(self, batch["x"])}


def anneals(model, x):
    model.gain *= 1 - 1e-9
    return x * model.gain


def counts_to_a_threshold(model, x):
    model.calls += 1
    return x * 2 if model.calls > 5 else x


def rebinds_a_buffer(model, x):
    model.mean = 0.9999 * model.mean + 0.0001 * x.mean(0)
    return x - model.mean


def keeps_a_history(model, x):
    model.history.append(x.sum())
    return x * len(model.history)


class ReadsInItsBackwardPass(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * gradient.tolist()[0][0]


def differentiates(_, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(ReadsInItsBackwardPass.apply(x).square().sum(), x)[0]


BAKED_IN = {
    "item": (lambda _, x: x / x.std().item(), "item"),
    "numpy": (lambda _, x: x * float(x.numpy().max()), "numpy"),
    "tolist": (lambda _, x: x * x.tolist()[0][0], "tolist"),
    "numpy's noise": (lambda _, x: x + torch.from_numpy(np.random.rand(3)).float(), "numpy.random"),
    "a branch": (lambda _, x: x / 10 if x.abs().max() > 10 else x, "an if"),
    "a branch through numpy": (lambda _, x: x / 10 if np.abs(np.asarray(x)).max() > 10 else x, "numpy"),
    "slow annealing": (anneals, "Model.gain"),
    "a counter with a threshold": (counts_to_a_threshold, "Model.calls"),
    "a rebound buffer": (rebinds_a_buffer, "Model.mean"),
    "a rare random branch": (lambda _, x: -x if random.random() < 1e-6 else x, "random"),
    "a generator of its own": (lambda model, x: -x if model.generator.random() < 1e-6 else x, "Model.generator"),
    "a growing list": (keeps_a_history, "Model.history"),
    "a tensor of tensors": (lambda _, x: torch.tensor([x.min(), x.max()]), "float"),
    "a backward pass": (differentiates, "tolist"),
    "a mask as an index": (lambda _, x: x[x > 0].sum(), "depends on the data"),
    "equal": (lambda _, x: x * torch.equal(x, -x), "equal"),
}


def random_states():
    return (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        torch.get_rng_state().tolist(),
    )


@pytest.mark.parametrize("name", BAKED_IN)
def test_what_a_tape_would_bake_in_is_refused_and_then_runs_eagerly(name):
    body, reason = BAKED_IN[name]
    model, twin, states = Model(body), Model(body), random_states()
    with pytest.raises(RecordingRefused, match=reason):
        Engine("tape").record(model, {"x": X}, "model")
    program = Engine().record(model, {"x": X}, "model")
    assert (program.backend, random_states()) == ("eager", states)
    assert reason in program.reason
    for step in range(8):
        np.random.seed(step)
        found = program({"x": X * 5 * step + 1})["y"]
        np.random.seed(step)
        np.testing.assert_array_equal(found, twin({"x": torch.tensor(X * 5 * step + 1)})["y"])


def test_a_function_that_does_something_else_each_time_is_refused():
    program = Engine().record(lambda batch: {"y": batch["x"] * time.perf_counter_ns()}, {"x": X})
    assert "different things, from mul" in program.reason


def test_backward_is_refused():
    weight = nn.Parameter(torch.ones(3))
    assert "minimize" in Engine().record(lambda _: weight.sum().backward() or {}, {}).reason


def test_writing_to_memory_that_is_also_read_under_another_name_is_refused():
    memory = np.zeros(4, np.float32)
    whole, half = torch.from_numpy(memory), torch.from_numpy(memory[2:])
    program = Engine().record(lambda _: {"before": half.clone(), "after": whole.add_(1)}, {})
    assert "shares" in program.reason
    assert program()["before"].tolist() == [0, 0]


def _set_global(_):
    globals()["GAIN"] = 3.0


CHANGES = {
    "an attribute": (lambda model, x: x * model.gain, lambda model: setattr(model, "gain", 3.0)),
    "the training flag": (lambda model, x: x * (1 if model.training else 3), nn.Module.eval),
    "a new buffer": (lambda model, x: x * (model.mean + 1), lambda model: setattr(model, "mean", torch.full([3], 2.0))),
    "new data": (lambda model, x: x * (model.mean + 1), lambda model: setattr(model.mean, "data", model.mean + 2)),
    "a list": (lambda model, x: x * (1 + sum(model.history)), lambda model: model.history.append(2)),
    "a global": (lambda _, x: x * GAIN, _set_global),
    "a hook": (lambda _, x: x, lambda model: model.register_forward_hook(lambda _, __, out: {"y": out["y"] * 3})),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_made_between_runs_is_recorded_again_in_place(name, monkeypatch):
    monkeypatch.setitem(globals(), "GAIN", 1.0)
    body, change = CHANGES[name]
    engine, model = Engine("tape"), Model(body)
    program = engine.record(model, {"x": X})
    y, entry = program()["y"], (program.address, program.context)
    change(model)
    engine.check()
    np.testing.assert_array_equal(y, X)
    program.run()
    np.testing.assert_array_equal(y, X * 3)
    assert (program.address, program.context) == entry


def test_a_change_reaches_every_program_that_reads_it_however_late_it_was_recorded():
    engine, gain = Engine("tape"), 1
    early = engine.record(lambda batch: {"y": batch["x"] * gain}, {"x": X})
    engine.check()
    gain = 2
    late = engine.record(lambda batch: {"y": batch["x"] + gain}, {"x": X})
    gain = 1
    engine.check()
    np.testing.assert_array_equal(late()["y"], X + 1)
    gain = 3
    engine.check()
    np.testing.assert_array_equal([early()["y"], late()["y"]], [X * 3, X + 3])


def test_a_variable_of_the_enclosing_function_and_a_layers_own_flag_are_watched():
    engine, gain, dropout = Engine("tape"), 1, nn.Dropout(1.0)
    program = engine.record(lambda batch: {"y": dropout(batch["x"]) * gain}, {"x": X})
    assert not program()["y"].any()
    dropout.eval()
    engine.check()
    np.testing.assert_array_equal(program()["y"], X)
    gain = 2
    engine.check()
    np.testing.assert_array_equal(program()["y"], X * 2)


def test_state_that_the_function_does_not_read_costs_no_new_recording(capsys):
    engine, model = Engine("tape"), Model(lambda model, x: print("called") or x * model.gain)
    engine.record(model, {"x": X})
    capsys.readouterr()
    model.calls, model.gain = 7, float("1.0")
    model.mean += 1
    engine.check()
    assert not capsys.readouterr().out


def test_a_flag_that_the_function_sets_and_restores_is_no_change():
    dropout = nn.Dropout(1.0).eval()

    def function(batch):
        y = dropout.train()(batch["x"])
        dropout.eval()
        return {"y": y}

    assert not Engine("tape").record(function, {"x": X})()["y"].any()
    assert not dropout.training


def test_verify_catches_state_that_no_fingerprint_can_see(tmp_path):
    path = tmp_path / "gain"
    path.write_text("1")
    engines = Engine(), Engine("tape")
    program, _ = (each.record(lambda batch: {"y": batch["x"] * float(path.read_text())}, {"x": X}) for each in engines)
    path.write_text("3")
    with pytest.warns(RuntimeWarning, match="eagerly from now on: it no longer does what was recorded"):
        engines[0].verify()
    np.testing.assert_array_equal(program()["y"], X * 3)
    with pytest.raises(RecordingRefused):
        engines[1].verify()


def test_a_wrong_rule_is_caught_at_once_or_when_real_inputs_show_it(monkeypatch):
    monkeypatch.setitem(RULES, "sin", RULES["tanh"])
    engine = Engine()
    at_once, later = (engine.record(lambda batch: {"y": batch["x"].sin()}, {"x": x}) for x in (X, X * 0))
    assert "disagree" in at_once.reason
    assert later.backend == "tape"
    later({"x": X})
    with pytest.warns(RuntimeWarning, match="disagree"):
        engine.verify()
    np.testing.assert_allclose(later()["y"], np.sin(X), rtol=1e-6)


@pytest.mark.parametrize("value", [0, 0.1, 0.7, 123.456])
def test_an_example_of_equal_values_is_no_reason_to_refuse(value):
    layer = nn.Linear(37, 37)

    def function(batch):
        x = batch["x"]
        ties = torch.stack([layer(x).sum(), layer(x).sum(0).sum(), layer(x).sum(1).sum()]).argmax()
        return {"standard": (x - x.mean()) / (x.std() + 1e-8), "ties": ties, "undefined": (x - x) / (x - x)}

    assert Engine("tape").record(function, {"x": np.full((61, 37), value, np.float32)}).backend == "tape"


@pytest.mark.parametrize("backend", ["tape", "eager"])
def test_recording_verifying_and_profiling_leave_no_trace(backend):
    net = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
    optimizer, noise, own = Adam(net.parameters(), 0.1), Noise(0), torch.Generator()

    def function(batch):
        x = batch["x"].mul_(0.5) + noise.normal(X.shape) + torch.rand(3, generator=own)
        return {"norm": optimizer.minimize(net(x).square().mean())}

    def state():
        parts = net.state_dict(), optimizer.state_dict(), noise.state_dict(), {"own": own.get_state()}
        return [{key: value.tolist() for key, value in part.items()} for part in parts], random_states()

    engine, before, tracer = Engine(backend), state(), sys.gettrace()
    program = engine.record(function, {"x": X})
    assert (state(), program.inputs["x"].tolist(), sys.gettrace()) == (before, X.tolist(), tracer)
    norm, after = float(program()["norm"]), state()
    assert after != before
    engine.verify()
    if backend == "tape":
        program.profile(2)
    assert (state(), float(program.outputs["norm"]), program.backend) == (after, norm, backend)


def test_a_function_that_raises_is_undone_and_torch_is_left_as_it_was():
    total, methods = torch.zeros(()), dict(vars(torch.Tensor))

    def function(_):
        total.add_(1)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        Engine().record(function, {})
    assert (total.item(), dict(vars(torch.Tensor))) == (0, methods)


def test_confirm_tells_a_change_that_outdates_a_tape_from_one_that_does_not():
    engine, model = Engine(), Model(lambda model, x: x * max(model.gain, 1.0))
    program = engine.record(model, {"x": X})
    model.gain = 0.5
    assert engine.confirm() and program.backend == "tape"
    model.gain = 3.0
    with pytest.warns(RuntimeWarning, match="no longer does what was recorded"):
        assert not engine.confirm()
    np.testing.assert_array_equal(program()["y"], X * 3)


@pytest.mark.heavy
@pytest.mark.parametrize("change", ["a call is gone", "writes are no longer declared"])
def test_a_torch_whose_private_calls_have_changed_trains_eagerly(monkeypatch, change):
    def weights(engine):
        settings = {"n_steps": 32, "net_arch": [4], "n_critic_updates": 1, "preset": False}
        with rollick.Trainer("CartPole-v1", "trpo", engine=engine, **settings) as trainer:
            trainer.train(64)
            return trainer.policy.state_dict(), {program.reason for program in trainer.engine.programs}

    def changed(operation):
        return operation._gone if change == "a call is gone" else schema_of(operation)._replace(written=())

    expected, _ = weights("eager")
    monkeypatch.setattr("rollick.engine.recording.tracer.schema_of", changed)
    monkeypatch.setattr(trial, "tracer_fault", functools.cache(trial.tracer_fault.__wrapped__))
    found, (reason,) = weights("auto")
    assert "has changed a private call" in reason
    assert_same(found, expected)
