"""What rules build steps with. Each method appends steps and returns a view of their result."""

import functools
import math
from collections.abc import Sequence
from typing import TypeAlias

import torch

from rollick.engine.kernels.code import TYPES
from rollick.engine.kernels.maps import MAPS
from rollick.engine.memory import View, shared_axes
from rollick.engine.tape.steps import Map, Product, Reduce, Step, type_name

Operand: TypeAlias = "View | float"
#: The axes to reduce. None, or an empty list, is all of them.
Axes = int | Sequence[int] | None

ZERO = View.constant(0.0)


class NoKernel(Exception):
    """Raised by a rule that does not cover its arguments. The operation then calls back into torch."""


def require(condition: object) -> None:
    if not condition:
        raise NoKernel


def broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    rank = max(map(len, shapes))
    return tuple(map(max, zip(*[(1,) * (rank - len(shape)) + shape for shape in shapes], strict=True)))


def axes_of(x: View, axes: Axes) -> list[int]:
    if not x.shape or axes is None or (not isinstance(axes, int) and not axes):
        return list(range(len(x.shape)))
    return sorted(axis % len(x.shape) for axis in ([axes] if isinstance(axes, int) else axes))


def count_of(x: View, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes_of(x, axes))


def _working_type(name: str, inputs: Sequence[Operand]) -> torch.dtype:
    if (name, "bool") in MAPS:
        return torch.bool
    dtypes = [each.dtype for each in inputs if isinstance(each, View)]
    if (name, "int64") not in MAPS or torch.float32 in dtypes or any(isinstance(each, float) for each in inputs):
        return torch.float32
    whole = [each for each in inputs if not isinstance(each, View)]
    for limits in (torch.iinfo(dtype) for dtype in dtypes if dtype != torch.bool):
        require(all(limits.min <= number <= limits.max for number in whole))  # torch would wrap it round first
    compares_bytes = name in ("lt", "le", "eq", "ne") and all(dtype.itemsize == 1 for dtype in dtypes)
    return torch.float32 if compares_bytes else torch.int64


class Builder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        #: Where torch put the results of the operation that is being lowered.
        self.results: list[View] = []
        #: Whether torch carried that operation out in bfloat16.
        self.in_bfloat16 = False
        self._constant = functools.lru_cache(None, typed=True)(View.constant)

    @property
    def out(self) -> View:
        return self.results[0]

    def add(self, step: Step) -> View:
        self.steps.append(step)
        return step.operands[0]

    def cast(self, x: Operand, dtype: torch.dtype = torch.float32) -> View:
        if not isinstance(x, View):
            return self._constant(x, dtype) if x else View.constant(x, dtype)  # as keys, 0.0 and -0.0 are equal
        return x if x.dtype == dtype else self.copy(View.new(x.shape, dtype, x), x)

    def copy(self, target: View, source: Operand) -> View:
        """Broadcasts, and converts the type."""
        source = source if isinstance(source, View) else self.cast(source, target.dtype)
        if source == target or not target.size:
            return target
        require(type_name(target.dtype) in TYPES)
        name = f"to_{type_name(target.dtype)}"
        if (name, type_name(source.dtype)) not in MAPS:
            source = self.cast(source, torch.int64)
        return self.add(Map(name, [target, source.expanded(target.shape)]))

    def zeroed(self, target: View) -> View:
        """Ready to be added to."""
        target.buffer.rewritten = True
        return self.copy(target, 0)

    def dense(self, x: View) -> View:
        """`x` with its elements adjacent and in order."""
        is_ready = shared_axes([x], ordered=True) in ([], [(x.size, (x.dtype.itemsize,))])
        return x if is_ready else self.copy(View.new(x.shape, x.dtype), x)

    def reshape(self, x: View, shape: Sequence[int]) -> View:
        return self.dense(x).strided(shape, View.new(shape, x.dtype).strides)

    def map(self, name: str, *inputs: Operand) -> View:
        """A pointwise kernel, with torch's broadcasting and, as far as the value goes, its promotion of types."""
        working = _working_type(name, inputs[1:] if name == "where" else inputs)
        out_type, *dtypes = (getattr(torch, each) for each in MAPS[name, type_name(working)].dtypes)
        views = [self.cast(each, dtype) for each, dtype in zip(inputs, dtypes, strict=True)]
        shape = broadcast(*[view.shape for view in views])
        like = next((view for view in views if view.shape == shape and all(view.strides)), None)
        return self.add(Map(name, [View.new(shape, out_type, like), *[view.expanded(shape) for view in views]]))

    def scale(self, x: Operand, factor: Operand) -> View:
        is_same = isinstance(x, View) and x.dtype == torch.float32 and factor == 1
        return x if is_same else self.map("mul", x, factor)  # type: ignore[return-value]

    def reduce(self, name: str, x: View, axes: Axes) -> View:
        """The reduced axes stay, with length 1."""
        x = self.cast(x)
        waiting = [axis for axis in x.order if axis in axes_of(x, axes) and x.shape[axis] > 1]
        while waiting:
            group = [waiting.pop()]
            while waiting and x.strides[waiting[-1]] == x.shape[group[-1]] * x.strides[group[-1]]:
                group.append(waiting.pop())
            shape = [1 if axis in group else length for axis, length in enumerate(x.shape)]
            source = x.strided((*shape, count_of(x, group)), (*x.strides, x.strides[group[0]]))
            x = View.new(shape, like=x)
            self.add(Reduce(name, [x.spliced(len(shape), 0), source]))
        return x

    def sum(self, x: View, axes: Axes) -> View:
        return self.reduce("sum", x, axes)

    def mean(self, x: View, axes: Axes) -> View:
        count, total = count_of(x, axes), self.sum(x, axes)
        return total if count == 1 else self.map("div", total, count)

    def product(self, left: View, right: View, addend: View = ZERO) -> View:
        require(left.dtype == right.dtype == torch.float32)
        shape = (*left.shape[:-1], right.shape[-1])
        operands = [View.new(shape), left, right, addend.expanded(shape), ZERO.expanded(shape)]
        return self.add(Product(operands, self.in_bfloat16))
