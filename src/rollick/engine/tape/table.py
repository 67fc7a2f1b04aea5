"""A tape: the rows of its kernels, the memory that they point to, and the list of calls that runs them."""

import ctypes
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from rollick.engine.errors import NotFinite
from rollick.engine.kernels import BAD_INDEX, NOT_FINITE
from rollick.engine.kernels.library import address_of
from rollick.engine.memory import Buffer, Kind, View
from rollick.engine.recording.journal import Journal
from rollick.engine.recording.trace import Trace
from rollick.engine.routines import Call, Chain, InPython
from rollick.engine.tape.arena import LINE, last_uses, layout
from rollick.engine.tape.callbacks import Callback, Returned, performer
from rollick.engine.tape.lowering import lower
from rollick.engine.tape.products import planned
from rollick.engine.tape.simplifying import simplified
from rollick.engine.tape.splitting import split
from rollick.engine.tape.steps import Launch, Step


def aligned(size: int) -> np.ndarray:
    """Zero bytes that begin on a cache line."""
    raw = np.zeros(size + LINE, np.uint8)
    start = -raw.ctypes.data % LINE
    return raw[start : start + size]


class Tape:
    def __init__(self, trace: Trace, outputs: Mapping[str, np.ndarray]) -> None:
        targets = {key: _output(array) for key, array in outputs.items()}
        steps = planned(simplified(lower(trace, targets)))
        self._offsets, size = layout(steps)
        self._arena = torch.from_numpy(aligned(size)).untyped_storage()
        self._start = self._arena.data_ptr()
        for buffer, offset in self._offsets.items():
            if buffer.kind is Kind.CONSTANT:
                ctypes.memmove(self._start + offset, buffer.storage.data_ptr(), buffer.size)
        #: The step that each call belongs to.
        self.steps: list[Step] = []
        self.calls: list[Call] = []
        self._performers: dict[Step, InPython] = {}
        self._write_table(list(map(split, steps)))
        self.callbacks = tuple(dict.fromkeys(step.name for step in self._performers))

    def protect(self, journal: Journal) -> None:
        """Have the journal undo all that a run of this tape does."""
        for step in self.steps:
            for view in step.operands[: step.writes]:
                if view.buffer.kind in (Kind.OUTSIDE, Kind.OUTPUT):
                    journal.keep(view.buffer.storage)
            if isinstance(step, Callback) and step.node.options.get("generator") is not None:
                journal.keep_generator(step.node.options["generator"])

    def rehearse(self) -> bool:
        """Run to the end as a trial run does, past every stop. Returns whether it got there."""
        calls = [call for call, step in zip(self.calls, self.steps, strict=True) if not step.is_guard]
        return not Chain(calls).repeat(1)

    def raise_failure(self, status: int, position: int, program: str) -> None:
        step = self.steps[position]
        if status == NOT_FINITE:
            raise NotFinite
        if status == BAD_INDEX:
            raise IndexError(f"An index is out of range, in a {step.name} of {program}.")
        self._performers[step].raise_failure()

    def _address(self, view: View) -> int:
        """For a tensor that torch has yet to return, only the offset."""
        buffer = view.buffer
        if buffer in self._offsets:
            return self._start + self._offsets[buffer] + view.offset
        return view.offset + (0 if buffer.kind is Kind.RETURNED else buffer.storage.data_ptr())

    def _tensor(self, view: View) -> Tensor:
        if view.buffer in self._offsets:
            return view.tensor(self._arena, self._offsets[view.buffer])
        return view.tensor(view.buffer.storage)

    def _write_table(self, steps: list[Step]) -> None:
        launches = {step: list(step.launches()) for step in steps}
        self._table = np.zeros(sum(_length(launch) for each in launches.values() for launch in each), np.int64)
        start = self._table.ctypes.data
        words: list[int] = []
        pointers: defaultdict[Buffer, list[int]] = defaultdict(list)

        def write(launch: Launch) -> Call:
            inner = [word for each in launch.inner for word in write(each)]
            words.extend(inner)
            row = start + 8 * len(words)
            if inner:
                words.extend([row - 8 * len(inner), len(launch.inner)])
            for view in launch.views:
                if view.buffer.kind is Kind.RETURNED:
                    pointers[view.buffer].append(len(words))
                words.append(self._address(view))
            words.extend(launch.numbers)
            call = address_of(launch.kernel), row
            for count, strides in reversed(launch.outer):
                repeated, call = call, (address_of("repeat"), start + 8 * len(words))
                words.extend([row, *repeated, count, len(strides), *strides])
            return call

        calls = {step: list(map(write, own)) for step, own in launches.items()}
        self._table[:] = words
        returned, last = Returned(self._table, pointers), last_uses(steps)
        held: dict[Buffer, None] = {}
        for place, step in enumerate(steps):
            if isinstance(step, Callback):
                held |= dict.fromkeys(view.buffer for view in step.returned.values())
                spent = [buffer for buffer in held if last[buffer] <= place]
                held = {buffer: None for buffer in held if last[buffer] > place}
                self._performers[step] = InPython(performer(step, self._tensor, returned, spent))
                calls[step].append((self._performers[step].address, 0))
            self.calls += calls[step]
            self.steps += [step] * len(calls[step])


def _length(launch: Launch) -> int:
    """How many words of the table it takes."""
    inner = 2 + sum(2 + _length(each) for each in launch.inner) if launch.inner else 0
    return inner + len(launch.views) + len(launch.numbers) + sum(5 + len(strides) for _, strides in launch.outer)


def _output(array: np.ndarray) -> View:
    tensor = torch.from_numpy(array)
    return View.of(tensor, Buffer(array.nbytes, Kind.OUTPUT, tensor.untyped_storage()))
