"""Plans convolutions as products whose rows are found through tables. No image is unfolded or padded in memory.

Places that use the same part of the window form a box: the inside of an image is one, each edge and corner another.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from rollick.engine.kernels.cpu import cpu
from rollick.engine.kernels.products import Finish, tile_name, window_heights
from rollick.engine.memory import Axis, View, merged
from rollick.engine.tape.packing import Packer, column_groups, team_for
from rollick.engine.tape.steps import Convolution, Correlation, Fixed, Step, Taps

#: A filter's gradient is added up over as many images at once as fill this many bytes, which stay in the cache.
_CACHED = 256 * 1024


class _Side(NamedTuple):
    """A box along one axis."""

    #: For each of its places, the index in out, and the first that it reads of left.
    outs: list[int]
    lefts: list[int]
    #: How many taps each place has, the first index in right, and how far left and right move from tap to tap.
    taps: int
    right: int
    steps: tuple[int, int]


class _Box(NamedTuple):
    """In bytes."""

    #: [rows, 4]: where each row begins in out, left, addend and result.
    places: np.ndarray
    #: The axes of each sum, with strides in left and right.
    depth: Sequence[Axis]
    #: Where the sums begin in right.
    skip: int


def plan_convolution(p: Packer, step: Convolution) -> None:
    given, left, right, addend, result = step.operands
    out = given if given.is_adjacent(-1) else View.new(given.shape)
    left, addend, result = p.adjacent(left), p.adjacent(addend), p.adjacent(result)
    paired = step.in_bfloat16 and cpu().multiplies_pairs and left.shape[-1] % 2 == 0
    if paired:
        left, right = p.paired(left, -1), p.paired(p.copied(right), -2)
    images, threads = out.shape[0], team_for(out.size * math.prod(right.shape[:-1]))
    share = images if threads is None else -(-images // (2 * threads.size))
    tasks: defaultdict[int, list[Step]] = defaultdict(list)
    for width, column, columns in _strips(out.shape[-1]):
        strip = p.copied(right.narrowed(-1, column, columns))
        own = [view if view is left else view.narrowed(-1, column, columns) for view in (out, left, addend, result)]
        strides = np.array([view.strides[:-1] for view in own]).T
        for box in _boxes(step.taps, out.shape[1:-1], strides[1:], strip.strides):
            depth = [*box.depth, (left.shape[-1], (left.strides[-1], strip.strides[-2]))]
            tallest = window_heights(width)[0]
            group = tallest // math.gcd(tallest, len(box.places))  # the fewest images that fill whole tiles
            for start in range(0, images, share):
                for first, count, times in _groups(start, min(share, images - start), group):
                    views = [view.narrowed(0, first, count * times) for view in own]
                    views.insert(2, strip)
                    part = _Box(_every(np.outer(range(count), strides[0]), box.places), depth, box.skip)
                    tasks[start].append(_call(views, part, width, step.finish, paired, count, times))
    p.share(list(tasks.values()), threads)
    p.copy(given, out)


def plan_correlation(p: Packer, step: Correlation) -> None:
    given, left, right = step.operands
    out, left, right = p.copy(View.new(given.shape), 0.0), p.adjacent(left), p.adjacent(right)
    paired = step.in_bfloat16 and cpu().multiplies_pairs and left.shape[0] % 2 == 0
    if paired:
        left, right = p.paired(left, 0), p.paired(right, 0)
    images, threads = left.shape[0], team_for(right.size * math.prod(out.shape[:-1]))
    group = max(1, _CACHED * images // (4 * (left.size + right.size)))
    strides = np.array([out.strides[:-1], left.strides[1:], out.strides[:-1], out.strides[:-1]]).T
    tasks = []
    for box in _boxes(step.taps, out.shape[:-2], strides[:-1], right.strides[1:]):
        places = _every(box.places, np.outer(range(left.shape[-1]), strides[-1]))
        share = len(places) if threads is None else -(-len(places) // (24 * threads.size)) * 24
        for (width, column, columns), row in itertools.product(_strips(out.shape[-1]), range(0, len(places), share)):
            sums, strip, task = out.narrowed(-1, column, columns), right.narrowed(-1, column, columns), []
            for first, count, times in _groups(0, images, group):
                views = [sums, *(view.narrowed(0, first, count * times) for view in (left, strip)), sums, sums]
                depth = [(count, (left.strides[0], right.strides[0])), *box.depth]
                part = _Box(places[row : row + share], depth, box.skip)
                task.append(_call(views, part, width, Finish.NOTHING, paired, count, times, moving=(1, 2)))
            tasks.append(task)
    p.share(tasks, threads)
    p.copy(given, out)


def _strips(columns: int) -> Iterator[tuple[int, int, int]]:
    """Each strip's width in vectors, its first column, and its number of columns."""
    for width, start, covered in column_groups(columns):
        step = width * cpu().lanes or covered
        for column in range(start, start + covered, step):
            yield width, column, step


