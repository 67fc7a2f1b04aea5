"""Kernels that reduce or scan one axis of floats.

A row is the result's address and the input's, the numbers of results and of elements in each, the two operands'
strides from result to result, and their strides from element to element.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator

from rollick.engine.kernels.code import DOUBLE, FLOAT, INT, Code, Value, Writer, where
from rollick.engine.kernels.cpu import cpu
from rollick.engine.kernels.elementary import maximum, minimum

Combine = Callable[[Value, Value], Value]
_REDUCTIONS: dict[str, tuple[Combine, float]] = {
    "sum": (operator.add, 0),
    "max": (maximum, -math.inf),
    "min": (minimum, math.inf),
}


def folded(vector: Value, combine: Combine = operator.add, lanes: int = 1) -> Value:
    """Combine the halves of a vector until `lanes` are left."""
    while vector.lanes > lanes:
        half = vector.lanes // 2
        vector = combine(vector.shuffle(range(half)), vector.shuffle(range(half, 2 * half)))
    return vector


def _along(combine: Combine, identity: float, code: Code) -> None:
    """For adjacent elements."""
    out, source, results, length, out_stride, source_stride = code.words(6)
    lanes = cpu().lanes
    for index in code.range(results):
        totals = {width: code.variable(code.constant(identity, FLOAT, width)) for width in (4 * lanes, lanes)}
        for span in code.sweep(length, *totals):
            values = code.load(source + index * source_stride + span.start * 4, span=span)
            if span.mask is not None:
                values = where(span.mask, values, identity)
            totals[span.lanes].value = combine(totals[span.lanes].value, values)
        total = combine(folded(totals[4 * lanes].value, combine, lanes), totals[lanes].value)
        code.store(out + index * out_stride, folded(total, combine))


def _across(combine: Combine, identity: float, widths: tuple[int, ...], code: Code) -> None:
    """For adjacent results, or with a width of 1 for any."""
    out, source, results, length, out_stride, source_stride, _, step = code.words(8)
    for span in code.sweep(results, *widths):
        start = source + span.start * source_stride
        # A single vector would wait for each result before it began the next.
        count = 4 if span.lanes == cpu().lanes else 1
        totals = [code.variable(code.constant(identity, FLOAT, span.lanes)) for _ in range(count)]
        whole = length & -count
        for some, first, stop in ((totals, 0, whole), (totals[:1], whole, length))[: 1 + (count > 1)]:
            for index in code.range(stop, first, len(some)):
                for i, total in enumerate(some):
                    total.value = combine(total.value, code.load(start + (index + i) * step, span=span))
        code.store(out + span.start * out_stride, functools.reduce(combine, (each.value for each in totals)), span=span)


def _position(beats: Combine, code: Code) -> None:
    """The first NaN, or else the first of the best. Four results share a vector, so that no choice is a branch."""
    out, source, results, length, out_stride, source_stride, _, step = code.words(8)

    def values(position: Value) -> Value:
        return code.vector([code.load(source + index * source_stride + position * step) for index in indices])

    for first in code.range(results, step=4):
        indices = [(first + i).apply("smin", results - 1) for i in range(4)]
        best, place = code.variable(values(code.whole(0))), code.variable(code.constant(0, INT, 4))
        for position in code.range(length, 1):
            value = values(position)
            better = (beats(value, best.value) | value.differs(value)) & best.value.equals(best.value)
            best.value, place.value = where(better, value, best.value), where(better, position, place.value)
        for i, index in enumerate(indices):
            code.store(out + index * out_stride, place.value.shuffle([i]), "int64")


def _cumsum(code: Code) -> None:
    out, source, results, length, out_stride, source_stride, out_step, step = code.words(8)
    for index in code.range(results):
        total = code.variable(code.constant(0, DOUBLE))
        for position in code.range(length):
            total.value += code.load(source + index * source_stride + position * step).to(DOUBLE)
            code.store(out + index * out_stride + position * out_step, total.value)


def kernels() -> Iterator[tuple[str, Writer]]:
    for name, reduction in _REDUCTIONS.items():
        yield f"{name}.along", functools.partial(_along, *reduction)
        yield f"{name}.across", functools.partial(_across, *reduction, (4 * cpu().lanes, cpu().lanes))
        yield f"{name}.scalar", functools.partial(_across, *reduction, (1,))
    yield "argmax.scalar", functools.partial(_position, operator.gt)
    yield "argmin.scalar", functools.partial(_position, operator.lt)
    yield "cumsum.scalar", _cumsum
