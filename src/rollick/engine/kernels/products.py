"""Kernels for `out = finish(addend + left @ right)`, and for the transposes that they need."""

import functools
import itertools
from collections.abc import Iterator
from enum import IntEnum

from rollick.engine.kernels.code import FLOAT, Code, Span, Value, Writer, where
from rollick.engine.kernels.cpu import cpu
from rollick.engine.kernels.elementary import relu
from rollick.engine.kernels.reductions import folded

#: The numbers of planes, such as colours or stacked frames, that have a kernel to interleave them.
PLANES = (2, 3, 4)
#: How many channels of a convolution share one look at its tables.
RUN = 4


class Finish(IntEnum):
    """What happens to a sum while it is still in a register. The backward passes read the activation's result."""

    NOTHING = 0
    RELU = 1
    RELU_BACKWARD = 2
    TANH_BACKWARD = 3


def tile_shapes(flat: bool = False) -> dict[int, tuple[int, ...]]:
    """For each width of tile in vectors, its heights. The sums, one row of `right` and a factor fill the registers.

    A `flat` product has so few rows that only a wider tile has enough sums to keep the multipliers busy.
    """
    if cpu().registers == 16:
        return ({8: (1,)} if flat else {}) | {2: (6, 4, 2, 1), 1: (8, 4, 2, 1)}
    return {4: (6, 4, 2, 1), 2: (8, 4, 2, 1), 1: (8, 4, 2, 1)}


def window_heights(width: int) -> tuple[int, ...]:
    """With eight rows of two vectors, LLVM spills the factors of a run to the stack."""
    return (6, 4) if width > 1 else (8, 4)


def tile_name(height: int, width: int, paired: bool) -> str:
    return f"tile.{height}x{width}{'.pairs' * paired}"


def window_name(width: int, paired: bool) -> str:
    return f"window.{width}{'.pairs' * paired}"


def dot_heights() -> tuple[int, ...]:
    return (min(8, cpu().lanes), 1)


def dot_widths() -> tuple[int, ...]:
    return tuple(width for width in (3, 2, 1) if (dot_heights()[0] + 1) * width < cpu().registers)


def transpose_sizes() -> tuple[int, ...]:
    return tuple(size for size in (16, 8, 4) if size <= cpu().lanes)


def _finished(finish: int, total: Value, result: Value, span: Span) -> Value:
    if finish < Finish.RELU_BACKWARD:
        return relu(total) if finish == Finish.RELU else total
    y = total.code.load(result, span=span)
    return where(y <= 0, 0, total) if finish == Finish.RELU_BACKWARD else total * (1 - y * y)


def _multiply_pairs(total: Value, a: Value, b: Value) -> Value:
    """Each float of `a` and `b` is two bfloat16 numbers, and both of their products are added."""
    halves = [each.code.emit(f"bitcast {each} to <32 x bfloat>", "bfloat", 32) for each in (a, b)]
    return total.code.call("llvm.x86.avx512bf16.dpbf16ps.512", [total, *halves], FLOAT, 16)


class _Tile:
    """Sums that stay in registers: `width` vectors for each of the rows that begin at `addends`."""

    def __init__(self, code: Code, addends: list[Value], width: int, span: Span, paired: bool) -> None:
        self._code, self._span, self._paired = code, span, paired
        self._columns = [j * span.lanes * 4 for j in range(width)]
        self._rows = [[code.variable(code.load(row + j, span=span)) for j in self._columns] for row in addends]

    def add(self, factors: list[Value], strip: Value) -> None:
        """One number for each row, times the vectors at `strip`."""
        vectors = [self._code.load(strip + j, span=self._span, pinned=True) for j in self._columns]
        for totals, address in zip(self._rows, factors, strict=True):
            factor = self._code.load(address, pinned=True).stretched(self._span.lanes)
            for total, vector in zip(totals, vectors, strict=True):
                if self._paired:
                    total.value = _multiply_pairs(total.value, vector, factor)
                else:
                    total.value += factor * vector

    def finish(self, finish: int, results: list[Value]) -> None:
        for totals, result in zip(self._rows, results, strict=True):
            for total, j in zip(totals, self._columns, strict=True):
                total.value = _finished(finish, total.value, result + j, self._span)

    def store(self, targets: list[Value]) -> None:
        """All is read before this, so that a product may overwrite its addend or its finish's operand."""
        for totals, target in zip(self._rows, targets, strict=True):
            for total, j in zip(totals, self._columns, strict=True):
                self._code.store(target + j, total.value, span=self._span)


def _tile(height: int, width: int, paired: bool, code: Code) -> None:
    """Every operand but `left` has adjacent columns. A width of 0 is one masked vector."""
    out, left, right, addend, result = code.words(5)
    rows, columns, depth, finish = code.words(4)
    out_stride, left_stride, left_step, right_step, addend_stride, result_stride = code.words(6)
    lanes = cpu().lanes
    mask, width = (None, width) if width else (code.first(columns, lanes), 1)

    def starts(corner: Value, stride: Value) -> list[Value]:
        return list(itertools.accumulate([corner + row * stride + column * 4] + [stride] * (height - 1)))

    for row in code.range(rows, step=height):
        for column in code.range(columns, step=width * lanes):
            tile = _Tile(code, starts(addend, addend_stride), width, Span(column, lanes, mask), paired)
            for inner in code.range(depth):
                factors = left + row * left_stride + inner * left_step
                tile.add([factors + left_stride * i for i in range(height)], right + inner * right_step + column * 4)
            for case in code.cases(finish, len(Finish)):
                tile.finish(case, starts(result, result_stride))
            tile.store(starts(out, out_stride))


