"""Pointwise kernels, over two axes.

A row is the addresses (the result's first), the numbers of rows and of columns, and each operand's two strides. The
`vector` form of a kernel needs columns that are adjacent or, in an input, all one element. The `scalar` form takes any.
"""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rollick.engine.kernels import elementary
from rollick.engine.kernels.code import BOOL, DOUBLE, FLOAT, INT, INT32, TYPES, Code, Value, Writer, where
from rollick.engine.kernels.cpu import cpu
from rollick.engine.kernels.elementary import erf, exp, maximum, minimum, relu, sigmoid, softplus, tanh

Formula = Callable[..., Value]


class Map(NamedTuple):
    formula: Formula
    #: The result's type, then those of the inputs.
    dtypes: tuple[str, ...]
    vector: bool


def _normal_below(x: Value) -> Value:
    return 0.5 + 0.5 * erf(x * math.sqrt(0.5))


def _silu_backward(gradient: Value, x: Value) -> Value:
    gate = sigmoid(x)
    return gradient * gate * (1 + x * (1 - gate))


def _huber(gap: Value, delta: Value) -> Value:
    return where(abs(gap) < delta, 0.5 * gap * gap, delta * (abs(gap) - 0.5 * delta))


def _index_offset(offset: Value, index: Value, size: Value, stride: Value) -> Value:
    """One more axis of a flat index. Out of range it gives -1, which stays, for `gather` or `scatter` to refuse."""
    index = where(index < 0, index + size, index)
    return where((offset < 0) | (index < 0) | (index >= size), -1, offset + index * stride)


def _converted(kind: str, x: Value) -> Value:
    if x.is_real and kind == INT:  # LLVM leaves the cast of NaN undefined
        return where(abs(x) < 2.0**63, x.to(INT), -(2**63))
    return x.to(kind)


def _pair(first: Value, second: Value) -> Value:
    """Two floats, rounded to the nearest bfloat16, in the bits of one."""

    def rounded(x: Value) -> Value:
        bits = x.bits_as(INT32)
        return where(x.equals(x), bits + 0x7FFF + ((bits >> 16) & 1), 0x7FC00000)

    return ((rounded(first) >> 16) | (rounded(second) & -0x10000)).bits_as(FLOAT)


def _pair_of_neighbours(both: Value) -> Value:
    return _pair(both.to(INT32).bits_as(FLOAT), (both >> 32).to(INT32).bits_as(FLOAT))


def _narrow(bits: Value, origin: Value) -> Value:
    """The only kernel that reads a double, which it gets as the bits of an int64."""
    return (bits.bits_as(DOUBLE) - origin.to(DOUBLE)).to(FLOAT)


_ARITHMETIC: dict[str, Formula] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "multiply_add": lambda a, b, c: a * b + c,
    "maximum": maximum,
    "minimum": minimum,
    "clamp": lambda x, low, high: minimum(maximum(x, low), high),
    "neg": lambda x: -x,
}
_REAL: dict[str, Formula] = {
    "div": lambda a, b: a / b,
    "abs": lambda x: abs(x),
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, 0)),
    "floor": lambda x: x.apply("floor"),
    "ceil": lambda x: x.apply("ceil"),
    "trunc": lambda x: x.apply("trunc"),
    "round": lambda x: x.apply("rint"),
    "lerp": lambda a, b, share: where(abs(share) < 0.5, a + share * (b - a), b - (b - a) * (1 - share)),
    "relu": relu,
    "threshold_backward": lambda gradient, x, threshold: where(x <= threshold, 0, gradient),
    "tanh_backward": lambda gradient, y: gradient * (1 - y * y),
    "sigmoid_backward": lambda gradient, y: gradient * (1 - y) * y,
    "leaky": lambda value, x, slope: where(x > 0, value, value * slope),
    "elu": lambda x, alpha: where(x > 0, x, alpha * elementary.expm1(x)),
    "elu_backward": lambda gradient, x, alpha: where(x <= 0, gradient * alpha * exp(x), gradient),
    "gelu": lambda x: x * _normal_below(x),
    "gelu_backward": lambda g, x: g * (_normal_below(x) + x * exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))),
    "silu": lambda x: x / (1 + exp(-x)),
    "silu_backward": _silu_backward,
    "softplus": lambda x, beta, threshold: where(x * beta > threshold, x, softplus(x * beta) / beta),
    "softplus_backward": lambda g, x, beta, threshold: where(x * beta > threshold, g, g * sigmoid(x * beta)),
    "huber": _huber,
    "overtaken": lambda best, value, old, new: where((value > best) | value.differs(value), new, old),
    "pair": _pair,
    "tanh": tanh,
    **{
        name: getattr(elementary, name)
        for name in ("sqrt", "exp", "expm1", "log", "log1p", "sigmoid", "erf", "lgamma", "digamma", "trigamma")
    },
}
_FROM_C_LIBRARY: dict[str, Formula] = {
    "pow": lambda x, y: x.apply("pow", y),
    "sin": lambda x: x.apply("sin"),
    "cos": lambda x: x.apply("cos"),
}
_COMPARISONS: dict[str, Formula] = {"lt": operator.lt, "le": operator.le, "eq": Value.equals, "ne": Value.differs}
_LOGIC: dict[str, Formula] = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
#: Their chains of dependent instructions are so long that the processor needs several vectors at once.
_INTERLEAVED = (tanh, sigmoid, exp)


