"""Layer, batch and group normalisation, with their backward passes."""

import math
from collections.abc import Sequence

from rollick.engine.memory import View
from rollick.engine.tape.builder import ZERO, Builder, count_of, require
from rollick.engine.tape.rules.pointwise import rsqrt
from rollick.engine.tape.rules.registry import rule
from rollick.engine.tape.steps import Fixed

Gradients = list[View | None]


def _wanted(results: Sequence[View], wanted: Sequence[bool]) -> Gradients:
    return [result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True)]


def _row(b: Builder, given: View | None, otherwise: float, shape: Sequence[int]) -> View:
    return View.constant([otherwise] * math.prod(shape)) if given is None else b.dense(given)


@rule("native_layer_norm")
def layer_norm(
    b: Builder, x: View, shape: Sequence[int], weight: View | None, bias: View | None, eps: float
) -> list[View]:
    results, length = [View.new(each.shape) for each in b.results], math.prod(shape)
    given = b.dense(x), _row(b, weight, 1, shape), _row(b, bias, 0, shape), b.cast(eps)
    b.add(Fixed("layer_norm", [*results, *given], x.size // length, length, writes=3))
    return results


@rule("native_layer_norm_backward")
def layer_norm_backward(
    b: Builder,
    gradient: View,
    x: View,
    shape: Sequence[int],
    mean: View,
    inverse: View,
    weight: View | None,
    bias: View | None,
    wanted: Sequence[bool],
) -> Gradients:
    results, length = [View.new(each) for each in (x.shape, shape, shape)], math.prod(shape)
    given = *map(b.dense, (gradient, x, mean, inverse)), _row(b, weight, 1, shape)
    b.add(Fixed("layer_norm_backward", [*results, *given], x.size // length, length, writes=3))
    return _wanted(results, wanted)


def _beside(x: View, axis: int, values: View) -> View:
    """`values` with axes of length 1 around its own, which then stand where `x` has `axis` and those after it."""
    rest = len(x.shape) - axis - len(values.shape)
    return values.spliced(len(values.shape), 0, [1] * rest).spliced(0, 0, [1] * axis)


def _centred(b: Builder, x: View, axes: Sequence[int]) -> tuple[View, View, View]:
    """`x` less its mean, that mean, and its variance."""
    mean = b.mean(x, axes)
    centred = b.map("sub", x, mean)
    return centred, mean, b.mean(b.map("mul", centred, centred), axes)


def _through_moments(b: Builder, scaled: View, centred: View, inverse: View, level: View, along: View) -> View:
    """The input's gradient. `level` and `along` are the means of `scaled`, and of its product with `centred`."""
    slope = b.map("neg", b.map("mul", b.map("mul", along, inverse), inverse))
    return b.map("add", scaled, b.map("multiply_add", centred, slope, b.map("neg", level)))


@rule("native_batch_norm")
def batch_norm(
    b: Builder,
    x: View,
    weight: View | None,
    bias: View | None,
    running_mean: View | None,
    running_variance: View | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[View, View, View]:
    axes = [0, *range(2, len(x.shape))]
    if training:
        (centred, mean, variance), count = _centred(b, x, axes), count_of(x, axes)
        require(count > 1)
        for running, latest in (running_mean, mean), (running_variance, b.scale(variance, count / (count - 1))):
            if running is not None:
                b.copy(running, b.map("lerp", running, latest.fitted(running.shape), momentum))
    else:
        assert running_mean is not None and running_variance is not None
        mean, variance = _beside(x, 1, running_mean), _beside(x, 1, running_variance)
        centred = b.map("sub", x, mean)
    inverse = rsqrt(b, b.map("add", variance, eps))
    gain = b.scale(inverse, _beside(x, 1, weight) if weight else 1)
    return b.map("multiply_add", centred, gain, _beside(x, 1, bias) if bias else ZERO), mean, inverse


@rule("native_batch_norm_backward")
def batch_norm_backward(
    b: Builder,
    gradient: View,
    x: View,
    weight: View | None,
    running_mean: View,
    running_variance: View,
    mean: View,
    inverse: View,
    training: bool,
    eps: float,
    wanted: Sequence[bool],
) -> Gradients:
    if not training:
        mean, inverse = running_mean, rsqrt(b, b.map("add", running_variance, eps))
    axes, inverse = [0, *range(2, len(x.shape))], _beside(x, 1, inverse)
    centred = b.map("sub", x, _beside(x, 1, mean))
    sums = b.sum(gradient, axes), b.sum(b.map("mul", gradient, centred), axes)
    if training:
        gradient = _through_moments(b, gradient, centred, inverse, *(b.map("div", s, count_of(x, axes)) for s in sums))
    for_x = b.map("mul", gradient, b.scale(inverse, _beside(x, 1, weight) if weight else 1))
    return _wanted([for_x, b.map("mul", sums[1], inverse), sums[0]], wanted)


def _grouped(x: View, axis: int, groups: int) -> View:
    """With its channels as two axes: the group, and the channel within it."""
    size, step = x.shape[axis] // groups, x.strides[axis]
    shape, strides = list(x.shape), list(x.strides)
    shape[axis : axis + 1], strides[axis : axis + 1] = (groups, size), (size * step, step)
    return x.strided(shape, strides)


@rule("native_group_norm")
def group_norm(
    b: Builder, x: View, weight: View | None, bias: View | None, _n: int, _c: int, _cells: int, groups: int, eps: float
) -> tuple[View, View, View]:
    x = _grouped(x, 1, groups)
    centred, mean, variance = _centred(b, x, range(2, len(x.shape)))
    inverse = rsqrt(b, b.map("add", variance, eps))
    weight, bias = (each and _beside(x, 1, _grouped(each, 0, groups)) for each in (weight, bias))
    b.copy(_grouped(b.out, 1, groups), b.map("multiply_add", centred, b.scale(inverse, weight or 1), bias or ZERO))
    return b.out, mean, inverse


@rule("native_group_norm_backward")
def group_norm_backward(
    b: Builder,
    gradient: View,
    x: View,
    mean: View,
    inverse: View,
    weight: View | None,
    _n: int,
    _c: int,
    _cells: int,
    groups: int,
    wanted: Sequence[bool],
) -> None:
    gradient, x = _grouped(gradient, 1, groups), _grouped(x, 1, groups)
    axes, inverse = range(2, len(x.shape)), _beside(x, 0, inverse)
    centred = b.map("sub", x, _beside(x, 0, mean))
    scaled = b.scale(gradient, _beside(x, 1, _grouped(weight, 0, groups)) if weight else 1)
    means = b.mean(scaled, axes), b.mean(b.map("mul", scaled, centred), axes)
    for_x = b.map("mul", _through_moments(b, scaled, centred, inverse, *means), inverse)
    parts = b.map("mul", b.map("mul", gradient, centred), inverse), gradient
    results = for_x, *(b.sum(part, [0, *axes[1:]]) for part in parts)
    for out, result in zip(b.results, filter(None, _wanted(results, wanted)), strict=True):
        out = _grouped(out, int(result is for_x), groups)
        b.copy(out, result.fitted(out.shape))