def _groups(start: int, total: int, size: int) -> list[tuple[int, int, int]]:
    """Whole groups of images, and then the rest: the first image, how many are in a group, and how many groups."""
    both = (start, size, total // size), (start + total - total % size, total % size, 1)
    return [(first, count, times) for first, count, times in both if count * times]


def _every(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each row of one table of offsets plus each row of another."""
    return (first[:, None] + second).reshape(-1, first.shape[1])


def _sides(taps: Taps, length: int) -> list[_Side]:
    sides: dict[tuple[int, int, tuple[int, int]], _Side] = {}
    for place in range(length):
        own = taps[taps[:, 0] == place, 1:].tolist()
        left, right = own[0] if own else (0, 0)
        key = len(own), right, (own[1][0] - left, own[1][1] - right) if len(own) > 1 else (0, 0)
        side = sides.setdefault(key, _Side([], [], *key))
        side.outs.append(place)
        side.lefts.append(left)
    return list(sides.values())


def _boxes(taps: Sequence[Taps], shape: Sequence[int], strides: np.ndarray, right: Sequence[int]) -> Iterator[_Box]:
    """`strides` has a row for each axis, as `places` has."""
    for sides in itertools.product(*map(_sides, taps, shape)):
        places, depth, skip = np.zeros((1, 4), np.int64), [], 0
        for side, own, stride in zip(sides, strides, right, strict=False):
            places = _every(places, np.array([side.outs, side.lefts, side.outs, side.outs]).T * own)
            depth.append((side.taps, (side.steps[0] * int(own[1]), side.steps[1] * stride)))
            skip += side.right * stride
        yield _Box(places, depth, skip)


def _call(
    views: list[View],
    box: _Box,
    width: int,
    finish: Finish,
    paired: bool,
    images: int,
    times: int,
    moving: Sequence[int] = (0, 1, 3, 4),
) -> Step:
    """The kernel runs `times` times, and after each the `moving` views go on by so many images."""
    rows = len(box.places)
    height = min(window_heights(width), key=lambda each: -(-rows // each) * (each + 1))
    places = np.pad(box.places, ((0, -rows % height), (0, 0)), "edge")  # the last tile repeats its last row
    *outer, (length, steps) = merged(box.depth) or [(1, (0, 0))]
    runs = np.array([[0, box.skip]])
    for count, strides in outer:
        runs = _every(runs, np.outer(np.arange(count), strides))
    tables = [View.constant(np.ascontiguousarray(table), torch.int64) for table in (places, runs)]
    moves = tuple(images * view.strides[0] * (index in moving) for index, view in enumerate(views))
    numbers = len(places), views[0].shape[-1], len(runs), length, finish, *steps, *moves[1:3]
    step = Fixed(tile_name("window", height, width, paired), views + tables, *numbers, outer=[(times, moves)])
    step.multiplications = times * rows * views[0].shape[-1] * len(runs) * length * (1 + paired)
    return step
