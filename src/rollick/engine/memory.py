"""Tensors as the tape knows them: strided views of buffers that may have no address yet."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import torch
from torch import Tensor

#: An axis that several views share: its length, and the stride of each.
Axis = tuple[int, tuple[int, ...]]
_NESTS = (list, tuple)


class Kind(Enum):
    #: Made and used within one run.
    SCRATCH = auto()
    #: The same in every run.
    CONSTANT = auto()
    #: Someone else's, and read anew in every run: an input, a parameter, a buffer.
    OUTSIDE = auto()
    #: An output of the program.
    OUTPUT = auto()
    #: Allocated by torch in a call back, so at another address in every run.
    RETURNED = auto()


class Buffer:
    def __init__(self, size: int, kind: Kind = Kind.SCRATCH, storage: Any = None) -> None:
        self.size = size
        self.kind = kind
        self.storage = storage
        #: Whether an element can hold two values in one run. If not, its readers may be moved or redirected freely.
        self.rewritten = False


class View(NamedTuple):
    """The offset and the strides are in bytes."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor, buffer: Buffer) -> "View":
        size = tensor.element_size()
        strides = tuple([stride * size for stride in tensor.stride()])
        return cls(buffer, int(tensor.storage_offset()) * size, tuple(tensor.shape), strides, tensor.dtype)

    @classmethod
    def new(cls, shape: Sequence[int], dtype: torch.dtype = torch.float32, like: "View | None" = None) -> "View":
        """Scratch memory, with its axes in the same order as those of `like`."""
        strides, size = [0] * len(shape), dtype.itemsize
        for axis in reversed(range(len(shape)) if like is None else like.order):
            strides[axis], size = size, size * shape[axis]
        return cls(Buffer(size), 0, tuple(shape), tuple(strides), dtype)

    @classmethod
    def constant(cls, values: Any, dtype: torch.dtype = torch.float32) -> "View":
        tensor = torch.tensor(values, dtype=dtype)
        return cls.of(tensor, Buffer(tensor.nbytes, Kind.CONSTANT, tensor.untyped_storage()))

    def tensor(self, storage: Any, start: int = 0) -> Tensor:
        """This view of a buffer that begins `start` bytes into a storage."""
        size = self.dtype.itemsize
        strides = [stride // size for stride in self.strides]
        return torch.empty(0, dtype=self.dtype).set_(storage, (start + self.offset) // size, self.shape, strides)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> list[int]:
        """The axes, from the largest stride to the smallest."""
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    @property
    def is_dense(self) -> bool:
        """Whether its elements, in some order, are adjacent."""
        axes = shared_axes([self])
        return not axes or axes == [(self.size, (self.dtype.itemsize,))]

    @property
    def is_whole(self) -> bool:
        return self.size * self.dtype.itemsize == self.buffer.size and self.is_dense

    @property
    def transposed(self) -> "View":
        return self.moved(-1, -2)

    def is_adjacent(self, axis: int) -> bool:
        return self.shape[axis] == 1 or self.strides[axis] == self.dtype.itemsize

    def strided(self, shape: Sequence[int], strides: Sequence[int], skip: int = 0) -> "View":
        return View(self.buffer, self.offset + skip, tuple(shape), tuple(strides), self.dtype)

    def permuted(self, axes: Sequence[int]) -> "View":
        return self.strided([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    def moved(self, axis: int, to: int) -> "View":
        axes = list(range(len(self.shape)))
        axes.insert(to % len(axes), axes.pop(axis))
        return self.permuted(axes)

    def narrowed(self, axis: int, start: int, length: int) -> "View":
        shape = list(self.shape)
        shape[axis] = length
        return self.strided(shape, self.strides, start * self.strides[axis])

    def spliced(self, axis: int, removed: int, shape: Sequence[int] = (1,)) -> "View":
        """With `removed` axes from `axis` on held at 0, and in their place new ones along which it repeats."""
        end = axis + removed
        return self.strided(
            (*self.shape[:axis], *shape, *self.shape[end:]),
            (*self.strides[:axis], *[0] * len(shape), *self.strides[end:]),
        )

    def expanded(self, shape: tuple[int, ...]) -> "View":
        if shape == self.shape:
            return self
        kept = [0 if length == 1 else stride for length, stride in zip(self.shape, self.strides, strict=True)]
        return self.strided(shape, ([0] * len(shape) + kept)[len(kept) :])

    def fitted(self, shape: tuple[int, ...]) -> "View":
        """In a shape that differs by axes of length 1, or else broadcast to it."""
        if shape == self.shape or math.prod(shape) != self.size:
            return self.expanded(shape)
        kept = (stride for length, stride in zip(self.shape, self.strides, strict=True) if length != 1)
        return self.strided(shape, [0 if length == 1 else next(kept) for length in shape])


def shared_axes(views: Sequence[View], ordered: bool = False) -> list[Axis]:
    """The fewest axes that cover views of one shape: in their own order, or else by the first view's strides."""
    every = zip(views[0].shape, zip(*[view.strides for view in views], strict=True), strict=True)
    axes = [axis for axis in every if axis[0] != 1]
    if len(axes) < 2:
        return axes
    if not ordered:
        axes.sort(key=lambda axis: -axis[1][0])
    return merged(axes)


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """The same elements in the same order, along as few axes as possible."""
    fewer: list[Axis] = []
    for length, strides in axes:
        if fewer and fewer[-1][1] == tuple([length * stride for stride in strides]):
            fewer[-1] = fewer[-1][0] * length, strides
        elif length != 1:
            fewer.append((length, strides))
    return fewer


def relocated(view: View, source: View, target: View) -> View | None:
    """Where the elements of `view` would be if all of its buffer, `source`, were at `target`, if a view can say."""
    if view == source:
        return target
    if view.dtype != source.dtype:
        return None
    axes = shared_axes([source, target])
    reach = [view.offset // old % length for length, (old, _) in axes]
    skip = sum(index * new for index, (_, (_, new)) in zip(reach, axes, strict=True))
    strides = []
    for count, stride in zip(view.shape, view.strides, strict=True):
        if count == 1 or stride == 0:
            strides.append(0)
            continue
        axis = next((axis for axis, (_, (old, _)) in enumerate(axes) if old <= stride), None)
        if axis is None:
            return None
        length, (old, new) = axes[axis]
        reach[axis] += stride // old * (count - 1)
        if stride % old or reach[axis] >= length:
            return None
        strides.append(stride // old * new)
    return target.strided(view.shape, strides, skip)


def same_layout(a: View, b: View) -> bool:
    return a.shape == b.shape and all(n == 1 or x == y for n, x, y in zip(a.shape, a.strides, b.strides, strict=True))


def leaves(values: Any) -> list[Any]:
    """Whatever is in nested lists and tuples."""
    if not isinstance(values, _NESTS) or type(values) is View:
        return [values]
    found = []
    for value in values:
        if isinstance(value, _NESTS) and type(value) is not View:
            found += leaves(value)
        else:
            found.append(value)
    return found


def views_in(values: Any) -> list[View]:
    return [leaf for leaf in leaves(values) if type(leaf) is View]
