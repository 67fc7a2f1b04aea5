"""Reading and writing at indices that are data. Every index is checked."""

import math
from collections.abc import Sequence

import torch

from rollick.engine.kernels.indexing import INDEXED_TYPES
from rollick.engine.memory import View
from rollick.engine.tape.builder import Builder, Operand, broadcast, require
from rollick.engine.tape.rules.registry import rule
from rollick.engine.tape.steps import Indexed, type_name

#: Each one's kernel, and the value that changes nothing.
_REDUCTIONS = {
    "sum": ("scatter_add", 0),
    "mean": ("scatter_add", 0),
    "amax": ("scatter_max", -math.inf),
    "amin": ("scatter_min", math.inf),
}


def _move(b: Builder, action: str, table: View, axis: int, values: View, index: View) -> None:
    """`values` and `index` have one shape, and along each axis but `axis` they keep pace with the table."""
    require(table.shape and type_name(table.dtype) in INDEXED_TYPES[action])
    strides = list(table.strides)
    strides[axis] = 0
    entries, index = table.strided(values.shape, strides), b.cast(index, torch.int64).expanded(values.shape)
    b.add(Indexed(action, entries, values, index, table.shape[axis], table.strides[axis]))


def _spread(b: Builder, action: str, table: View, axis: int, values: Operand, index: View) -> None:
    """Whole slices move: the axes of `index` stand where the table has `axis`."""
    require(table.shape and type_name(table.dtype) in INDEXED_TYPES[action])
    axis %= len(table.shape)
    entries = table.spliced(axis, 1, index.shape)
    index = b.cast(index, torch.int64).spliced(len(index.shape), 0, table.shape[axis + 1 :]).expanded(entries.shape)
    values = b.cast(values, table.dtype).fitted(entries.shape)
    b.add(Indexed(action, entries, values, index, table.shape[axis], table.strides[axis]))


def _started(b: Builder, initial: Operand) -> View:
    """The result, holding what it does before anything is scattered into it."""
    b.out.buffer.rewritten = True
    return b.copy(b.out, initial)


def _scatter(b: Builder, action: str, x: View, dim: int, index: View, source: Operand) -> None:
    values = b.cast(source, x.dtype)
    require(len(index.shape) == len(x.shape) and len(values.shape) in (0, len(x.shape)))
    values = values.strided(index.shape, values.strides) if values.shape else values.expanded(index.shape)
    _move(b, action, x, dim, values, index)


@rule("gather")
def gather(b: Builder, x: View, dim: int, index: View, sparse_grad: bool = False) -> None:
    require(len(index.shape) == len(x.shape))
    _move(b, "gather", x, dim, b.out, index)


@rule("scatter.src scatter.value")
def scatter(b: Builder, x: View, dim: int, index: View, source: Operand) -> None:
    _scatter(b, "scatter", _started(b, x), dim, index, source)


@rule("scatter_add")
def scatter_add(b: Builder, x: View, dim: int, index: View, source: View) -> None:
    _scatter(b, "scatter_add", _started(b, x), dim, index, source)


@rule("scatter_reduce.two")
def scatter_reduce(
    b: Builder, x: View, dim: int, index: View, source: View, reduce: str, include_self: bool = True
) -> View | None:
    require(reduce in _REDUCTIONS and x.dtype == torch.float32)
    (action, identity), out = _REDUCTIONS[reduce], _started(b, x)
    if not include_self:
        _scatter(b, "scatter", out, dim, index, identity)
    _scatter(b, action, out, dim, index, source)
    if reduce != "mean":
        return None
    counts = b.zeroed(View.new(x.shape))
    _scatter(b, "scatter_add", counts, dim, index, 1)
    return b.map("div", out, b.map("add" if include_self else "maximum", counts, 1))


@rule("index_select")
def index_select(b: Builder, x: View, dim: int, index: View) -> None:
    _spread(b, "gather", x, dim, b.out, index)


@rule("index_add")
def index_add(b: Builder, x: View, dim: int, index: View, source: View, alpha: float = 1) -> None:
    _spread(b, "scatter_add", _started(b, x), dim, b.scale(source, alpha), index)


@rule("embedding")
def embedding(
    b: Builder, weight: View, index: View, padding: int = -1, by_frequency: bool = False, sparse: bool = False
) -> None:
    """The options concern only the backward pass."""
    _spread(b, "gather", weight, 0, b.out, index)


@rule("embedding_dense_backward")
def embedding_backward(b: Builder, gradient: View, index: View, rows: int, padding: int, by_frequency: bool) -> None:
    require(not by_frequency)
    _spread(b, "scatter_add", _started(b, 0), 0, gradient, index)
    if 0 <= padding < rows:
        b.copy(b.out.narrowed(0, padding, 1), 0)


def _flattened(b: Builder, x: View, indices: Sequence[View | None]) -> tuple[View, int, View]:
    """For `x[..., i, j, ...]`: `x` with one axis in place of the indexed ones, that axis, and the index into it."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    first, end, size = min(given), max(given) + 1, x.dtype.itemsize
    require(len(given) == end - first and all(index.dtype in (torch.int64, torch.int32) for index in given.values()))
    flat = b.cast(0, torch.int64).expanded(broadcast(*[index.shape for index in given.values()]))
    for axis, index in given.items():
        flat = b.map("index_offset", flat, b.cast(index, torch.int64), x.shape[axis], x.strides[axis] // size)
    length = 1 + sum((x.shape[axis] - 1) * x.strides[axis] // size for axis in given)
    shape, strides = (*x.shape[:first], length, *x.shape[end:]), (*x.strides[:first], size, *x.strides[end:])
    return x.strided(shape, strides), first, flat


@rule("index.Tensor")
def index(b: Builder, x: View, indices: Sequence[View | None]) -> None:
    table, axis, flat = _flattened(b, x, indices)
    _spread(b, "gather", table, axis, b.out, flat)


@rule("index_put _index_put_impl")
def index_put(
    b: Builder, x: View, indices: Sequence[View | None], values: View, accumulate: bool = False, unsafe: bool = False
) -> None:
    table, axis, flat = _flattened(b, _started(b, x), indices)
    _spread(b, "scatter_add" if accumulate else "scatter", table, axis, values, flat)
