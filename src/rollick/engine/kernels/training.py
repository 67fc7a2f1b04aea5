"""Kernels for optimisers and for noise. Every array is a run of adjacent floats."""

import functools
import math
from collections.abc import Iterator

from rollick.engine.kernels import NOT_FINITE
from rollick.engine.kernels.code import DOUBLE, FLOAT, INT32, Code, Value, Writer, where
from rollick.engine.kernels.cpu import cpu
from rollick.engine.kernels.elementary import log, sin_pi, sqrt
from rollick.engine.kernels.reductions import folded


def _flushed(average: Value) -> Value:
    """The average of a gradient that stays 0 decays into denormals, which are very slow on some processors."""
    return where(abs(average) < 1e-35, 0, average)


def _add_squares(code: Code) -> None:
    out, before, source, count = code.words(4)
    lanes = cpu().lanes
    totals = {width: code.variable(code.constant(0, FLOAT, width)) for width in (4 * lanes, lanes)}
    for span in code.sweep(count, *totals):
        values = code.load(source + span.start * 4, span=span)
        totals[span.lanes].value += values * values
    code.store(out, code.load(before) + folded(folded(totals[4 * lanes].value, lanes=lanes) + totals[lanes].value))


def _require_finite(code: Code) -> None:
    loss, norm = map(code.load, code.words(2))
    code.leave(where((abs(loss) < math.inf) & (norm < math.inf), code.whole(0), NOT_FINITE))


def _count_step(code: Code) -> None:
    """Counts a step of Adam, and gives the reciprocals of 1 - beta1^steps and of the root of 1 - beta2^steps."""
    out, counter, *betas = code.words(4)
    steps = code.load(counter, "int64") + 1
    code.store(counter, steps, "int64")
    first, second = (1 - beta.bits_as(DOUBLE).apply("pow", steps.to(DOUBLE)) for beta in betas)
    code.store(out, 1 / first)
    code.store(out + 4, 1 / sqrt(second))


def _adam(code: Code) -> None:
    *arrays, rate, scale, corrections, settings, count = code.words(9)
    first_gain, second_keep, second_gain, eps, decay = (code.load(settings + 4 * index) for index in range(5))
    rate, scale, correction = code.load(rate) * code.load(corrections), code.load(scale), code.load(corrections + 4)
    for span in code.sweep(count, cpu().lanes):
        addresses = [array + span.start * 4 for array in arrays]
        parameter, first, second, gradient = (code.load(address, span=span) for address in addresses)
        gradient = gradient * scale + parameter * decay
        first = _flushed(first + (gradient - first) * first_gain)
        second = _flushed(second * second_keep + gradient * second_gain * gradient)
        parameter -= first * rate / (sqrt(second) * correction + eps)
        for address, value in zip(addresses, (parameter, first, second), strict=False):
            code.store(address, value, span=span)


def _rmsprop(code: Code) -> None:
    *arrays, rate, scale, settings, count = code.words(8)
    keep, gain, momentum, eps_inside, eps_outside = (code.load(settings + 4 * index) for index in range(5))
    rate, scale = code.load(rate), code.load(scale)
    for span in code.sweep(count, cpu().lanes):
        addresses = [array + span.start * 4 for array in arrays]
        parameter, first, second, gradient = (code.load(address, span=span) for address in addresses)
        gradient *= scale
        second = _flushed(second * keep + gradient * gain * gradient)
        first = _flushed(first * momentum + gradient / (sqrt(second + eps_inside) + eps_outside))
        for address, value in zip(addresses, (parameter - first * rate, first, second), strict=False):
            code.store(address, value, span=span)


def _mixed(bits: Value) -> Value:
    """The last stage of MurmurHash3, or for 64 bits that of SplitMix64. Each input bit reaches every output bit."""
    if bits.kind == INT32:
        shifts, factors = (16, 13, 16), (0x85EBCA6B - 2**32, 0xC2B2AE35 - 2**32)
    else:
        shifts, factors = (30, 27, 31), (0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64)
    for shift, factor in zip(shifts, factors, strict=False):
        bits = (bits ^ (bits >> shift)) * factor
    return bits ^ (bits >> shifts[-1])


def _draw(normal: bool, code: Code) -> None:
    """Each number is a hash of the seed, of how many draws came before, and of its place in this one."""
    out, stream, count = code.words(3)
    draws = code.load(stream + 8, "int64") + 1
    code.store(stream + 8, draws, "int64")
    key = _mixed(_mixed(code.load(stream, "int64")) + draws * (0x9E3779B97F4A7C15 - 2**64))

    def uniform(place: Value) -> Value:
        bits = _mixed(_mixed(place + key.to(INT32)) ^ (key >> 32).to(INT32))
        return ((bits >> 9).to(FLOAT) + 0.5) * 2.0**-23

    for span in code.sweep(count, cpu().lanes):
        place = code.numbers(range(span.lanes)) + span.start.to(INT32)
        values = uniform(place)
        if normal:  # Box and Muller 1958
            values = sqrt(-2 * log(values)) * sin_pi(uniform(~place) - 0.5)
        code.store(out + span.start * 4, values, span=span)


def kernels() -> Iterator[tuple[str, Writer]]:
    yield "add_squares", _add_squares
    yield "require_finite", _require_finite
    yield "count_step", _count_step
    yield "adam", _adam
    yield "rmsprop", _rmsprop
    yield "uniform", functools.partial(_draw, False)
    yield "normal", functools.partial(_draw, True)
