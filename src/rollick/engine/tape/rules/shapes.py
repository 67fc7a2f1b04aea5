"""Copying, converting, joining and padding. A type or a memory format that was asked for shows in `b.out`."""

from collections.abc import Sequence

import torch

from rollick.engine.memory import View
from rollick.engine.tape.builder import Builder, Operand, require
from rollick.engine.tape.rules.registry import rule


@rule("clone _to_copy")
def convert(
    b: Builder,
    x: View,
    dtype: torch.dtype | None = None,
    layout: torch.layout | None = None,
    device: torch.device | None = None,
    pin_memory: bool | None = None,
    non_blocking: bool = False,
    memory_format: torch.memory_format | None = None,
) -> None:
    b.copy(b.out, x)


@rule("copy fill.Scalar fill.Tensor zero")
def overwrite(b: Builder, _: View, source: Operand = 0, non_blocking: bool = False) -> None:
    b.copy(b.out, source.fitted(b.out.shape) if isinstance(source, View) else source)


@rule("cat")
def cat(b: Builder, parts: Sequence[View], dim: int = 0) -> None:
    start = 0
    for part in (part for part in parts if part.size):
        b.copy(b.out.narrowed(dim, start, part.shape[dim]), part)
        start += part.shape[dim]


@rule("stack")
def stack(b: Builder, parts: Sequence[View], dim: int = 0) -> None:
    cat(b, [part.spliced(dim % len(b.out.shape), 0) for part in parts], dim)


@rule("slice_backward")
def slice_backward(b: Builder, gradient: View, shape: Sequence[int], dim: int, start: int, end: int, step: int) -> None:
    require(step == 1)
    start, end, _ = slice(start, end).indices(shape[dim])
    b.copy(b.out.narrowed(dim, 0, start), 0)
    b.copy(b.out.narrowed(dim, start, end - start), gradient)
    b.copy(b.out.narrowed(dim, end, shape[dim] - end), 0)


@rule("select_backward")
def select_backward(b: Builder, gradient: View, shape: Sequence[int], dim: int, index: int) -> None:
    start = index % shape[dim]
    slice_backward(b, gradient.spliced(dim % len(shape), 0), shape, dim, start, start + 1, 1)


@rule("constant_pad_nd")
def pad(b: Builder, x: View, widths: Sequence[int], value: float = 0) -> None:
    require(min(widths, default=0) >= 0)
    inside = b.out
    for axis, before, after in zip(range(-1, -len(widths), -1), widths[::2], widths[1::2], strict=False):
        b.copy(inside.narrowed(axis, 0, before), value)
        b.copy(inside.narrowed(axis, before + x.shape[axis], after), value)
        inside = inside.narrowed(axis, before, x.shape[axis])
    b.copy(inside, x)


@rule("flip")
def flip(b: Builder, x: View, dims: Sequence[int]) -> None:
    require(x.shape)
    strides = list(x.strides)
    for dim in dims:
        strides[dim] *= -1
    b.copy(b.out, x.strided(x.shape, strides, sum((x.shape[dim] - 1) * x.strides[dim] for dim in dims)))


@rule("repeat")
def repeat(b: Builder, x: View, repeats: Sequence[int]) -> None:
    x = x.spliced(0, 0, [1] * (len(repeats) - len(x.shape)))
    shape, strides = list(b.out.shape), list(b.out.strides)
    for axis, count in reversed(list(enumerate(repeats))):
        shape[axis : axis + 1] = count, x.shape[axis]
        strides.insert(axis, strides[axis] * x.shape[axis])
        x = x.spliced(axis, 0, [count])
    b.copy(b.out.strided(shape, strides), x)
