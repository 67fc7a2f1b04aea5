"""Maximum and average pooling, fixed or adaptive, with their backward passes. They pool one axis after another."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from rollick.engine.memory import View
from rollick.engine.tape.builder import Builder, require
from rollick.engine.tape.rules.registry import rule
from rollick.engine.tape.steps import Indexed, Map

Sizes = Sequence[int]
#: For each of the last axes, which places of the input each place of the result takes.
Windows = list[list[range]]


def _sliding(x: View, y: View, count: int, size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Windows:
    """They include the padding, but not what `ceil_mode` adds to it."""
    settings = (np.broadcast_to(each, count).tolist() for each in (size, stride or size, padding, dilation))
    return [
        [range(o * step - margin, min(o * step + taps * gap, length + 2 * margin) - margin, gap) for o in range(places)]
        for length, places, taps, step, margin, gap in zip(x.shape[-count:], y.shape[-count:], *settings, strict=True)
    ]


def _adaptive(x: View, y: View, count: int) -> Windows:
    return [
        [range(o * length // places, -(-(o + 1) * length // places)) for o in range(places)]
        for length, places in zip(x.shape[-count:], y.shape[-count:], strict=True)
    ]


def _inside(x: View, windows: Windows) -> Windows:
    return [
        [range(max(each.start, each.start % each.step), min(each.stop, length), each.step) for each in own]
        for length, own in zip(x.shape[-len(windows) :], windows, strict=True)
    ]


def _runs(x: View, y: View, axis: int, windows: list[range]) -> Iterator[tuple[View, list[View]]]:
    """Windows that are alike and evenly spaced: their part of `y`, and for each of their taps its part of `x`."""
    require(all(windows))
    first = 0
    while first < len(windows):
        taps, count = windows[first], 1
        step = max(windows[first + 1].start - taps.start, 1) if first + 1 < len(windows) else 1
        for window in windows[first + 1 :]:
            if window.start != taps.start + count * step or len(window) != len(taps):
                break
            count += 1
        shape, strides = list(x.shape), list(x.strides)
        shape[axis], strides[axis] = count, step * x.strides[axis]
        yield y.narrowed(axis, first, count), [x.strided(shape, strides, tap * x.strides[axis]) for tap in taps]
        first += count


def _resized(x: View, axis: int, length: int) -> View:
    return View.new(x.narrowed(axis, 0, length).shape, like=x)


def _maxima(b: Builder, x: View, windows: Windows) -> tuple[View, View]:
    """Along the last axis first, so that a tie goes where it does in torch. Places count within a plane."""
    plane = x.shape[-len(windows) :]
    require(x.dtype == torch.float32 and math.prod(plane) <= 1 << 24)
    places = View.constant(np.arange(math.prod(plane)).reshape(plane)).expanded(x.shape)
    for axis, own in zip(range(-1, -4, -1), reversed(_inside(x, windows)), strict=False):
        pooled, chosen = _resized(x, axis, len(own)), _resized(x, axis, len(own))
        runs = zip(_runs(x, pooled, axis, own), _runs(places, chosen, axis, own), strict=True)
        for (best_out, (best, *values)), (place_out, (place, *others)) in runs:
            for value, other in zip(values, others, strict=True):
                best, place = b.map("maximum", best, value), b.map("overtaken", best, value, place, other)
            b.copy(best_out, best)
            b.copy(place_out, place)
        x, places = pooled, chosen
    return x, b.cast(places, torch.int64)


def _sent_back(b: Builder, gradient: View, places: View, count: int) -> None:
    out = b.zeroed(b.out)
    plane, step = out.shape[-count:], out.strides[-1]
    require(all(out.strides[i] == step * math.prod(out.shape[i + 1 :]) or out.shape[i] == 1 for i in range(-count, -1)))
    entries = out.spliced(len(out.shape) - count, count, gradient.shape[-count:])
    entries, gradient, places = (view.permuted(places.order) for view in (entries, gradient, places))
    b.add(Indexed("scatter_add", entries, gradient, places, math.prod(plane), step))


def _divisors(x: View, windows: Windows, with_padding: bool, override: int | None) -> View:
    sizes = np.ix_(*[list(map(len, own)) for own in (windows if with_padding else _inside(x, windows))])
    return View.constant(override or math.prod(sizes))


def _averages(b: Builder, x: View, windows: Windows, with_padding: bool = False, override: int | None = None) -> View:
    require(x.dtype == torch.float32)
    divisors = _divisors(x, windows, with_padding, override)
    for axis, own in enumerate(_inside(x, windows), -len(windows)):
        pooled = _resized(x, axis, len(own))
        for out, (total, *values) in _runs(x, pooled, axis, own):
            for value in values:
                total = b.map("add", total, value)
            b.copy(out, total)
        x = pooled
    return b.map("div", x, divisors)


def _spread(b: Builder, y: View, windows: Windows, with_padding: bool = False, override: int | None = None) -> View:
    y = b.map("div", y, _divisors(b.out, windows, with_padding, override))
    for axis, own in zip(range(-1, -4, -1), reversed(_inside(b.out, windows)), strict=False):
        x = b.zeroed(_resized(y, axis, b.out.shape[axis]))
        for share, totals in _runs(x, y, axis, own):
            for total in totals:
                b.add(Map("add", [total, total, share]))
        y = x
    return y


def _register(count: int) -> None:
    """What `ceil_mode` and an adaptive size ask for shows in the shape of the result."""

    @rule(f"max_pool{count}d_with_indices")
    def maximum(
        b: Builder, x: View, size: Sizes, stride: Sizes = (), pad: Sizes = (0,), gap: Sizes = (1,), _: bool = False
    ) -> tuple[View, View]:
        return _maxima(b, x, _sliding(x, b.out, count, size, stride, pad, gap))

    @rule(f"adaptive_max_pool{count}d")
    def adaptive_maximum(b: Builder, x: View, size: Sizes) -> tuple[View, View]:
        return _maxima(b, x, _adaptive(x, b.out, count))

    @rule(f"max_pool{count}d_with_indices_backward adaptive_max_pool{count}d_backward")
    def maximum_backward(b: Builder, gradient: View, x: View, *settings_and_places: View) -> None:
        _sent_back(b, gradient, settings_and_places[-1], count)

    @rule(f"avg_pool{count}d")
    def average(
        b: Builder,
        x: View,
        size: Sizes,
        stride: Sizes = (),
        pad: Sizes = (0,),
        _: bool = False,
        with_padding: bool = True,
        divisor: int | None = None,
    ) -> View:
        return _averages(b, x, _sliding(x, b.out, count, size, stride, pad, [1]), with_padding, divisor)

    @rule(f"avg_pool{count}d_backward")
    def average_backward(
        b: Builder, y: View, x: View, size: Sizes, stride: Sizes, pad: Sizes, _: bool, with_padding: bool, divisor: int
    ) -> View:
        return _spread(b, y, _sliding(x, y, count, size, stride, pad, [1]), with_padding, divisor)

    @rule(f"_adaptive_avg_pool{count}d")
    def adaptive_average(b: Builder, x: View, size: Sizes) -> View:
        return _averages(b, x, _adaptive(x, b.out, count))

    @rule(f"_adaptive_avg_pool{count}d_backward")
    def adaptive_average_backward(b: Builder, y: View, x: View) -> View:
        return _spread(b, y, _adaptive(x, y, count))


_register(2)
_register(3)