def _maps() -> Iterator[tuple[str, Map]]:
    for dtype, formulas, vector in (
        ("float32", _ARITHMETIC | _REAL, True),
        ("float32", _FROM_C_LIBRARY, False),
        ("int64", _ARITHMETIC | {"index_offset": _index_offset}, False),
        ("bool", _LOGIC, True),
    ):
        for name, formula in formulas.items():
            yield name, Map(formula, (dtype,) * (1 + len(inspect.signature(formula).parameters)), vector)
    yield "narrow", Map(_narrow, ("float32", "int64", "float32"), True)
    yield "pair", Map(_pair_of_neighbours, ("float32", "int64"), True)
    for dtype in ("float32", "int64"):
        yield "where", Map(where, (dtype, "bool", dtype, dtype), dtype == "float32")
        for name, formula in _COMPARISONS.items():
            yield name, Map(formula, ("bool", dtype, dtype), dtype == "float32")
    for target, (_, kind, _) in TYPES.items():
        for source in TYPES:
            if kind == BOOL or source == target or {source, target} & {"float32", "int64"}:
                vector = source == target or FLOAT in (kind, TYPES[source][1])
                yield f"to_{target}", Map(functools.partial(_converted, kind), (target, source), vector)


#: By name and the type of the last input.
MAPS = {(name, found.dtypes[-1]): found for name, found in _maps()}


def _write(formula: Formula, dtypes: tuple[str, ...], lanes: int, code: Code) -> None:
    bases = code.words(len(dtypes))
    rows, columns = code.words(2)
    row_strides, strides = zip(*(code.words(2) for _ in dtypes), strict=True)
    widths = (4 * lanes, lanes) if lanes > 1 and formula in _INTERLEAVED else (lanes,)
    for row in code.range(rows):
        starts = [base + row * stride for base, stride in zip(bases, row_strides, strict=True)]
        if lanes > 1:
            starts[1:] = map(functools.partial(_readable, code, widths[0]), starts[1:], strides[1:], dtypes[1:])
        for span in code.sweep(columns, *widths):
            result, *inputs = (start + span.start * stride for start, stride in zip(starts, strides, strict=True))
            values = (code.load(address, dtype, span) for address, dtype in zip(inputs, dtypes[1:], strict=True))
            code.store(result, formula(*values), dtypes[0], span)


def _readable(code: Code, lanes: int, start: Value, stride: Value, dtype: str) -> Value:
    """Where whole vectors of an input can be read: one element that fills its row is first spread over the stack."""
    address = code.variable(start)
    with code.when(stride.equals(0)):
        address.value = code.variable(code.load(start, dtype).to(TYPES[dtype][0]).stretched(lanes)).address
    return address.value


def kernels() -> Iterator[tuple[str, Writer]]:
    for (name, dtype), (formula, dtypes, vector) in MAPS.items():
        yield f"{name}.{dtype}.scalar", functools.partial(_write, formula, dtypes, 1)
        if vector:
            yield f"{name}.{dtype}.vector", functools.partial(_write, formula, dtypes, cpu().lanes)
