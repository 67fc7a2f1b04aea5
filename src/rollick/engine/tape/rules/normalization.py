"""Layer, batch and group normalisation, with their backward passes."""

import math
from collections.abc import Callable, Sequence

from rollick.engine.memory import View
from rollick.engine.tape.builder import ZERO, Builder, require
from rollick.engine.tape.rules.pointwise import rsqrt
from rollick.engine.tape.rules.registry import rule
from rollick.engine.tape.steps import Fixed

Gradients = list[View | None]
#: Takes a number for each channel of each row to the mean over those that are normalised together.
Average = Callable[[View], View]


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


def _by_channel(x: View, values: View | None, otherwise: float = 0) -> View:
    """[C] values as they stand beside `x`, which is [N, C, ...]."""
    return (values or View.constant(otherwise).expanded(x.shape[1:2])).fitted((1, x.shape[1], *[1] * len(_cells(x))))


def _standardized(b: Builder, x: View, average: Average, eps: float) -> tuple[View, View, View, View]:
    """`x` less its mean, the reciprocal of its deviation, that mean, and its variance."""
    mean = average(b.mean(x, _cells(x)))
    centred = b.map("sub", x, mean)
    variance = average(b.mean(b.map("mul", centred, centred), _cells(x)))
    return centred, rsqrt(b, b.map("add", variance, eps)), mean, variance


def _cells(x: View) -> range:
    return range(2, len(x.shape))


def _backward(
    b: Builder, gradient: View, centred: View, inverse: View, weight: View, average: Average | None
) -> list[View]:
    """For the input, the weight and the bias. Without `average`, the statistics did not depend on the input."""
    sums = [b.sum(each, _cells(each)) for each in (b.map("mul", gradient, centred), gradient)]
    rest = ZERO
    if average is not None:
        share = b.map("mul", b.map("mul", inverse, weight), -1 / math.prod(gradient.shape[2:]))
        along, level = (average(b.map("mul", each, share)) for each in sums)
        rest = b.map("multiply_add", centred, b.map("mul", b.map("mul", along, inverse), inverse), level)
    for_x = b.map("multiply_add", gradient, b.map("mul", inverse, weight), rest)
    return [for_x, b.sum(b.map("mul", sums[0], inverse), 0), b.sum(sums[1], 0)]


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
    x, count = _with_cells(x), x.size // x.shape[1]
    if training:
        require(count > 1)
        centred, inverse, mean, variance = _standardized(b, x, lambda each: b.mean(each, 0), eps)
        for running, latest in (running_mean, mean), (running_variance, b.scale(variance, count / (count - 1))):
            if running is not None:
                b.copy(running, b.map("lerp", running, latest.fitted(running.shape), momentum))
    else:
        mean = _by_channel(x, running_mean)
        centred, inverse = b.map("sub", x, mean), rsqrt(b, b.map("add", _by_channel(x, running_variance), eps))
    return _scaled(b, centred, inverse, weight, bias), mean, inverse


def _with_cells(x: View) -> View:
    """To reduce no axes would be to reduce all, so [N, C] gets one of length 1."""
    return x if len(x.shape) > 2 else x.spliced(2, 0)


def _scaled(b: Builder, centred: View, inverse: View, weight: View | None, bias: View | None) -> View:
    gain = b.map("mul", inverse, _by_channel(centred, weight, 1))
    return b.map("multiply_add", centred, gain, _by_channel(centred, bias)).fitted(b.out.shape)


@rule("native_batch_norm_backward")
def batch_norm_backward(
    b: Builder,
    gradient: View,
    x: View,
    weight: View | None,
    running_mean: View | None,
    running_variance: View | None,
    mean: View,
    inverse: View,
    training: bool,
    eps: float,
    wanted: Sequence[bool],
) -> Gradients:
    x, average = _with_cells(x), (lambda each: b.mean(each, 0)) if training else None
    centred = b.map("sub", x, _by_channel(x, mean if training else running_mean))
    given = _by_channel(x, inverse) if training else rsqrt(b, b.map("add", _by_channel(x, running_variance), eps))
    return _wanted(_backward(b, _with_cells(gradient), centred, given, _by_channel(x, weight, 1), average), wanted)


def _grouped(values: View, groups: int) -> View:
    """[N, C, 1, ...] as [N, groups, channels in a group]."""
    size, (down, along, *_) = values.shape[1] // groups, values.strides
    return values.strided((values.shape[0], groups, size), (down, size * along, along))


def _to_channels(b: Builder, x: View, values: View) -> View:
    """Each of [N, groups] values, for each channel of its group. Then the large steps see no groups."""
    out = View.new((*x.shape[:2], *[1] * len(_cells(x))))
    b.copy(_grouped(out, values.shape[1]), values.fitted((*values.shape[:2], 1)))
    return out


def _within_groups(b: Builder, x: View, groups: int) -> Average:
    return lambda values: _to_channels(b, x, b.mean(_grouped(values, groups), 2))


@rule("native_group_norm")
def group_norm(
    b: Builder, x: View, weight: View | None, bias: View | None, _n: int, _c: int, _size: int, groups: int, eps: float
) -> list[View]:
    x = _with_cells(x)
    centred, inverse, mean, _ = _standardized(b, x, _within_groups(b, x, groups), eps)
    return [
        _scaled(b, centred, inverse, weight, bias),
        *(_grouped(e, groups).narrowed(2, 0, 1) for e in (mean, inverse)),
    ]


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
    _size: int,
    groups: int,
    wanted: Sequence[bool],
) -> Gradients:
    x = _with_cells(x)
    centred, inverse = b.map("sub", x, _to_channels(b, x, mean)), _to_channels(b, x, inverse)
    average = _within_groups(b, x, groups)
    return _wanted(_backward(b, _with_cells(gradient), centred, inverse, _by_channel(x, weight, 1), average), wanted)
