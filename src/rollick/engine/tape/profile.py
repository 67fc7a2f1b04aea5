"""Where a tape spends its time."""

import time
from typing import NamedTuple

import numpy as np

from rollick.engine.recording.journal import Journal
from rollick.engine.routines import Chain, bound
from rollick.engine.tape.callbacks import Callback
from rollick.engine.tape.table import Tape


class Timing(NamedTuple):
    kernel: str
    #: Of its operands, the results first.
    shapes: tuple[tuple[int, ...], ...]
    microseconds: float
    #: Those of matrix products and convolutions only.
    multiplications: int


def profile(tape: Tape, runs: int) -> list[Timing]:
    """Medians, in the tape's order, less what a call that does nothing takes."""
    steps = [step for step in dict.fromkeys(tape.steps) if not step.is_guard]
    kernels = [name for step in steps for name in [each.kernel for each in step.launches()] or [step.name]]
    kept = [(step, call) for step, call in zip(tape.steps, tape.calls, strict=True) if not step.is_guard]
    nothing = Chain()
    calls = [nothing.call, *(bound(*call) for _, call in kept)]
    times = np.zeros((runs, len(calls)))
    with Journal() as journal:
        tape.protect(journal)
        for run in range(runs):
            marks = [time.perf_counter_ns()]
            for call in calls:
                if call():
                    raise RuntimeError("The program fails on its present inputs, so it cannot be profiled.")
                marks.append(time.perf_counter_ns())
            times[run] = np.diff(marks) / 1000
    medians = np.median(times[:, 1:], axis=0)
    medians -= min(np.median(times[:, 0]), medians.min(initial=np.inf))
    return [
        Timing(
            f"torch.{kernel}" if isinstance(step, Callback) else kernel,
            tuple(view.shape for view in step.operands),
            float(median),
            step.multiplications,
        )
        for (step, _), kernel, median in zip(kept, kernels, medians, strict=True)
    ]
