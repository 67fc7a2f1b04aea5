"""Rearranges operands into the layouts that the product kernels read."""

from collections.abc import Iterator, Sequence

import torch

from rollick.engine.kernels.cpu import cpu
from rollick.engine.kernels.products import tile_shapes
from rollick.engine.memory import Buffer, View
from rollick.engine.tape.builder import ZERO, Builder
from rollick.engine.tape.steps import Map, Parallel, Step
from rollick.engine.threads import Team, team

#: Threads share a product of at least this many multiplications. Each sum is still added up in the same order.
_SHARED_WORK = 1 << 21


def pieces(total: int, sizes: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Cover `total` with as many of each size as fit: the size, where they start, and how much they cover."""
    start = 0
    for size in sizes:
        covered = (total - start) // size * size
        if size == 6 and covered and (total - start) % size == 2:  # two tiles of 4 rows beat a 6 and a 2
            covered -= size
        if covered:
            yield size, start, covered
            start += covered


def column_groups(columns: int, flat: bool = False) -> list[tuple[int, int, int]]:
    """Each width of tile in vectors, with its first column and how many it covers. A width of 0 is masked."""
    lanes = cpu().lanes
    sizes = [width * lanes for width in tile_shapes(flat)]
    groups = [(size // lanes, start, covered) for size, start, covered in pieces(columns, sizes)]
    rest = columns % lanes
    return [*groups, (0, columns - rest, rest)] if rest else groups


def team_for(multiplications: int) -> Team | None:
    return team() if multiplications >= _SHARED_WORK else None


class Packer(Builder):
    def __init__(self, widest: int) -> None:
        super().__init__()
        #: Rearranged copies that are still up to date, by their source. A recurrent weight is transposed only once.
        self.copies: dict[Buffer, dict[View, View]] = {}
        self._zeros = View.constant([0.0] * widest)

    def copied(self, view: View) -> View:
        known = self.copies.setdefault(view.buffer, {})
        if view not in known:
            known[view] = self.copy(View.new(view.shape), view)
        return known[view]

    def adjacent(self, view: View) -> View:
        """With its last axis adjacent in memory."""
        if view.buffer is ZERO.buffer and view.shape[-1] <= self._zeros.size:
            return self._zeros.narrowed(0, 0, view.shape[-1]).expanded(view.shape)
        return view if view.is_adjacent(-1) else self.copied(view)

    def paired(self, view: View, axis: int) -> View:
        """With each two neighbours along an axis rounded to bfloat16, and held in the bits of one float."""
        shape, strides = list(view.shape), list(view.strides)
        shape[axis], strides[axis] = shape[axis] // 2, 2 * strides[axis]
        even, odd = view.strided(shape, strides), view.strided(shape, strides, view.strides[axis])
        sources = [even._replace(dtype=torch.int64)] if view.is_adjacent(axis) else [even, odd]
        return self.add(Map("pair", [View.new(shape, like=view), *sources]))

    def share(self, tasks: list[list[Step]], threads: Team | None) -> None:
        if threads is None or len(tasks) == 1:
            self.steps += [step for task in tasks for step in task]
        else:
            self.add(Parallel(tasks, threads.crew))
