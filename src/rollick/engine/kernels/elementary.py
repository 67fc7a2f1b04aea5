"""Elementary functions of float32 vectors, good to a few units in the last place. NaN and infinity act as in torch."""

import math
from collections.abc import Sequence

from rollick.engine.kernels.code import FLOAT, INT32, Value, where

_LOG_TWO_HIGH = 0.693359375  # so few digits that its multiples are exact
_LOG_TWO_LOW = math.log(2) - _LOG_TWO_HIGH
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest whole number in the low bits
_SMALLEST = 2.0**-126
_ROOT_HALF_BITS = 0x3F3504F3
_SHIFT = 5  # how far the gamma functions' argument is raised, so that their asymptotic series converge


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """From the constant term up."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def maximum(a: Value, b: Value) -> Value:
    return where((a > b) | a.differs(a), a, b)


def minimum(a: Value, b: Value) -> Value:
    return where((a < b) | a.differs(a), a, b)


def clipped(x: Value, low: float, high: float) -> Value:
    x = where(x < low, low, x)
    return where(x > high, high, x)


def relu(x: Value) -> Value:
    return where(x < 0, 0, x)


def sqrt(x: Value) -> Value:
    return x.apply("sqrt")


def _exp_minus_one_near_zero(x: Value) -> Value:
    return x + x * x * polynomial(x, [1 / math.factorial(power) for power in range(2, 8)])


def exp(x: Value) -> Value:
    """Results too small for a normal float32 are 0: denormals are very slow on some processors."""
    bounded = clipped(x, -87.33, 89)
    shifted = bounded * (1 / math.log(2)) + _ROUNDER
    power = shifted - _ROUNDER
    near_one = _exp_minus_one_near_zero(bounded - power * _LOG_TWO_HIGH - power * _LOG_TWO_LOW) + 1
    # 2^128 is no float32, so the power is applied in two halves.
    exponents = (shifted.bits_as(INT32) + 254) & 0x1FF
    half = exponents >> 1
    result = near_one * (half << 23).bits_as(FLOAT) * ((exponents - half) << 23).bits_as(FLOAT)
    return where(x < -87.33, 0, result)


def expm1(x: Value) -> Value:
    return where(abs(x) < 0.35, _exp_minus_one_near_zero(x), exp(x) - 1)


def log(x: Value) -> Value:
    tiny = x < _SMALLEST
    bits = where(tiny, x * 2.0**23, x).bits_as(INT32) + (0x3F800000 - _ROOT_HALF_BITS)
    power = (bits >> 23).to(FLOAT) - where(tiny, 150, 127)
    mantissa = ((bits & 0x7FFFFF) + _ROOT_HALF_BITS).bits_as(FLOAT)
    ratio = (mantissa - 1) / (mantissa + 1)
    result = power * math.log(2) + ratio * polynomial(ratio * ratio, [2 / odd for odd in range(1, 10, 2)])
    return where(x > 0, where(x < math.inf, result, x), where(x.equals(0), -math.inf, math.nan))


def log1p(x: Value) -> Value:
    rounded = x + 1
    return where(rounded.equals(1) | x.equals(math.inf), x, log(rounded) * (x / (rounded - 1)))


def tanh(x: Value) -> Value:
    """A minimax ratio of polynomials, with a relative error of 2e-8 before rounding."""
    x = clipped(x, -10, 10)  # there the ratio is safely above 1, so the result is exactly 1
    square = x * x
    above = polynomial(square, [1, 0.133826873, 0.00349745771, 2.06358228e-05, 1.3384291e-08])
    below = polynomial(square, [1, 0.467160086, 0.0258843611, 0.00032885174, 7.79024929e-07])
    return clipped(x * above / below, -1, 1)


def sigmoid(x: Value) -> Value:
    return 1 / (1 + exp(-x))


def softplus(x: Value) -> Value:
    return relu(x) + log1p(exp(-abs(x)))


def erf(x: Value) -> Value:
    """The Taylor series near 0, and beyond it Abramowitz and Stegun's 7.1.26."""
    series = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(6)]
    t = 1 / (1 + 0.3275911 * abs(x))
    tail = t * polynomial(t, [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]) * exp(-(x * x))
    return where(abs(x) < 0.5, x * polynomial(x * x, series), (1 - tail).apply("copysign", x))


def sin_pi(x: Value) -> Value:
    """sin(pi x), for x from -1/2 to 1/2."""
    return x * polynomial(x * x, [(-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(7)])


def _reflected(x: Value) -> tuple[list[Value], Value, Value]:
    """x, or 1 - x if x is negative, and its next neighbours; the one after them; x less the nearest whole number."""
    positive = where(x < 0, 1 - x, x)
    return [positive + step for step in range(_SHIFT)], positive + _SHIFT, x - x.apply("rint")


def lgamma(x: Value) -> Value:
    rungs, top, fraction = _reflected(x)
    small = rungs[0] < _SHIFT
    z = where(small, top, rungs[0])
    stirling = (z - 0.5) * (log(z) - 1) + (0.5 * math.log(2 * math.pi) - 0.5)
    ladder = where(small, math.prod(rungs[1:], start=rungs[0]), 1)
    result = stirling + polynomial(1 / (z * z), [1 / 12, -1 / 360, 1 / 1260]) / z - log(ladder)
    result = where(x < 0, math.log(math.pi) - log(abs(sin_pi(fraction))) - result, result)
    return where(abs(x).equals(math.inf), math.inf, result)


def digamma(x: Value) -> Value:
    rungs, top, fraction = _reflected(x)
    result = log(top) - 0.5 / top - polynomial(1 / (top * top), [0, 1 / 12, -1 / 120, 1 / 252])
    for rung in rungs:
        result -= 1 / rung
    reflected = result - math.pi * sin_pi(0.5 - abs(fraction)) / sin_pi(fraction)
    return where(x < 0, where(fraction.equals(0), math.nan, reflected), where(x.equals(0), -1 / x, result))


def trigamma(x: Value) -> Value:
    rungs, top, fraction = _reflected(x)
    result = polynomial(1 / top, [0, 1, 1 / 2, 1 / 6, 0, -1 / 30, 0, 1 / 42])
    for rung in rungs:
        result += 1 / (rung * rung)
    sine = sin_pi(fraction)
    return where(x < 0, math.pi**2 / (sine * sine) - result, result)
