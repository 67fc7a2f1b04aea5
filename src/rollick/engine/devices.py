"""Programs whose tensors live on a GPU. Inputs and outputs stay NumPy arrays, and cross in their own types."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rollick.engine.errors import RecordingRefused
from rollick.engine.memory import Kind
from rollick.engine.primitives import Primitive, watching
from rollick.engine.program import Program
from rollick.engine.recording.guards import Fingerprint
from rollick.engine.recording.journal import Journal
from rollick.engine.recording.trace import Trace
from rollick.engine.recording.trial import Function, Trial
from rollick.engine.tape.table import Tape

#: The primitives that need the host: they draw noise there, or decide whether the run goes on.
_ON_HOST = ("draw", "checked_norm", "stop")
_WARM_UPS = 3  # libraries choose their kernels and allocate on their first calls, which a capture must not see


def on_device(values: Tensor, device: torch.device) -> Tensor:
    """Apple's GPUs have no doubles."""
    return (values.float() if device.type == "mps" and values.dtype == torch.float64 else values).to(device)


class DeviceProgram(Program):
    """It runs eagerly on its device, or with `capture` as CUDA graphs if the function can be recorded."""

    def __init__(
        self, function: Function, example: Mapping[str, np.ndarray], name: str, device: torch.device, capture: bool
    ) -> None:
        def moved(batch: dict[str, Tensor]) -> Mapping[str, Tensor]:
            return function({key: on_device(value, device) for key, value in batch.items()})

        self._capture, self._runner = capture, _Runner(function, example, name, device)
        super().__init__(moved, example, name, "eager")

    @property
    def backend(self) -> str:
        return self._runner.device.type + ("" if self._runner.captures else " eager")

    @property
    def is_replayed(self) -> bool:
        return self._runner.captures

    def _adopt(self, trial: Trial, fingerprint: Fingerprint) -> None:
        super()._adopt(trial, fingerprint)
        self._runner.start_over(self._capture and self.reason is None, trial.trace)

    def _settle(self, tape: Tape | None, trial: Trial) -> None:
        """A graph repeats what it saw, as a tape does, so what one refuses the other must."""
        super()._settle(None, trial)
        if trial.trace.makes_tensors:
            trial.trace.refuse("it makes a tensor from Python numbers, which a graph cannot copy in; keep a buffer")
        self.reason = trial.trace.refusal if self._capture else None
        if self.reason and self.is_replayed:
            self._runner.start_over(False, trial.trace)
            self._warn()

    def _call(self, batch: dict[str, Tensor]) -> Mapping[str, Tensor]:
        return self._runner(batch)


class _HostCall(NamedTuple):
    primitive: Primitive
    arguments: dict[str, Any]
    #: The tensor that later graphs read its result from.
    result: Tensor | None

    def replay(self) -> None:
        with torch.no_grad():
            result = self.primitive.function(**self.arguments)
            if self.result is not None:
                self.result.copy_(result)


class _Runner:
    """The function on the device, as a function of tensors on the host."""

    def __init__(self, function: Function, example: Mapping[str, np.ndarray], name: str, device: torch.device) -> None:
        self.device, self._function, self._name = device, function, name
        self._inputs = {key: on_device(torch.from_numpy(np.array(value)), device) for key, value in example.items()}
        self.start_over(False, Trace())

    def start_over(self, captures: bool, trace: Trace) -> None:
        self.captures, self._trace = captures, trace
        self._runs = 0
        self._steps: list[Any] = []
        self._outputs: Mapping[str, Tensor] = {}

    def __call__(self, batch: dict[str, Tensor]) -> Mapping[str, Tensor]:
        for key, value in batch.items():
            self._inputs[key].copy_(value.to(self._inputs[key].dtype))
        if not self._steps:
            self._runs += 1
            if not self.captures or self._runs <= _WARM_UPS:
                return self._function(dict(self._inputs))
            self._capture()
        for step in self._steps:
            step.replay()
        return self._outputs

    def _capture(self) -> None:
        """In a run that goes past every stop and is then undone, as a trial is, so that one capture serves for good."""
        with Journal() as journal:
            for buffer in {view.buffer for node in self._trace.nodes for view in node.written}:
                if buffer.kind is Kind.OUTSIDE:
                    journal.keep(buffer.storage)
            for tensor in self._inputs.values():
                journal.keep(tensor.untyped_storage())
            stream = torch.cuda.Stream()
            torch.cuda.synchronize()
            try:
                with torch.cuda.stream(stream), _graphs() as steps:
                    outputs = {key: value.detach() for key, value in self._function(dict(self._inputs)).items()}
            except RuntimeError as error:
                raise RecordingRefused(f"{self._name} cannot be a CUDA graph: {error}. Use engine=eager.") from error
            finally:
                torch.cuda.synchronize()
        self._steps, self._outputs = steps, outputs


@contextmanager
def _graphs() -> Iterator[list[Any]]:
    """Captures what runs within it as CUDA graphs, with the calls that need the host between them."""
    steps: list[Any] = []
    pool = torch.cuda.graph_pool_handle()

    def begin() -> None:
        steps.append(torch.cuda.CUDAGraph())
        steps[-1].capture_begin(pool)

    def end() -> None:
        with warnings.catch_warnings(action="ignore"):  # of an empty graph, as between two draws
            steps[-1].capture_end()
        steps[-1].replay()  # since capturing computes nothing

    def observe(primitive: Primitive, arguments: dict[str, Any]) -> Any:
        if primitive.name not in _ON_HOST:
            return primitive.function(**arguments)
        end()
        try:
            result = primitive.function(**arguments)
            steps.append(_HostCall(primitive, arguments, result))
        finally:
            begin()
        return result

    begin()
    try:
        with watching.through(observe):
            yield steps
    finally:
        end()
