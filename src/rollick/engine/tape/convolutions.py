"""Plans convolutions as products whose rows are found through tables. No image is unfolded or padded in memory.

Places that use the same part of the window form a box: the inside of an image is one, each edge and corner another.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from rollick.engine.kernels.cpu import cpu
from rollick.engine.kernels.products import RUN, Finish, window_heights, window_name
from rollick.engine.memory import View
from rollick.engine.tape.packing import Packer, column_groups, team_for
from rollick.engine.tape.steps import Convolution, Correlation, Fixed, Step, Taps
from rollick.engine.threads import Team

#: A filter's gradient is added up over as many images at once as fill this many bytes, which stay in the cache.
_CACHED = 48 * 1024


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
    """Rows whose sums have the same terms. In bytes."""

    #: [rows, 4]: where each row begins in out, left, addend and result.
    places: np.ndarray
    #: [terms, 2]: where each term's factors lie in left and right, from there.
    terms: np.ndarray
    #: The same for the terms that each begin a run.
    runs: np.ndarray = np.zeros((0, 2), np.int64)


def plan_convolution(p: Packer, step: Convolution) -> None:
    given, left, right, addend, result = step.operands
    out = given if given.is_adjacent(-1) else View.new(given.shape)
    left, addend, result = p.adjacent(left), p.adjacent(addend), p.adjacent(result)
    paired = step.in_bfloat16 and cpu().multiplies_pairs and left.shape[-1] % 2 == 0
    left = p.paired(left, -1) if paired else left
    images, threads = out.shape[0], team_for(out.size * math.prod(right.shape[:-1]))
    strides = np.array([view.strides[:-1] for view in (out, left, addend, result)]).T
    tasks: list[list[Step]] = []
    for width, start, covered in column_groups(out.shape[-1]):
        strips = [_strips(view, width, start, covered) for view in (out, right.moved(-2, 0), addend, result)]
        filters = p.paired(p.copied(strips[1]), 1) if paired else p.copied(strips[1])
        views = [strips[0], left.spliced(0, 0, filters.shape[:1]), filters, *strips[2:]]
        channels = np.outer(range(left.shape[-1]), (left.strides[-1], filters.strides[1]))
        in_runs = len(channels) // RUN * RUN
        boxes = [
            _Box(box.places, _every(channels[in_runs:], box.terms), _every(channels[:in_runs:RUN], box.terms))
            for box in _boxes(step.taps, out.shape[1:-1], strides[1:], filters.strides[2:])
        ]
        tallest = window_heights(width)[0]
        group = tallest // math.gcd(tallest, *(len(box.places) for box in boxes))  # the fewest that fill all tiles
        share = images if threads is None else -(-images // (2 * threads.size * group)) * group
        for begin in range(0, images, share):
            for first, count, times in _groups(begin, min(share, images - begin), group):
                own = [box._replace(places=_every(np.outer(range(count), strides[0]), box.places)) for box in boxes]
                tasks.append([_call(views, (0, 1, 3, 4), (first, count, times), own, width, step.finish, paired)])
    p.share(tasks, threads)
    p.copy(given, out)


def plan_correlation(p: Packer, step: Correlation) -> None:
    given, left, right = step.operands
    out = p.copy(View.new(given.moved(-2, 0).shape), 0.0).moved(0, -2)
    left, right = p.adjacent(left), p.adjacent(right)
    paired = step.in_bfloat16 and cpu().multiplies_pairs and left.shape[0] % 2 == 0
    if paired:
        left, right = p.paired(left, 0), p.paired(right, 0)
    images, threads = left.shape[0], team_for(right.size * math.prod(out.shape[:-1]))
    group = max(1, _CACHED * images // (4 * (left.size + right.size)))
    strides = np.array([out.strides[:-1], left.strides[1:], out.strides[:-1], out.strides[:-1]]).T
    boxes = [
        _Box(places, box.terms)
        for box in _boxes(step.taps, out.shape[:-2], strides[:-1], right.strides[1:])
        for places in _shares(_every(box.places, np.outer(range(left.shape[-1]), strides[-1])), threads)
    ]
    tasks, parts = [], 1 if threads is None else min(threads.size, len(boxes))
    for (width, start, covered), part in itertools.product(column_groups(out.shape[-1]), range(parts)):
        sums, strips = (_strips(view, width, start, covered) for view in (out, right))
        views, task = [sums, left.spliced(0, 0, sums.shape[:1]), strips, sums, sums], []
        for batch in _groups(0, images, group):
            each = np.outer(range(batch[1]), (left.strides[0], right.strides[0]))
            own = [box._replace(terms=_every(each, box.terms)) for box in boxes[part::parts]]
            task.append(_call(views, (1, 2), batch, own, width, Finish.NOTHING, paired))
        tasks.append(task)
    p.share(tasks, threads)
    p.copy(given, out)


def _strips(view: View, width: int, start: int, covered: int) -> View:
    """Some of its columns, cut into strips of a width, along a new first axis."""
    columns, step = width * cpu().lanes or covered, view.strides[-1]
    return view.strided((covered // columns, *view.shape[:-1], columns), (columns * step, *view.strides), start * step)


def _shares(places: np.ndarray, threads: Team | None) -> list[np.ndarray]:
    share = len(places) if threads is None else -(-len(places) // (24 * threads.size)) * 24
    return [places[row : row + share] for row in range(0, len(places), share)]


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
        places, terms = np.zeros((1, 4), np.int64), np.zeros((1, 2), np.int64)
        for side, own, stride in zip(sides, strides, right, strict=False):
            places = _every(places, np.array([side.outs, side.lefts, side.outs, side.outs]).T * own)
            indices = np.add(np.outer(np.arange(side.taps), side.steps), (0, side.right))
            terms = _every(terms, indices * (own[1], stride))
        yield _Box(places, terms)


def _tiled(rows: int, heights: Sequence[int]) -> tuple[int, int]:
    """How many tall and low tiles cover the rows soonest. A tile takes about as long as one more row would."""
    tall, low = heights
    counts = range(max(rows // tall - 2, 0), -(-rows // tall) + 1)
    ways = [(count, max(-(-(rows - count * tall) // low), 0)) for count in counts]
    return min(ways, key=lambda way: way[0] * (tall + 1) + way[1] * (low + 1))


def _call(
    views: list[View],
    moving: Sequence[int],
    batch: tuple[int, int, int],
    boxes: list[_Box],
    width: int,
    finish: Finish,
    paired: bool,
) -> Step:
    """For each group of images, the kernel runs on each strip. The second axis of the `moving` views is the images."""
    (first, images, times), heights = batch, window_heights(width)
    entries, places, terms, placed, listed = [], [], [], 0, 0
    for box in boxes:
        bounds = listed, listed + box.runs.nbytes, (listed := listed + box.runs.nbytes + box.terms.nbytes)
        start = placed
        for choice, count in enumerate(_tiled(len(box.places), heights)):
            entries += [(choice, placed, placed := placed + 32 * count * heights[choice], *bounds)] * (count > 0)
        # The last tile repeats its last row.
        places.append(box.places[np.minimum(np.arange((placed - start) // 32), len(box.places) - 1)])
        terms += [box.runs, box.terms]
    tables = [View.constant(each, torch.int64) for each in (entries, np.concatenate(places), np.concatenate(terms))]
    views = [view.narrowed(1, first, images * times) if index in moving else view for index, view in enumerate(views)]
    moves = tuple(images * view.strides[1] * (index in moving) for index, view in enumerate(views))
    strips, columns = views[0].shape[0], views[0].shape[-1]
    outer = [axis for axis in ((times, moves), (strips, tuple(view.strides[0] for view in views))) if axis[0] > 1]
    numbers = len(entries), columns, finish, views[2].strides[1]
    step = Fixed(window_name(width, paired), views + tables, *numbers, outer=outer)
    sums = sum(len(box.places) * (RUN * len(box.runs) + len(box.terms)) for box in boxes)
    step.multiplications = times * strips * columns * sums * (1 + paired)
    return step