def _window(width: int, paired: bool, code: Code) -> None:
    """One strip of tiles, whose rows and whose terms lie wherever tables say. Convolutions are made of it.

    An entry of `places` is a row's offsets in out, left, addend and result, and one of `terms` a term's in left and
    right. An entry of `boxes` is which height its tiles have, and in bytes where its places start and stop, where its
    runs start, where its single terms start, and where they stop. A run is RUN terms that are adjacent in `left`.
    """
    out, left, right, addend, result, boxes, places, terms = code.words(8)
    count, columns, finish, right_step = code.words(4)
    lanes, heights = cpu().lanes, window_heights(width)
    span = Span(code.whole(0), lanes, None if width else code.first(columns, lanes))

    def starts(base: Value, word: int) -> list[Value]:
        return [base + code.load(place + 8 * word, "int64") for place in rows]

    for box in code.range(boxes + count * 48, boxes, 48):
        choice, first, last, *bounds = (code.load(box + 8 * word, "int64") for word in range(6))
        for height in (heights[case] for case in code.cases(choice, len(heights))):
            for row in code.range(places + last, places + first, 32 * height):
                rows = [row + 32 * i for i in range(height)]
                tile, factors = _Tile(code, starts(addend, 2), width or 1, span, paired), starts(left, 1)
                for length, (start, stop) in zip((RUN, 1), itertools.pairwise(bounds), strict=True):
                    for term in code.range(terms + stop, terms + start, 16):
                        skip, strip = code.load(term, "int64"), right + code.load(term + 8, "int64")
                        for i in range(length):
                            tile.add([factor + skip + 4 * i for factor in factors], strip + right_step * i)
                for case in code.cases(finish, len(Finish)):
                    tile.finish(case, starts(result, 3))
                tile.store(starts(out, 0))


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


def _dot(height: int, width: int, code: Code) -> None:
    """Dot products of rows of `left` with columns of `right`, each adjacent in memory. Nothing need be transposed."""
    out, left, right, addend = code.words(4)
    rows, columns, depth, finish = code.words(4)
    out_stride, out_step, left_stride, right_stride, addend_stride, addend_step = code.words(6)
    lanes = cpu().lanes

    def store(sums: Value, row: Value, column: Value) -> None:
        target = out + row * out_stride + column * out_step
        given = addend + row * addend_stride + column * addend_step
        for adjacent in code.cases(out_stride.equals(4) & addend_stride.equals(4), 2):
            parts = [sums] if adjacent or height == 1 else [sums.shuffle([i]) for i in range(height)]
            for i, part in enumerate(parts):
                value = part + code.load(given + addend_stride * i, span=Span(row, part.lanes))
                code.store(target + out_stride * i, where(finish.equals(Finish.RELU), relu(value), value))

    for row in code.range(rows, step=height):
        starts = [left + (row + i) * left_stride for i in range(height)]
        for column in code.range(columns, step=width):
            totals = [[code.variable(code.constant(0, FLOAT, lanes)) for _ in starts] for _ in range(width)]
            for span in code.sweep(depth, lanes):
                at = span.start * 4
                vectors = [code.load(right + (column + j) * right_stride + at, span=span) for j in range(width)]
                for i, start in enumerate(starts):
                    factors = code.load(start + at, span=span)
                    for own, vector in zip(totals, vectors, strict=True):
                        own[i].value += factors * vector
            for j, sums in enumerate([_sums([total.value for total in own]) for own in totals]):
                store(sums, row, column + j)


def _transpose(size: int, code: Code) -> None:
    """The last block of each side overlaps the one before, so a side can have any length from `size` up."""
    out, source, rows, columns, out_stride, source_stride = code.words(6)
    for down in code.range(rows, step=size):
        for along in code.range(columns, step=size):
            row, column = down.apply("smin", rows - size), along.apply("smin", columns - size)
            corner, span = source + column * source_stride + row * 4, Span(row, size)
            vectors = [code.load(corner + source_stride * i, span=span) for i in range(size)]
            for block in (1 << power for power in reversed(range(size.bit_length() - 1))):
                for i in (i for i in range(size) if not i & block):
                    vectors[i], vectors[i + block] = _exchanged(vectors[i], vectors[i + block], block)
            for i, vector in enumerate(vectors):
                code.store(out + row * out_stride + column * 4 + out_stride * i, vector)


def _interleave(planes: int, code: Code) -> None:
    """Planes of bytes become pixels."""
    out, source, length, stride = code.words(4)
    for span in code.sweep(length, 32, 1):
        vectors = [code.load(source + stride * i + span.start, "uint8", span).to("i8") for i in range(planes)]
        if span.lanes == 1:
            for i, value in enumerate(vectors):
                code.store(out + span.start * planes + i, value, "uint8")
        else:
            first, second = (vectors[i % planes].shuffle(range(64), vectors[(i + 1) % planes]) for i in (0, 2))
            pixels = first.shuffle([32 * i + lane for lane in range(32) for i in range(planes)], second)
            code.store(out + span.start * planes, pixels, "uint8")


def kernels() -> Iterator[tuple[str, Writer]]:
    for paired in (False, True)[: 1 + cpu().multiplies_pairs]:
        for width in (*tile_shapes(flat=True), 0):
            for height in tile_shapes(flat=True)[width or 1]:
                yield tile_name(height, width, paired), functools.partial(_tile, height, width, paired)
        for width in (*tile_shapes(), 0):
            yield window_name(width, paired), functools.partial(_window, width, paired)
    for height, width in itertools.product(dot_heights(), dot_widths()):
        yield f"dot.{height}x{width}", functools.partial(_dot, height, width)
    for size in transpose_sizes():
        yield f"transpose.{size}", functools.partial(_transpose, size)
    for planes in PLANES:
        yield f"interleave.{planes}", functools.partial(_interleave, planes)
