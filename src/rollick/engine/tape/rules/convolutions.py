"""Convolutions over any number of axes, and their gradients. Steps see channels as the last axis."""

from collections.abc import Sequence

import numpy as np
import torch

from rollick.engine.memory import View
from rollick.engine.tape.builder import ZERO, Builder, require
from rollick.engine.tape.rules.registry import rule
from rollick.engine.tape.steps import Convolution, Correlation, Taps

Sizes = Sequence[int]


def _taps(x: View, weight: View, y: View, stride: Sizes, padding: Sizes, dilation: Sizes) -> list[Taps]:
    """For each axis, which element of `y` takes which of `x` times which of `weight`. Padding is simply left out."""
    settings = (np.broadcast_to(each, len(x.shape) - 2) for each in (stride, padding, dilation))
    taps = []
    for axis, (step, margin, gap) in enumerate(zip(*settings, strict=True), 2):
        o, k = np.indices((y.shape[axis], weight.shape[axis])).reshape(2, -1)
        i = o * step + k * gap - margin
        taps.append(np.stack([o, i, k], 1)[(i >= 0) & (i < x.shape[axis])])
    return taps


def _convolved(b: Builder, like: View, x: View, filters: View, bias: View, taps: list[Taps]) -> View:
    """`filters` is [outputs, inputs, *window]. The result is laid out as `like`."""
    out = View.new(like.shape, like=like).moved(1, -1)
    right = filters.moved(1, -1).moved(0, -1)
    operands = [out, x.moved(1, -1), right, bias.expanded(out.shape), ZERO.expanded(out.shape)]
    return b.add(Convolution(operands, taps, b.in_bfloat16)).moved(-1, 1)


@rule("convolution")
def convolution(
    b: Builder,
    x: View,
    weight: View,
    bias: View | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> View:
    require(groups == 1 and not transposed and x.dtype == torch.float32)
    return _convolved(b, b.out, x, weight, bias or ZERO, _taps(x, weight, b.out, stride, padding, dilation))


@rule("convolution_backward")
def convolution_backward(
    b: Builder,
    gradient: View,
    x: View,
    weight: View,
    bias_shape: Sizes | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> list[View | None]:
    require(groups == 1 and not transposed and x.dtype == torch.float32)
    taps = _taps(x, weight, gradient, stride, padding, dilation)
    results: list[View | None] = [None] * 3
    if wanted[0]:
        backwards = [each[:, [1, 0, 2]] for each in taps]
        results[0] = _convolved(b, b.out, gradient, weight.moved(0, 1), ZERO, backwards)
    if wanted[1]:
        out = View.new((*weight.shape[2:], weight.shape[1], weight.shape[0]))
        operands = [out, x.moved(1, -1), gradient.moved(1, -1)]
        b.add(Correlation(operands, [each[:, ::-1] for each in taps], b.in_bfloat16))
        results[1] = out.moved(-1, 0).moved(-1, 1)
    if wanted[2]:
        results[2] = b.sum(gradient, [0, *range(2, len(x.shape))])
    return results
