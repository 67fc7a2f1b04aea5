"""Chooses the kernels for each product, by an estimate of their cycles. Nothing is timed, so runs repeat exactly."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rollick.engine.kernels.cpu import cpu
from rollick.engine.kernels.products import Finish, dot_heights, dot_widths, tile_name, tile_shapes
from rollick.engine.memory import Axis, View, shared_axes
from rollick.engine.tape.builder import ZERO
from rollick.engine.tape.convolutions import plan_convolution, plan_correlation
from rollick.engine.tape.packing import Packer, column_groups, pieces, team_for
from rollick.engine.tape.steps import Convolution, Correlation, Fixed, Map, Product, Step

_FINISHES = {Finish.RELU: "relu", Finish.RELU_BACKWARD: "threshold_backward", Finish.TANH_BACKWARD: "tanh_backward"}
#: Rounding the factors to bfloat16 pays only if every side of the product is this long.
_PAIRED_SIDE = 32
#: A `right` of up to this many bytes stays in the nearest cache. A larger one is taken strip by strip.
_NEAR = 16 * 1024
#: How many rows of a strip are packed at once.
_DEPTH = 256
#: A strip is read where it lies if it is one of at most so many. In a wider matrix its rows would evict each other.
_SPREAD = 8


class Operands(NamedTuple):
    out: View
    left: View
    right: View
    addend: View
    result: View

    @property
    def sizes(self) -> tuple[int, int, int]:
        """Rows, columns and depth."""
        return self.out.shape[-2], self.out.shape[-1], self.left.shape[-1]

    @property
    def flipped(self) -> "Operands":
        return Operands(*(view.transposed for view in (self.out, self.right, self.left, self.addend, self.result)))

    def part(self, row: int, rows: int, column: int, columns: int) -> "Operands":
        out, addend, result = (
            view.narrowed(-2, row, rows).narrowed(-1, column, columns) for view in (self.out, self.addend, self.result)
        )
        return Operands(
            out, self.left.narrowed(-2, row, rows), self.right.narrowed(-1, column, columns), addend, result
        )


def planned(steps: list[Step]) -> list[Step]:
    planner = _Planner([step for step in steps if isinstance(step, Product)])
    for step in steps:
        if isinstance(step, Convolution):
            plan_convolution(planner, step)
        elif isinstance(step, Correlation):
            plan_correlation(planner, step)
        elif isinstance(step, Product):
            planner.plan(step)
        else:
            planner.add(step)
        for view in step.operands[: step.writes]:
            planner.copies.pop(view.buffer, None)
    return planner.steps


def _outer(views: Sequence[View]) -> list[Axis]:
    return shared_axes([view.spliced(len(view.shape) - 2, 2, ()) for view in views])


def _dot_widths(columns: int) -> tuple[int, ...]:
    """If one width covers all the columns, `left` is read only once."""
    return next(((width,) for width in dot_widths()[:-1] if columns % width == 0), dot_widths())


def _copy_cycles(view: View, axis: int) -> float:
    """To make its elements adjacent along an axis."""
    if view.is_adjacent(axis) or view.buffer is ZERO.buffer:
        return 0
    narrowest = min(view.shape[-2:])
    return 30 + math.prod(view.shape[-2:]) * (0.5 if narrowest >= cpu().lanes else 0.7 if narrowest >= 4 else 1.2)


class _Planner(Packer):
    def __init__(self, products: list[Product]) -> None:
        super().__init__(max((max(each.operands[0].shape[-2:]) for each in products), default=0))
        self._uses = Counter(view for each in products for view in (each.operands[2], each.operands[1].transposed))

    def plan(self, step: Product) -> None:
        given = Operands(*step.operands)
        ways = ((self._tile_cycles, self._tiles), (self._dot_cycles, self._dots))
        choices = [(cycles(each), build, each) for cycles, build in ways for each in (given, given.flipped)]
        _, build, operands = min(choices, key=lambda choice: choice[0])
        is_worth_pairing = min(given.sizes) >= _PAIRED_SIDE and given.sizes[2] % 2 == 0
        if step.in_bfloat16 and cpu().multiplies_pairs and is_worth_pairing:
            operands = operands._replace(left=self.paired(operands.left, -1), right=self.paired(operands.right, -2))
            self._tiles(operands, step.finish, paired=True)
        else:
            build(operands, step.finish)

    def _tile_cycles(self, given: Operands) -> float:
        rows, columns, depth = given.sizes
        vectors = rows * -(-columns // cpu().lanes)
        copies = sum(_copy_cycles(view, -1) for view in (given.out, given.addend, given.result))
        waits = 1.2 if columns <= cpu().lanes else 1  # a narrow tile loads as often as it multiplies
        return (
            max(vectors * waits, 4) * depth
            + 3 * vectors
            + copies
            + _copy_cycles(given.right, -1) / self._uses[given.right]
        )

    def _dot_cycles(self, given: Operands) -> float:
        rows, columns, depth = given.sizes
        each = 1.2 * -(-depth // cpu().lanes) + (4 if given.out.is_adjacent(-2) else 6)
        leftover = rows % dot_heights()[0]
        return (rows + leftover) * columns * each + _copy_cycles(given.left, -1) + _copy_cycles(given.right, -2)

    def _tiles(self, given: Operands, finish: Finish, paired: bool = False) -> None:
        rows, columns, depth = given.sizes
        lanes = cpu().lanes
        out = given.out if given.out.is_adjacent(-1) else View.new(given.out.shape)
        whole = Operands(out, given.left, given.right, self.adjacent(given.addend), self.adjacent(given.result))
        is_large = depth * columns * 4 > _NEAR
        is_packed = is_large and rows >= 32 and given.right.strides[-1] != 0  # or else strips would share one copy
        if not is_packed:
            whole = whole._replace(right=self.adjacent(given.right))
        threads = team_for(rows * columns * depth)
        height = rows if threads is None or is_packed else -(-rows // (12 * threads.size)) * 12
        tasks = []
        for width, start, covered in column_groups(columns, flat=rows < 4):
            step = width * lanes if is_large and width else covered
            for row, column in itertools.product(range(0, rows, height), range(start, start + covered, step)):
                part = whole.part(row, min(height, rows - row), column, step)
                tasks.append(self._strip(part, width, finish, is_packed, paired))
        self.share(tasks, threads)
        self.copy(given.out, out)

    def _strip(self, given: Operands, width: int, finish: Finish, is_packed: bool, paired: bool) -> list[Step]:
        """Columns that one width of tile covers. If packed, each block of `right` is first copied to lie together."""
        rows, columns, depth = given.sizes
        reach, first = _DEPTH if is_packed else depth, len(self.steps)
        for start in range(0, depth, reach):
            length = min(reach, depth - start)
            right = given.right.narrowed(-2, start, length)
            if is_packed and not (right.is_adjacent(-1) and right.strides[-2] <= _SPREAD * 4 * columns):
                right = self.copied(right)
            addend = given.out if start else given.addend
            block = Operands(given.out, given.left.narrowed(-1, start, length), right, addend, given.result)
            ending = finish if start + length == depth else Finish.NOTHING
            for height, row, covered in pieces(rows, tile_shapes(flat=True)[width or 1]):
                out, left, right, addend, result = views = block.part(row, covered, 0, columns)
                strides = out.strides[-2], *left.strides[-2:], right.strides[-2], addend.strides[-2], result.strides[-2]
                name = tile_name(height, width, paired)
                self._call(name, views, views, ending, *strides, paired=paired)
        steps, self.steps[first:] = self.steps[first:], []
        return steps

    def _dots(self, given: Operands, finish: Finish) -> None:
        rows, columns, _ = given.sizes
        left, right = (
            view if view.is_adjacent(-1) else self.copied(view) for view in (given.left, given.right.transposed)
        )
        whole = given._replace(left=left, right=right.transposed)
        if given.addend.buffer is ZERO.buffer:
            whole = whole._replace(addend=self.adjacent(given.addend.transposed).transposed)
        for (height, *down), (width, *across) in itertools.product(
            pieces(rows, dot_heights()), pieces(columns, _dot_widths(columns))
        ):
            part = whole.part(*down, *across)
            strides = *part.out.strides[-2:], part.left.strides[-2], part.right.strides[-1], *part.addend.strides[-2:]
            self._call(f"dot.{height}x{width}", part, part[:4], finish, *strides)
        if finish != Finish.RELU:
            self._finish(given, finish)

    def _call(self, kernel: str, part: Operands, views: Sequence[View], *numbers: int, paired: bool = False) -> None:
        step = Fixed(kernel, views, *part.sizes, *numbers, outer=_outer(views))
        step.multiplications = part.out.size * part.sizes[2] * (1 + paired)
        self.add(step)

    def _finish(self, given: Operands, finish: Finish) -> None:
        if finish:
            others = {Finish.RELU_BACKWARD: [given.result, ZERO], Finish.TANH_BACKWARD: [given.result]}.get(finish, [])
            self.add(
                Map(_FINISHES[finish], [view.expanded(given.out.shape) for view in (given.out, given.out, *others)])
            )
