"""The steps of a tape, and the kernel calls that each becomes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from rollick.engine.kernels.maps import MAPS
from rollick.engine.kernels.products import PLANES, Finish, transpose_sizes
from rollick.engine.memory import Axis, View, shared_axes

COPY = "to_float32"
_SHORT = 4  # a row of fewer elements is not worth a vector


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class Launch(NamedTuple):
    """A call of a kernel whose row is these addresses and then these numbers, repeated along `outer` axes."""

    kernel: str
    views: Sequence[View]
    numbers: Sequence[int]
    outer: Sequence[Axis] = ()
    #: The calls that the kernel itself makes. Its row then begins with the address and the length of their list.
    inner: Sequence["Launch"] = ()


class Step:
    """It writes the first `writes` of its operands, and reads the rest."""

    writes = 1
    #: Whether its operands may be given other strides.
    is_flexible = True
    #: Whether it matters even if nothing reads what it writes.
    has_effect = False
    #: Whether it can end the run with a status.
    is_guard = False
    #: Of a product's kernel, for profiles.
    multiplications = 0

    def __init__(self, name: str, operands: Sequence[View]) -> None:
        self.name = name
        self.operands = list(operands)

    def launches(self) -> Iterator[Launch]:
        yield from ()


def _two_axes(kernel: str, views: Sequence[View], axes: list[Axis], *more: int) -> Launch:
    *outer, (rows, row_strides), (columns, strides) = [(1, (0,) * len(views))] * (2 - len(axes)) + axes
    pairs = (stride for pair in zip(row_strides, strides, strict=True) for stride in pair)
    return Launch(kernel, views, [rows, columns, *pairs, *more], outer)


class Map(Step):
    """A pointwise function of operands that have one shape."""

    @property
    def is_copy(self) -> bool:
        return self.name.startswith("to_") and self.operands[0].dtype == self.operands[1].dtype

    def launches(self) -> Iterator[Launch]:
        views, axes = self.operands, shared_axes(self.operands)
        dtype = type_name(views[-1].dtype)
        if self.is_copy and len(axes) > 1 and views[0].dtype.itemsize == 1:
            (length, pixel), (planes, plane) = axes[-2:]
            if planes in PLANES and pixel == (planes, 1) and plane[0] == 1:
                yield Launch(f"interleave.{planes}", views, [length, plane[1]], axes[:-2])
                return
        if axes and axes[-1][0] >= _SHORT:
            axes[:-1] = sorted(axes[:-1], key=lambda axis: min(axis[0], 16))  # a call should cover many rows
            out, *inputs = ((stride, view.dtype.itemsize) for stride, view in zip(axes[-1][1], views, strict=True))
            if MAPS[self.name, dtype].vector and out[0] == out[1] and all(each in (0, size) for each, size in inputs):
                yield _two_axes(f"{self.name}.{dtype}.vector", views, axes)
                return
            across = next((axis for axis in axes[:-1] if axis[1][1] == 4 and axis[0] >= _SHORT), None)
            if self.name == COPY and self.is_copy and out[0] == 4 and across is not None:
                axes.remove(across)
                (rows, down), (columns, along) = across, axes.pop()
                size = next(size for size in transpose_sizes() if size <= min(rows, columns))
                yield Launch(f"transpose.{size}", views, [rows, columns, down[0], along[1]], axes)
                return
        yield _two_axes(f"{self.name}.{dtype}.scalar", views, sorted(axes, key=lambda axis: min(axis[0], 64)))


class Reduce(Step):
    """Reduces or scans the last axis."""

    def launches(self) -> Iterator[Launch]:
        out, source = self.operands
        last = len(source.shape) - 1
        *outer, (results, strides) = shared_axes([view.spliced(last, 1, ()) for view in self.operands]) or [(1, (0, 0))]
        length, step = source.shape[-1], source.strides[-1]
        form = "scalar"
        if self.name in ("sum", "max", "min"):
            if step == 4 and length >= 2 * _SHORT:
                form = "along"
            elif strides == (4, 4) and results > 1:
                form = "across"
        yield Launch(f"{self.name}.{form}", self.operands, [results, length, *strides, out.strides[-1], step], outer)


class Indexed(Step):
    """Moves values to or from a table: `values[i] = table[i][index[i]]`, where the index counts `stride` bytes.

    The table's view shows only the entries at index 0, so it must stay where it is.
    """

    is_flexible = False

    def __init__(self, name: str, table: View, values: View, index: View, length: int, stride: int) -> None:
        super().__init__(name, [values, table, index] if name == "gather" else [table, values, index])
        self._bounds = length, stride

    def launches(self) -> Iterator[Launch]:
        first, second, index = self.operands
        views = [second, first, index] if self.name == "gather" else self.operands
        axes = shared_axes(views, ordered=True)
        is_vector = axes and axes[-1][1] == (4, 4, 0) and first.dtype == torch.float32
        kernel = f"{self.name}.{type_name(first.dtype)}.{'vector' if is_vector else 'scalar'}"
        yield _two_axes(kernel, views, axes, *self._bounds)


class Product(Step):
    """`out = finish(addend + left @ right)`, where the operands are out, left, right, addend and the finish's own."""

    def __init__(self, operands: Sequence[View], in_bfloat16: bool) -> None:
        super().__init__("product", operands)
        self.finish = Finish.NOTHING
        #: Whether `left` and `right` may be rounded to bfloat16, if that is quicker.
        self.in_bfloat16 = in_bfloat16


