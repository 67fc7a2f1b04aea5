"""Arithmetic, comparisons and logic."""

import math

import torch

from rollick.engine.memory import View
from rollick.engine.tape.builder import Builder, Operand, require
from rollick.engine.tape.rules.registry import Rule, rule


def _unary(kernel: str) -> Rule:
    return lambda b, x: b.map(kernel, x)


def _binary(kernel: str) -> Rule:
    return lambda b, x, y: b.map(kernel, x, y)


def _mirrored(kernel: str) -> Rule:
    return lambda b, x, y: b.map(kernel, y, x)


def _bitwise(kernel: str) -> Rule:
    def lower(b: Builder, x: View, y: Operand = True) -> View:
        require(b.out.dtype == torch.bool)
        return b.map(kernel, x, y)

    return lower


for _name in ("neg", "abs", "sign", "floor", "ceil", "trunc", "round", "sqrt", "exp", "expm1", "log", "log1p"):
    rule(_name)(_unary(_name))
for _name in ("relu", "tanh", "sigmoid", "silu", "erf", "lgamma", "digamma", "sin", "cos"):
    rule(_name)(_unary(_name))
for _name in ("maximum", "minimum", "tanh_backward", "sigmoid_backward", "silu_backward"):
    rule(_name)(_binary(_name))
for _name in ("lt", "le", "eq", "ne", "div"):
    rule(f"{_name}.Tensor {_name}.Scalar")(_binary(_name))
for _name in ("and", "or", "xor"):
    rule(f"logical_{_name}")(_binary(_name))
    rule(f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar")(_bitwise(_name))
rule("sgn")(_unary("sign"))
rule("bitwise_not")(_bitwise("xor"))
rule("gt.Tensor gt.Scalar")(_mirrored("lt"))
rule("ge.Tensor ge.Scalar")(_mirrored("le"))
rule("clamp_min clamp_min.Tensor")(_binary("maximum"))
rule("clamp_max clamp_max.Tensor")(_binary("minimum"))
rule("pow.Tensor_Tensor pow.Scalar")(_binary("pow"))


@rule("add.Tensor add.Scalar")
def add(b: Builder, x: Operand, y: Operand, alpha: float = 1) -> View:
    return b.map("add", x, y) if alpha == 1 else b.map("multiply_add", y, alpha, x)


@rule("sub.Tensor sub.Scalar")
def sub(b: Builder, x: Operand, y: Operand, alpha: float = 1) -> View:
    return b.map("sub", x, y) if alpha == 1 else b.map("multiply_add", y, -alpha, x)


@rule("rsub.Tensor rsub.Scalar")
def rsub(b: Builder, x: Operand, y: Operand, alpha: float = 1) -> View:
    return sub(b, y, x, alpha)


@rule("mul.Tensor mul.Scalar")
def mul(b: Builder, x: Operand, y: Operand) -> View:
    return b.map("and", x, y) if b.out.dtype == torch.bool else b.scale(x, y)


@rule("reciprocal")
def reciprocal(b: Builder, x: View) -> View:
    return b.map("div", 1.0, x)


@rule("rsqrt")
def rsqrt(b: Builder, x: View) -> View:
    return reciprocal(b, b.map("sqrt", x))


@rule("pow.Tensor_Scalar")
def power(b: Builder, x: View, exponent: float) -> View:
    if exponent == 0.5 or exponent == -0.5:
        return b.map("sqrt", x) if exponent > 0 else rsqrt(b, x)
    if exponent not in (-2, -1, 1, 2, 3):
        return b.map("pow", x, exponent)
    x = result = b.cast(x, b.out.dtype)
    for _ in range(int(abs(exponent)) - 1):
        result = b.map("mul", result, x)
    return result if exponent > 0 else reciprocal(b, result)


@rule("addcmul")
def addcmul(b: Builder, x: View, y: View, z: View, value: float = 1) -> View:
    return b.map("multiply_add", b.scale(y, value), z, x)


@rule("addcdiv")
def addcdiv(b: Builder, x: View, y: View, z: View, value: float = 1) -> View:
    return b.map("add", x, b.map("div", b.scale(y, value), z))


@rule("lerp.Scalar lerp.Tensor")
def lerp(b: Builder, start: View, end: View, weight: Operand) -> View:
    return b.map("lerp", start, end, weight)


@rule("clamp clamp.Tensor")
def clamp(b: Builder, x: View, low: "Operand | None" = None, high: "Operand | None" = None) -> View:
    if low is None or high is None:
        return b.map("minimum" if low is None else "maximum", x, *(each for each in (low, high) if each is not None))
    return b.map("clamp", x, low, high)


@rule("where.self")
def where(b: Builder, condition: View, yes: Operand, no: Operand) -> View:
    return b.map("where", condition, yes, no)


@rule("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(b: Builder, x: View, mask: View, value: Operand) -> View:
    return b.map("where", mask, b.cast(value, x.dtype), x)


@rule("logical_not")
def logical_not(b: Builder, x: View) -> View:
    return b.map("xor", x, True)


@rule("isnan")
def isnan(b: Builder, x: View) -> View:
    return b.map("ne", x, x)


@rule("isinf")
def isinf(b: Builder, x: View) -> View:
    return b.map("eq", b.map("abs", x), math.inf)


@rule("nan_to_num")
def nan_to_num(
    b: Builder, x: View, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> View:
    largest = torch.finfo(torch.float32).max
    result = b.map("where", isnan(b, x), nan or 0.0, x)
    result = b.map("where", b.map("eq", x, math.inf), largest if posinf is None else posinf, result)
    return b.map("where", b.map("eq", x, -math.inf), -largest if neginf is None else neginf, result)


@rule("xlogy.Tensor")
def xlogy(b: Builder, x: Operand, y: Operand) -> View:
    is_zero = b.map("and", b.map("eq", x, 0.0), b.map("eq", y, y))
    return b.map("where", is_zero, 0.0, b.map("mul", x, b.map("log", y)))


@rule("atanh")
def atanh(b: Builder, x: View) -> View:
    x = b.cast(x)
    return b.scale(b.map("sub", b.map("log1p", x), b.map("log1p", b.map("neg", x))), 0.5)


@rule("polygamma")
def polygamma(b: Builder, order: int, x: View) -> View:
    require(order in (0, 1))
    return b.map("trigamma" if order else "digamma", x)
