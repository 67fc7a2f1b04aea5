"""Kernels that take whole rows: layer normalisation and softmax, forward and backward.

Every operand is dense, and the last two words are the number of rows and their length. A row is read several times,
but from the nearest cache, and the processor overlaps the rows' long chains of dependent instructions.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator

from rollick.engine.kernels.code import FLOAT, Code, Span, Value, Writer, where
from rollick.engine.kernels.cpu import cpu
from rollick.engine.kernels.elementary import exp, log, sqrt
from rollick.engine.kernels.reductions import Combine, folded


class _Rows:
    """Loops over rows, and over a row's vectors. Indexed with an operand's address, it is that operand's vector."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._count, self._length = code.words(2)
        self._skip, self._span = code.whole(0), Span(code.whole(0), 1)

    def __iter__(self) -> Iterator[Value]:
        """Gives the row's offset in an operand of one number a row."""
        for index in self._code.range(self._count):
            self._skip = index * self._length * 4
            yield index * 4

    def vectors(self) -> Iterator[Value | None]:
        """Gives each one's mask."""
        for span in self._code.sweep(self._length, cpu().lanes):
            self._span = span
            yield span.mask

    def __getitem__(self, operand: Value) -> Value:
        return self._code.load(operand + self._skip + self._span.start * 4, span=self._span)

    def __setitem__(self, operand: Value, value: Value) -> None:
        self._code.store(operand + self._skip + self._span.start * 4, value, span=self._span)

    def shared(self, operand: Value) -> Value:
        """An operand of one row, as if it had them all."""
        return operand - self._skip

    def reduced(self, term: Callable[[], Value], combine: Combine = operator.add, identity: float = 0) -> Value:
        total = self._code.variable(self._code.constant(identity, FLOAT, cpu().lanes))
        for mask in self.vectors():
            total.value = combine(total.value, term() if mask is None else where(mask, term(), identity))
        return self._folded(total.value, combine)

    def mean(self, term: Callable[[], Value]) -> Value:
        return self.reduced(term) / self._length.to(FLOAT)

    def _folded(self, totals: Value, combine: Combine) -> Value:
        return folded(totals, combine)


class _Columns(_Rows):
    """The same for transposed operands: each lane has a row of its own. A short row would leave most lanes idle."""

    def __iter__(self) -> Iterator[Value]:
        for span in self._code.sweep(self._count, cpu().lanes):
            self._span = span
            yield span.start * 4

    def vectors(self) -> Iterator[Value | None]:
        for index in self._code.range(self._length):
            self._skip = index * self._count * 4
            yield None

    def _folded(self, totals: Value, combine: Combine) -> Value:
        return totals


def _layer_norm(code: Code) -> None:
    out, means, inverses, x, weight, bias, eps = code.words(7)

    def centred() -> Value:
        return row[x] - mean

    for place in (row := _Rows(code)):
        mean = row.mean(lambda: row[x])
        inverse = 1 / sqrt(row.mean(lambda: centred() * centred()) + code.load(eps))
        code.store(means + place, mean)
        code.store(inverses + place, inverse)
        for _ in row.vectors():
            row[out] = centred() * inverse * row[row.shared(weight)] + row[row.shared(bias)]


def _layer_norm_backward(code: Code) -> None:
    for_x, for_weight, for_bias, gradient, x, means, inverses, weight = code.words(8)
    row = _Rows(code)
    for _ in row.vectors():
        row[for_weight] = row[for_bias] = code.constant(0, FLOAT, cpu().lanes)

    def standard() -> Value:
        return (row[x] - mean) * inverse

    def scaled() -> Value:
        return row[gradient] * row[row.shared(weight)]

    for place in row:
        mean, inverse = code.load(means + place), code.load(inverses + place)
        level, along = row.mean(scaled), row.mean(lambda: scaled() * standard())
        for _ in row.vectors():
            given, standardised = row[gradient], standard()
            row[for_x] = (scaled() - level - standardised * along) * inverse
            row[row.shared(for_weight)] += given * standardised
            row[row.shared(for_bias)] += given


def _softmax(logarithm: bool, loops: type[_Rows], code: Code) -> None:
    """The peak may miss a NaN, since the total does not."""
    out, x = code.words(2)

    def weight() -> Value:
        value = exp(row[x] - peak)
        if not logarithm:
            row[out] = value
        return value

    for _ in (row := loops(code)):
        peak = row.reduced(lambda: row[x], lambda a, b: where(a > b, a, b), -math.inf)
        total = log(row.reduced(weight)) if logarithm else row.reduced(weight)
        for _ in row.vectors():
            row[out] = row[x] - peak - total if logarithm else row[out] / total


def _softmax_backward(logarithm: bool, loops: type[_Rows], code: Code) -> None:
    out, gradient, y = code.words(3)
    for _ in (row := loops(code)):
        total = row.reduced(lambda: row[gradient] if logarithm else row[gradient] * row[y])
        for _ in row.vectors():
            row[out] = row[gradient] - exp(row[y]) * total if logarithm else (row[gradient] - total) * row[y]


def kernels() -> Iterator[tuple[str, Writer]]:
    yield "layer_norm", _layer_norm
    yield "layer_norm_backward", _layer_norm_backward
    for name, logarithm in (("softmax", False), ("log_softmax", True)):
        for form, loops in (("along", _Rows), ("across", _Columns)):
            yield f"{name}.{form}", functools.partial(_softmax, logarithm, loops)
            yield f"{name}_backward.{form}", functools.partial(_softmax_backward, logarithm, loops)
