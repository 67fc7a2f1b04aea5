"""The device back end: on the CPU with a stand-in for CUDA's graphs, and on a GPU where there is one."""

import contextlib
import gc
import os

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rollick.engine import Adam, Engine, Noise, NotFinite, Target, stop_if
from rollick.engine.devices import DeviceProgram

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA GPU.")


class PretendGraph(TorchDispatchMode):
    """As a CUDA graph, it repeats operations on the same memory, runs no Python, and may not read a value.

    It cannot help computing while it captures, so its first replay does nothing.
    """

    def __init__(self):
        super().__init__()
        self.operations, self.replays = [], 0

    def __torch_dispatch__(self, operation, types, args=(), options=None):
        if operation is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        result = operation(*args, **options or {})
        if not operation.is_view:
            self.operations.append((operation, args, options or {}, result))
        return result

    def capture_begin(self, pool):
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for operation, args, options, result in self.operations if self.replays > 1 else ():
            for old, new in zip(tree_leaves(result), tree_leaves(operation(*args, **options)), strict=True):
                old.copy_(new)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(torch.cuda, "CUDAGraph", PretendGraph)
        monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
        for name in ("Stream", "synchronize", "graph_pool_handle"):
            monkeypatch.setattr(torch.cuda, name, lambda: None)
    return torch.device(request.param)


class Regression:
    """A step with everything that needs the host: noise, a way out, and the optimiser's check."""

    example = {"picture": np.zeros((8, 3), np.uint8), "limit": np.ones((), np.float32)}

    def __init__(self, device):
        torch.manual_seed(0)
        self.network = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1)).to(device)
        self.target, self.noise = Target(self.network), Noise(1).to(device)
        self.optimizer, self.scale = Adam(self.network.parameters(), 1e-2, max_grad_norm=1.0), 1.0

    def step(self, batch):
        seen = batch["picture"].float() / 255 + self.noise.normal((8, 3))
        loss = self.scale * (self.network(seen) - self.target.module(seen) - batch["limit"]).square().mean()
        stop_if(batch["limit"] < 0)
        self.optimizer.minimize(loss)
        self.target.follow(0.1)
        return {"loss": loss}


def course(model, program, limits):
    rng, losses = np.random.default_rng(0), []
    for index, limit in enumerate(limits):
        program.inputs["picture"][:], program.inputs["limit"][...] = rng.integers(256, size=(8, 3)), limit
        model.optimizer.set_learning_rate(1e-2 / (1 + index))
        losses.append((program.run(), float(program.outputs["loss"])))
    return losses


def test_graphs_follow_eager_through_noise_schedules_stops_and_changed_python_state(device):
    plain, placed = Regression(torch.device("cpu")), Regression(device)
    eager = Engine("eager").record(plain.step, plain.example)
    program = DeviceProgram(placed.step, placed.example, "update", device, capture=True)
    # The first stop falls in the run that is captured, and the second in a later replay.
    limits = [1, 1, 1, -1, 2, 3, -1, 1, 2, 1]
    for scale in (1.0, 3.0):
        plain.scale = placed.scale = scale
        program.prepare()
        np.testing.assert_allclose(course(placed, program, limits), course(plain, eager, limits), rtol=1e-3)
        assert (program.backend, len(program._runner._steps)) == (device.type, 7)


def test_a_replay_refuses_a_loss_that_is_not_finite_before_any_weight_moves(device):
    model = Regression(device)
    program = DeviceProgram(model.step, model.example, "update", device, capture=True)
    course(model, program, [1] * 6)
    before = [parameter.clone() for parameter in model.network.parameters()]
    with pytest.raises(NotFinite):
        course(model, program, [np.inf])
    assert all(map(torch.equal, before, model.network.parameters()))


def test_what_a_graph_would_get_wrong_runs_eagerly_and_says_why(device):
    def magnitude(batch):
        return {"y": batch["x"] if batch["x"] > 0 else -batch["x"]}

    program = DeviceProgram(magnitude, {"x": np.ones(1, np.float32)}, "magnitude", device, capture=True)
    assert [program({"x": x})["y"].item() for x in (1, 1, 1, 1, 1, -2)] == [1, 1, 1, 1, 1, 2]
    assert program.backend == f"{device.type} eager"
    assert "reads a tensor's value" in program.reason


def test_a_program_that_always_stops_is_captured_once_and_does_nothing_past_its_stop(device):
    before, after = torch.zeros(2, device=device)

    def step(_):
        stop_if(before.add_(1) > 0)
        after.add_(1)
        return {}

    program = DeviceProgram(step, {}, "step", device, capture=True)
    assert [program.run() for _ in range(6)] == [1] * 6
    assert (before.item(), after.item(), len(program._runner._steps)) == (6, 0, 3)


def test_recording_keeps_no_autograd_node_alive(device):
    model = Regression(device)
    program = DeviceProgram(model.step, model.example, "update", device, capture=True)
    weight = model.network[0].weight
    (weight * 2).grad_fn.next_functions[0][0].metadata["mark"] = True
    gc.collect()
    assert program.is_replayed and not (weight * 2).grad_fn.next_functions[0][0].metadata


def test_a_constant_that_would_be_copied_from_the_host_is_not_captured(device):
    def density(batch):
        return {"y": torch.distributions.Normal(batch["x"], 0.5).log_prob(batch["x"])}

    program = DeviceProgram(density, {"x": np.ones(1, np.float32)}, "density", device, capture=True)
    assert program.backend == f"{device.type} eager" and "Python numbers" in program.reason


def test_verify_catches_graphs_that_no_longer_match_their_function(device, monkeypatch):
    def scaled(batch):
        return {"y": batch["x"] * float(os.environ["GAIN"])}

    monkeypatch.setenv("GAIN", "1")
    program = DeviceProgram(scaled, {"x": np.ones(1, np.float32)}, "scaled", device, capture=True)
    assert [program()["y"].item() for _ in range(5)] == [1] * 5 and program.verify()
    monkeypatch.setenv("GAIN", "3")
    with pytest.warns(RuntimeWarning, match="eagerly from now on"):
        assert not program.verify()
    assert program()["y"].item() == 3
