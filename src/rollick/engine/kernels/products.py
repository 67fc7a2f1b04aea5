"""Kernels for `out = finish(addend + left @ right)`, and for the transposes that they need."""

import functools
from collections.abc import Iterator
from enum import IntEnum

from rollick.engine.kernels.code import Code, Span, Writer
from rollick.engine.kernels.cpu import cpu
from rollick.engine.kernels.elementary import relu
from rollick.engine.kernels.reductions import folded
from rollick.engine.kernels.values import FLOAT, Value, where


class Finish(IntEnum):
    """What happens to a sum while it is still in a register. The backward passes read the activation's result."""

    NOTHING = 0
    RELU = 1
    RELU_BACKWARD = 2
    TANH_BACKWARD = 3


def tile_shapes() -> dict[int, tuple[int, ...]]:
    """For each width of tile in vectors, its heights. The sums, one row of `right` and a factor fill the registers."""
    if cpu().registers == 16:
        return {2: (6, 4, 2, 1), 1: (8, 4, 2, 1)}
    return {4: (6, 4, 2, 1), 2: (8, 4, 2, 1), 1: (8, 4, 2, 1)}


def dot_heights() -> tuple[int, ...]:
    return (min(8, cpu().lanes), 1)


def transpose_sizes() -> tuple[int, ...]:
    return tuple(size for size in (16, 8, 4) if size <= cpu().lanes)


def _finished(finish: int, total: Value, result: Value, span: Span) -> Value:
    if finish < Finish.RELU_BACKWARD:
        return relu(total) if finish == Finish.RELU else total
    y = total.code.load(result, span=span)
    return where(y <= 0, 0, total) if finish == Finish.RELU_BACKWARD else total * (1 - y * y)


def _tile(height: int, width: int, masked: bool, code: Code) -> None:
    """Keeps a tile of `out` in registers. Every operand but `left` has adjacent columns."""
    out, left, right, addend, result = code.words(5)
    rows, columns, depth, finish = code.words(4)
    out_stride, left_stride, left_step, right_step, addend_stride, result_stride = code.words(6)
    lanes = cpu().lanes
    places = [(i, j) for i in range(height) for j in range(width)]
    mask = code.first(columns, lanes) if masked else None
    for row in code.range(rows, step=height):
        for column in code.range(columns, step=width * lanes):
            span = Span(column, lanes, mask)
            starts = _addresses(addend + row * addend_stride + column * 4, addend_stride, places)
            totals = [code.variable(code.load(start, span=span)) for start in starts]
            for inner in code.range(depth):
                strip = right + inner * right_step + column * 4
                vectors = [code.load(strip + j * lanes * 4, span=span) for j in range(width)]
                factors = left + row * left_stride + inner * left_step
                for i in range(height):
                    factor = code.load(factors + left_stride * i).stretched(lanes)
                    for j in range(width):
                        totals[i * width + j].value += factor * vectors[j]
            for case in code.cases(finish, len(Finish)):
                targets = _addresses(out + row * out_stride + column * 4, out_stride, places)
                results = _addresses(result + row * result_stride + column * 4, result_stride, places)
                for total, target, given in zip(totals, targets, results, strict=True):
                    code.store(target, _finished(case, total.value, given, span), span=span)


def _addresses(corner: Value, stride: Value, places: list[tuple[int, int]]) -> list[Value]:
    starts = [corner]
    for _ in range(places[-1][0]):
        starts.append(starts[-1] + stride)
    return [starts[i] + j * cpu().lanes * 4 for i, j in places]


def _exchanged(a: Value, b: Value, block: int) -> tuple[Value, Value]:
    """Swap the odd blocks of `a` with the even blocks of `b`: one round of a transpose."""
    lanes = range(a.lanes)
    return (
        a.shuffle([a.lanes + lane - block if lane & block else lane for lane in lanes], b),
        a.shuffle([a.lanes + lane if lane & block else lane + block for lane in lanes], b),
    )


def _sums(vectors: list[Value]) -> Value:
    """A vector of each vector's sum."""
    count, block = len(vectors), vectors[0].lanes
    while len(vectors) > 1:
        half, block = len(vectors) // 2, block // 2
        pairs = [_exchanged(a, b, block) for a, b in zip(vectors[:half], vectors[half:], strict=True)]
        vectors = [a + b for a, b in pairs]
    total = vectors[0].shuffle([group * block + lane for lane in range(block) for group in range(count)])
    return folded(total, lanes=count)


def _dot(height: int, code: Code) -> None:
    """Dot products of rows of `left` with columns of `right`, each adjacent in memory. Nothing need be transposed."""
    out, left, right, addend = code.words(4)
    rows, columns, depth, finish = code.words(4)
    out_stride, out_step, left_stride, right_stride, addend_stride, addend_step = code.words(6)
    lanes = cpu().lanes
    for row in code.range(rows, step=height):
        starts = [left + (row + i) * left_stride for i in range(height)]
        for column in code.range(columns):
            totals = [code.variable(code.constant(0, FLOAT, lanes)) for _ in starts]
            for span in code.sweep(depth, lanes):
                vector = code.load(right + column * right_stride + span.start * 4, span=span)
                for total, start in zip(totals, starts, strict=True):
                    total.value += code.load(start + span.start * 4, span=span) * vector
            sums = _sums([total.value for total in totals])
            target = out + row * out_stride + column * out_step
            given = addend + row * addend_stride + column * addend_step
            for adjacent in code.cases(out_stride.equals(4) & addend_stride.equals(4), 2):
                parts = [sums] if adjacent or height == 1 else [sums.shuffle([i]) for i in range(height)]
                for i, part in enumerate(parts):
                    value = part + code.load(given + addend_stride * i, span=Span(row, part.lanes))
                    code.store(target + out_stride * i, where(finish.equals(Finish.RELU), relu(value), value))


def _transpose(size: int, code: Code) -> None:
    out, source, rows, columns, out_stride, source_stride = code.words(6)
    for row in code.range(rows, step=size):
        for column in code.range(columns, step=size):
            corner, span = source + column * source_stride + row * 4, Span(row, size)
            vectors = [code.load(corner + source_stride * i, span=span) for i in range(size)]
            for block in (1 << power for power in reversed(range(size.bit_length() - 1))):
                for i in (i for i in range(size) if not i & block):
                    vectors[i], vectors[i + block] = _exchanged(vectors[i], vectors[i + block], block)
            for i, vector in enumerate(vectors):
                code.store(out + row * out_stride + column * 4 + out_stride * i, vector)


def kernels() -> Iterator[tuple[str, Writer]]:
    for width, heights in tile_shapes().items():
        for height in heights:
            yield f"tile.{height}x{width}", functools.partial(_tile, height, width, False)
    for height in tile_shapes()[1]:
        yield f"tile.{height}x0", functools.partial(_tile, height, 1, True)
    for height in dot_heights():
        yield f"dot.{height}", functools.partial(_dot, height)
    for size in transpose_sizes():
        yield f"transpose.{size}", functools.partial(_transpose, size)
