"""Trial runs of a function, which leave tensors, Python state and random generators as they were."""

import functools
import gc
import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rollick.engine.memory import Buffer, View
from rollick.engine.primitives import watching
from rollick.engine.recording.guards import Fingerprint, Guards, same, tensor_places
from rollick.engine.recording.journal import Journal
from rollick.engine.recording.patches import patches
from rollick.engine.recording.private import members_of, unvalidated_distributions
from rollick.engine.recording.trace import Trace
from rollick.engine.recording.tracer import Runner, Tracer, run_plainly

Function = Callable[[dict[str, Tensor]], Mapping[str, Tensor]]


class Trial(NamedTuple):
    trace: Trace
    outputs: dict[str, np.ndarray]
    #: Each tensor from outside that the function changed in place, and what it then held.
    changes: dict[View, np.ndarray]
    guards: Guards


@contextmanager
def conditions() -> Iterator[None]:
    """What a function runs under on every back end, whatever its caller has set."""
    with torch.inference_mode(False), torch.enable_grad(), unvalidated_distributions():
        yield


def as_tensors(inputs: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    return {key: torch.from_numpy(array) for key, array in inputs.items()}


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().to("cpu", torch.float32, copy=True).numpy()


def contents(view: View) -> np.ndarray:
    return as_array(view.tensor(view.buffer.storage))


def try_out(function: Function, inputs: Mapping[str, np.ndarray], runner: Runner = run_plainly) -> Trial:
    guards = Guards()
    with Journal() as journal, conditions():
        tracer, tensors = Tracer(journal, runner), as_tensors(inputs)
        with watching.through(tracer.observe), patches(tracer), tracer:
            with guards.watching(function):
                results = function(tensors)
            if not isinstance(results, Mapping) or not all(isinstance(each, Tensor) for each in results.values()):
                raise TypeError("A recorded function must return a dict of tensors.")
            results = {key: each.detach().float() for key, each in results.items()}
        trace = tracer.trace
        trace.outputs = {key: view for key, each in results.items() if (view := tracer.view(each)) is not None}
        if (generator := journal.drawn_from()) is not None:
            trace.refuse(f"it draws from {generator}, and a tape would repeat that draw for good; use Noise")
        if _overlap(tracer.outside):
            trace.refuse("it writes to memory that another of its tensors shares through NumPy")
        outside = set() if trace.refusal or trace.device else set(tracer.outside)
        written = dict.fromkeys(view for node in trace.nodes for view in node.written if view.buffer in outside)
        outputs = {key: as_array(each) for key, each in results.items()}
        return Trial(trace, outputs, {view: contents(view) for view in written}, guards)


def _overlap(buffers: list[Buffer]) -> bool:
    spans = {buffer: (buffer.storage.data_ptr(), buffer.storage.data_ptr() + buffer.size) for buffer in buffers}
    return any(
        other is not written and start < spans[written][1] and spans[written][0] < end
        for written in buffers
        if written.rewritten
        for other, (start, end) in spans.items()
    )


@functools.cache
def tracer_fault() -> str | None:
    """Why this version of torch cannot be recorded, as a trial of a function whose effects are known shows."""
    total, module = torch.zeros(2, dtype=torch.float32, device="cpu"), nn.Module()
    module.register_buffer("total", total)
    try:
        trial = try_out(lambda batch: {"y": total[1:].add_(batch["x"]) * 2}, {"x": np.ones(1, np.float32)})
        seen = [node.name for node in trial.trace.nodes], [each.tolist() for each in trial.changes.values()]
        is_watched = any("total" in members for members in members_of(module))
        if seen == (["add_.Tensor", "mul.Tensor"], [[1]]) and not total.any() and is_watched:
            return None
        symptom = "its operations are misread"
    except Exception as error:
        symptom = repr(error)
    return f"PyTorch {torch.__version__} has changed a private call that recording needs ({symptom})"


def _try_unrecorded(function: Function, inputs: Mapping[str, np.ndarray], refusal: str) -> Trial:
    """A trial for the outputs' shapes alone. Nothing tells which tensors it changes, so all are put back."""
    trace, tensors = Trace(), as_tensors(inputs)
    trace.refuse(refusal)
    with Journal() as journal, conditions(), watching.through(lambda called, arguments: called.function(**arguments)):
        for each in gc.get_objects():
            if type(each) in (Tensor, nn.Parameter) and each.layout is torch.strided and not each.is_meta:
                journal.keep(each.untyped_storage())
        outputs = {key: as_array(each) for key, each in function(tensors).items()}
    return Trial(trace, outputs, {}, Guards())


def record(function: Function, inputs: Mapping[str, np.ndarray]) -> tuple[Trial, Fingerprint]:
    """Two runs, which must do the same. What both have touched outlives a call, and the function must not change it."""
    if (fault := tracer_fault()) is not None:
        return _try_unrecorded(function, inputs, fault), Fingerprint([])
    first = try_out(function, inputs)
    tensors = Fingerprint(tensor_places(first.trace.tensors.values()))
    between = {key: reading.place.read() for key, reading in first.guards.found.items()}
    second = try_out(function, inputs)
    trace = second.trace
    trace.refusal = first.trace.refusal or trace.refusal
    lasting = {key: reading for key, reading in first.guards.found.items() if key in second.guards.found}
    changed = sorted(place.name for key, (place, _) in lasting.items() if not same(place.read(), between[key]))
    if changed or tensors.has_changed():
        what = changed[0] if changed else "a tensor's data or requires_grad"
        trace.refuse(f"it changes {what}, and a tape runs no Python; change a tensor in place instead")
    if not trace.refusal and (place := first.trace.difference(trace)) is not None:
        trace.refuse(f"two calls with the same inputs did different things, from {place} on")
    if trace.refusal:
        for reading in lasting.values():
            if not same(reading.place.read(), reading.value):
                reading.place.write(reading.value)
    places = (reading.place for reading in lasting.values())
    return second, Fingerprint(itertools.chain(places, tensor_places(trace.tensors.values())))