#: For one axis of a convolution, a row for each multiplication: the index in out, in left and in right.
Taps = np.ndarray


class Convolution(Product):
    """`out[n, *o, :]` adds up `left[n, *i, :] @ right[*k]`, over the taps (o, i, k) of each axis."""

    def __init__(self, operands: Sequence[View], taps: Sequence[Taps], in_bfloat16: bool) -> None:
        super().__init__(operands, in_bfloat16)
        self.taps = taps


class Correlation(Step):
    """`out[*k]` adds up `left[:, *i].T @ right[:, *o]`, over the taps (k, i, o): the gradient of a filter."""

    def __init__(self, operands: Sequence[View], taps: Sequence[Taps], in_bfloat16: bool) -> None:
        super().__init__("correlation", operands)
        self.taps, self.in_bfloat16 = taps, in_bfloat16


class Fixed(Step):
    """One kernel call, as given."""

    is_flexible = False

    def __init__(
        self, name: str, operands: Sequence[View], *numbers: int, writes: int = 1, outer: Sequence[Axis] = ()
    ) -> None:
        super().__init__(name, operands)
        self.writes = writes
        self._numbers, self._outer = numbers, outer

    def launches(self) -> Iterator[Launch]:
        yield Launch(self.name, self.operands, self._numbers, self._outer)


class Parallel(Step):
    """Lists of steps that threads may take in any order."""

    def __init__(self, tasks: list[list[Step]], crew: int) -> None:
        steps = [step for task in tasks for step in task]
        written = dict.fromkeys(view for step in steps for view in step.operands[: step.writes])
        super().__init__("parallel", [*written, *(view for step in steps for view in step.operands[step.writes :])])
        self.writes = len(written)
        self.multiplications = sum(step.multiplications for step in steps)
        self._tasks, self._crew = tasks, crew

    def launches(self) -> Iterator[Launch]:
        tasks = [[launch for step in task for launch in step.launches()] for task in self._tasks]
        sequences = [Launch("sequence", [], [1, 0, 0, 0], inner=task) for task in tasks]
        yield Launch(self.name, [], [self._crew], inner=sequences)


class Guard(Fixed):
    has_effect = is_guard = True

    def __init__(self, name: str, operands: Sequence[View]) -> None:
        super().__init__(name, operands, writes=0)
