"""Programs, and the routines that call them, on each back end."""

import copy
import ctypes

import numpy as np
import pytest
import torch
from scipy import stats

from rollick.engine import Engine, Every, Loop, Noise, stop_if


@pytest.fixture(params=["tape", "eager"])
def engine(request):
    return Engine(request.param)


def from_c(routine):
    return ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(routine.address)(routine.context)


def counter(engine, limit=np.inf):
    count = torch.zeros(())

    def function(_):
        count.add_(1)
        doubled = count * 2
        stop_if(count > limit)
        return {"doubled": doubled}

    return engine.record(function, {}), count


def test_inputs_and_outputs_stay_where_they_are(engine):
    example = {"x": np.zeros((2, 3), np.float32).T, "n": np.zeros((), np.uint8)}
    program = engine.record(lambda batch: {"y": batch["x"].t() * batch["n"], "best": batch["x"].argmax()}, example, "f")
    x, outputs = program.inputs["x"], dict(program.outputs)
    x[1], program.inputs["n"][...] = (1, 2), 3
    assert from_c(program) == 0
    assert (outputs["y"].tolist(), outputs["best"].tolist()) == ([[0, 3, 0], [0, 6, 0]], 3)
    assert program({"x": 1, "n": 2})["y"] is outputs["y"]
    assert (outputs["y"] == 2).all()
    assert all(each.flags.c_contiguous and each.dtype == np.float32 for each in (x, *outputs.values()))
    assert (program.name, program.backend, program.reason, engine.programs) == ("f", engine.backend, None, [program])
    assert not example["x"].any()


def test_tensors_from_outside_are_read_live_with_no_call_to_prepare(engine):
    layer, gain, offset = torch.nn.Linear(20, 20), torch.tensor(1.0), np.zeros((), np.float32)
    x = torch.rand(64, 20)

    def function(batch):
        return {"y": layer(batch["x"]) * gain + shift}

    shift = torch.from_numpy(offset)
    program = engine.record(function, {"x": x.numpy()})
    program()
    layer.load_state_dict(torch.nn.Linear(20, 20).state_dict())
    gain.fill_(2)
    offset[...] = 5
    from_c(program)
    np.testing.assert_allclose(program.outputs["y"], layer(x).detach() * 2 + 5, rtol=1e-5)


def test_a_stop_keeps_earlier_writes_and_the_last_outputs(engine):
    program, count = counter(engine, limit=2)
    assert [program.run() for _ in range(3)] == [0, 0, 1]
    assert (count.item(), program.outputs["doubled"]) == (3, 4)


def test_a_loop_counts_whole_rounds_and_ends_at_a_stop(engine):
    (first, firsts), (second, seconds), (third, thirds) = counter(engine), counter(engine, limit=7), counter(engine)
    loop = Loop([first, Loop([second]), third])
    assert [loop.run(0), loop.run(5), loop.run(5)] == [0, 5, 2]
    assert [firsts.item(), seconds.item(), thirds.item()] == [8, 8, 7]


def test_every_keeps_its_phase_through_a_checkpoint(engine):
    program, count = counter(engine)
    every, resumed = Every(3, program), Every(3, program)
    Loop([every]).run(8)
    resumed.load_state_dict(every.state_dict())
    assert count.item() == 2
    from_c(resumed)
    assert count.item() == 3


def test_a_failure_is_negative_from_c_and_an_exception_from_python(engine):
    table = torch.arange(3.0)
    program = engine.record(lambda batch: {"y": table[batch["i"].long()]}, {"i": np.zeros(1, np.int8)})
    program.inputs["i"][0] = 3
    assert from_c(program) < 0
    for action in (program.raise_failure, program, Loop([counter(engine)[0], Every(1, program)]).run):
        with pytest.raises(IndexError):
            action()
    assert program({"i": -1})["y"] == 2


def test_the_callers_grad_mode_does_not_reach_the_function(engine):
    weight = torch.nn.Parameter(torch.tensor(3.0))
    with torch.inference_mode():
        program = engine.record(lambda _: {"slope": torch.autograd.grad(weight * weight, weight)[0]}, {})
        assert program()["slope"] == 6


def test_misuse_is_named(engine):
    with pytest.raises(ValueError, match="auto, tape, eager"):
        Engine("quick")
    with pytest.raises(TypeError, match="dict of tensors"):
        engine.record(lambda _: torch.zeros(1), {})
    with pytest.raises(ValueError, match="one value"):
        engine.record(lambda _: stop_if(torch.zeros(2)), {})
    with pytest.raises(TypeError, match="Record another"):
        copy.deepcopy(counter(engine)[0])


def test_noise_is_the_same_in_and_out_of_a_program_and_resumes(engine):
    noise, twin = Noise(5), Noise(6)
    program = engine.record(lambda _: {"a": noise.normal((3, 7)), "unread": noise.uniform([2])[:0]}, {})
    first = program()["a"].copy()
    twin.load_state_dict(noise.state_dict())
    assert program()["a"].tolist() == twin.normal((3, 7)).tolist() != first.tolist()
    twin.reseed(5)
    assert twin.normal((3, 7)).tolist() == first.tolist()


@pytest.mark.parametrize(("kind", "law"), [("normal", stats.norm), ("uniform", stats.uniform)])
def test_noise_follows_its_law_within_a_draw_between_draws_and_between_seeds(kind, law):
    noise = Noise(0)
    within = getattr(noise, kind)([200_000]).numpy()
    between = np.array([getattr(noise, kind)([2]).numpy() for _ in range(5000)])
    seeds = np.array([getattr(Noise(seed), kind)([2]).numpy() for seed in range(2000)])
    for sample in (within, between.ravel(), seeds.ravel(), between[:, 0], seeds[:, 0]):
        assert stats.kstest(sample, law.cdf).pvalue > 1e-4
        for values in (sample, np.abs(sample)):
            assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 4.5 / np.sqrt(len(sample))
    assert law.support()[0] < within.min() and within.max() < law.support()[1]
