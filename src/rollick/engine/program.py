"""A recorded function, with inputs and outputs at fixed addresses."""

import functools
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from rollick.engine.comparison import disagreement
from rollick.engine.errors import RecordingRefused, Stopped
from rollick.engine.recording.guards import Fingerprint
from rollick.engine.recording.trace import Trace
from rollick.engine.recording.trial import Function, Trial, as_tensors, conditions, record, try_out
from rollick.engine.routines import Chain, InPython
from rollick.engine.tape.profile import Timing, profile
from rollick.engine.tape.table import Tape, aligned

_programs: "weakref.WeakSet[Program]" = weakref.WeakSet()


def notice_moved(tensors: Sequence[torch.Tensor]) -> None:
    """Point every program that uses these tensors at their new memory, whichever engine recorded it."""
    for program in list(_programs):
        if any(map(program.uses, tensors)):
            program.prepare()


class Program:
    """A recorded function. Compiled code runs it by calling `address` with `context`, holding the GIL."""

    def __init__(self, function: Function, example: Mapping[str, np.ndarray], name: str, backend: str) -> None:
        self.name = name
        self.inputs = {key: _like(np.asarray(value)) for key, value in example.items()}
        #: Why it runs eagerly though the tape was wanted.
        self.reason: str | None = None
        self._function = function
        self._wanted = backend
        self._chain = Chain()
        self._eager = InPython(self._run_eagerly)
        self._tape: Tape | None = None
        self._trace, self.fingerprint = Trace(), Fingerprint([])
        self.address, self.context = self._chain.address, self._chain.context
        trial, fingerprint = record(function, self.inputs)
        self.outputs = {key: _like(np.zeros_like(value)) for key, value in trial.outputs.items()}
        self._adopt(trial, fingerprint)
        _programs.add(self)

    @property
    def backend(self) -> str:
        return "eager" if self._tape is None else "tape"

    @property
    def is_replayed(self) -> bool:
        """Whether a recording runs in the function's place."""
        return self._tape is not None

    @property
    def callbacks(self) -> tuple[str, ...]:
        """The operations for which the tape calls back into torch."""
        return () if self._tape is None else self._tape.callbacks

    def __call__(self, inputs: Mapping[str, Any] | None = None) -> dict[str, np.ndarray]:
        if inputs is not None:
            for key, target in self.inputs.items():
                target[...] = inputs[key]
        if self._chain.call() < 0:
            self.raise_failure()
        return self.outputs

    def run(self) -> int:
        """Run on what is in `inputs`. Returns 1 if `stop_if` ended the run, and otherwise 0."""
        status = self._chain.call()
        if status < 0:
            self.raise_failure()
        return status

    def raise_failure(self) -> None:
        """Raise the exception behind the last negative status."""
        status, _, position = self._chain.interruption
        if self._tape is None:
            self._eager.raise_failure()
        elif status < 0:
            self._tape.raise_failure(status, position, self.name)

    def prepare(self) -> None:
        """Record again if Python state that the function reads has changed. New values in tensors need no such call."""
        if self.is_replayed and self.fingerprint.has_changed():
            self._adopt(*record(self._function, self.inputs))

    def retire(self) -> None:
        """It will not run again, so it need not follow its tensors when they move."""
        _programs.discard(self)

    def uses(self, parameter: torch.Tensor) -> bool:
        return id(parameter) in self._trace.tensors

    def confirm(self) -> bool:
        """False if Python state has changed since the last `prepare`, so that runs since then may have been wrong."""
        if not (self.is_replayed and self.fingerprint.has_changed()):
            return True
        holds = self._holds()
        self.prepare()
        return holds

    def verify(self) -> bool:
        """Hold the recording to a new run of the function, on the present inputs. False if it has proved wrong."""
        self.prepare()
        return not self.is_replayed or self._holds()

    def profile(self, runs: int = 50) -> list[Timing]:
        """The time of each step of the tape, on the present inputs. Nothing is changed."""
        if self._tape is None:
            raise ValueError(f"{self.name} runs eagerly. Use torch.profiler.")
        return profile(self._tape, runs)

    def _holds(self) -> bool:
        trial = try_out(self._function, self.inputs)
        if trial.trace.refusal is None and (place := self._trace.difference(trial.trace)) is not None:
            trial.trace.refuse(f"it no longer does what was recorded, from {place} on")
        self._settle(self._tape, trial)
        return self.is_replayed

    def _adopt(self, trial: Trial, fingerprint: Fingerprint) -> None:
        if _shapes(trial.outputs) != _shapes(self.outputs):
            raise ValueError(f"The outputs of {self.name} have changed their names or shapes. Record a new program.")
        tape = None
        if self._wanted != "eager" and trial.trace.device is not None:
            trial.trace.refuse(f"it uses a tensor on {trial.trace.device}, and the tape runs on the CPU")
        if self._wanted != "eager" and trial.trace.refusal is None:
            try:
                tape = Tape(trial.trace, self.outputs)
            except RecordingRefused as refusal:
                trial.trace.refuse(str(refusal))
            except Exception as fault:
                if self._wanted == "tape":
                    raise
                trial.trace.refuse(f"building its tape ended in {fault!r}")
        self._settle(tape, trial)
        self._trace, self.fingerprint = trial.trace, fingerprint

    def _settle(self, tape: Tape | None, trial: Trial) -> None:
        """Run the tape from now on, if there is nothing against it."""
        if tape is not None and trial.trace.refusal is None:
            problem = disagreement(tape, self.outputs, trial, functools.partial(try_out, self._function, self.inputs))
            if problem is not None:
                trial.trace.refuse(f"the tape and torch disagree: {problem}")
        self.reason = None if self._wanted == "eager" else trial.trace.refusal
        was_taped, self._tape = self._tape is not None, None if self.reason else tape
        self._chain.link([(self._eager.address, 0)] if self._tape is None else self._tape.calls)
        if self.reason and self._wanted == "tape":
            raise RecordingRefused(f"{self.name} cannot go on the tape: {self.reason}.")
        if self.reason and was_taped:
            self._warn()

    def _warn(self) -> None:
        warnings.warn(f"{self.name} runs eagerly from now on: {self.reason}.", RuntimeWarning, stacklevel=1)

    def _call(self, batch: dict[str, torch.Tensor]) -> Mapping[str, torch.Tensor]:
        return self._function(batch)

    def _run_eagerly(self) -> bool:
        try:
            with conditions():
                results = self._call(as_tensors(self.inputs))
        except Stopped:
            return True
        for key, target in self.outputs.items():
            torch.from_numpy(target).copy_(results[key].detach())
        return False

    def __reduce__(self) -> Any:
        raise TypeError("A program holds addresses, so it cannot be copied or pickled. Record another.")


def _like(array: np.ndarray) -> np.ndarray:
    copy = aligned(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _shapes(arrays: Mapping[str, np.ndarray]) -> dict[str, tuple[int, ...]]:
    return {key: array.shape for key, array in arrays.items()}
