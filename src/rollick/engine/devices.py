"""Programs whose tensors live on a GPU. Inputs and outputs stay NumPy arrays, and cross in their own types."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rollick.engine.errors import NotFinite, RecordingRefused, Stopped
from rollick.engine.primitives import Primitive, watching
from rollick.engine.program import Program
from rollick.engine.recording.trial import Function, record

#: The primitives that need the host: they draw noise there, or decide whether the run goes on.
_ON_HOST = ("draw", "checked_norm", "stop")
_WARM_UPS = 3  # libraries choose their kernels and allocate on their first calls, which a capture must not see


class DeviceProgram(Program):
    """It runs eagerly on its device, or with `capture` as CUDA graphs if the function can be recorded."""

    def __init__(
        self, function: Function, example: Mapping[str, np.ndarray], name: str, device: torch.device, capture: bool
    ) -> None:
        def moved(batch: dict[str, Tensor]) -> Mapping[str, Tensor]:
            return function({key: value.to(device) for key, value in batch.items()})

        super().__init__(moved, example, name, "eager")
        self._moved, self._capture = moved, capture
        self._function = self._runner = _Runner(function, example, name, device)
        self._decide()

    @property
    def backend(self) -> str:
        return self._runner.device.type + ("" if self._runner.captures else " eager")

    def prepare(self) -> None:
        if self._runner.captures and self._fingerprint.has_changed():
            self._adopt(*record(self._moved, self.inputs))
            self._decide()

    def _decide(self) -> None:
        """A graph repeats what it saw, as a tape does, so what one refuses the other must."""
        self.reason = self._trace.refusal if self._capture else None
        self._runner.start_over(self._capture and self.reason is None)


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
        self._inputs = {key: torch.from_numpy(np.array(value)).to(device) for key, value in example.items()}
        self.start_over(False)

    def start_over(self, captures: bool) -> None:
        self.captures = captures
        self._runs = 0
        self._steps: list[Any] = []
        self._outputs: Mapping[str, Tensor] = {}

    def __call__(self, batch: dict[str, Tensor]) -> Mapping[str, Tensor]:
        for key, value in batch.items():
            self._inputs[key].copy_(value)
        if self._steps:
            for step in self._steps:
                step.replay()
            return self._outputs
        self._runs += 1
        if not self.captures or self._runs <= _WARM_UPS:
            return self._function(dict(self._inputs))
        return self._run_and_capture()

    def _run_and_capture(self) -> Mapping[str, Tensor]:
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        try:
            with torch.cuda.stream(stream), _Capture() as capture:
                outputs = {key: value.detach() for key, value in self._function(dict(self._inputs)).items()}
        except (Stopped, NotFinite):
            raise
        except RuntimeError as error:
            raise RecordingRefused(f"{self._name} cannot be a CUDA graph: {error}. Use engine=eager.") from error
        finally:
            torch.cuda.synchronize()
        self._steps, self._outputs = capture.steps, outputs
        return outputs


class _Capture:
    """Turns one real run into graphs, with the calls that need the host between them.

    Capturing computes nothing, so each graph is replayed as soon as it ends.
    """

    def __init__(self) -> None:
        self.steps: list[Any] = []
        self._pool = torch.cuda.graph_pool_handle()
        self._graph: Any = None

    def __enter__(self) -> "_Capture":
        self._begin()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._graph is not None:
            self._end()

    def _begin(self) -> None:
        self._graph = torch.cuda.CUDAGraph()
        self._graph.capture_begin(self._pool)
        watching.observer = self._observe

    def _end(self) -> None:
        graph, self._graph, watching.observer = self._graph, None, None
        with warnings.catch_warnings(action="ignore"):  # of an empty graph, as between two draws
            graph.capture_end()
        graph.replay()
        self.steps.append(graph)

    def _observe(self, primitive: Primitive, arguments: dict[str, Any]) -> Any:
        if primitive.name not in _ON_HOST:
            return primitive.function(**arguments)
        self._end()
        result = primitive.function(**arguments)
        self.steps.append(_HostCall(primitive, arguments, result))
        self._begin()
        return result
