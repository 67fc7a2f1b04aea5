"""Products, activations and losses, with their backward passes."""

import math

from rollick.engine.memory import View
from rollick.engine.tape.builder import ZERO, Builder, require
from rollick.engine.tape.rules.registry import rule

_EACH, _MEAN, _SUM = range(3)  # torch's codes for a loss's reduction


@rule("mm bmm")
def mm(b: Builder, left: View, right: View) -> View:
    return b.product(left, right)


@rule("addmm baddbmm")
def addmm(b: Builder, addend: View, left: View, right: View, beta: float = 1, alpha: float = 1) -> View:
    return b.product(b.scale(left, alpha), right, b.scale(addend, beta) if beta else ZERO)


@rule("mv")
def mv(b: Builder, matrix: View, vector: View) -> View:
    return b.product(matrix, vector.spliced(1, 0))


@rule("dot")
def dot(b: Builder, left: View, right: View) -> View:
    return b.sum(b.map("mul", left, right), None)


@rule("threshold_backward")
def threshold_backward(b: Builder, gradient: View, x: View, threshold: float) -> View:
    return b.map("threshold_backward", gradient, x, threshold or ZERO)


@rule("leaky_relu")
def leaky_relu(b: Builder, x: View, slope: float = 0.01) -> View:
    return b.map("leaky", x, x, slope)


@rule("leaky_relu_backward")
def leaky_relu_backward(b: Builder, gradient: View, x: View, slope: float, is_result: bool) -> View:
    require(slope >= 0 or not is_result)
    return b.map("leaky", gradient, x, slope)


@rule("elu")
def elu(b: Builder, x: View, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> View:
    require(input_scale == 1)
    return b.scale(b.map("elu", x, alpha), scale)


@rule("elu_backward")
def elu_backward(
    b: Builder, gradient: View, alpha: float, scale: float, input_scale: float, is_result: bool, x: View
) -> View:
    require(input_scale == 1)
    if is_result:
        return b.map("mul", gradient, b.map("where", b.map("le", x, 0), b.map("add", x, alpha * scale), scale))
    return b.scale(b.map("elu_backward", gradient, x, alpha), scale)


@rule("gelu")
def gelu(b: Builder, x: View, approximate: str = "none") -> View:
    require(approximate == "none")
    return b.map("gelu", x)


@rule("gelu_backward")
def gelu_backward(b: Builder, gradient: View, x: View, approximate: str = "none") -> View:
    require(approximate == "none")
    return b.map("gelu_backward", gradient, x)


@rule("softplus")
def softplus(b: Builder, x: View, beta: float = 1, threshold: float = 20) -> View:
    return b.map("softplus", x, beta, threshold)


@rule("softplus_backward")
def softplus_backward(b: Builder, gradient: View, x: View, beta: float, threshold: float) -> View:
    return b.map("softplus_backward", gradient, x, beta, threshold)


@rule("hardtanh")
def hardtanh(b: Builder, x: View, low: float = -1, high: float = 1) -> View:
    return b.map("clamp", x, low, high)


@rule("hardtanh_backward")
def hardtanh_backward(b: Builder, gradient: View, x: View, low: float, high: float) -> View:
    return b.map("where", b.map("or", b.map("le", x, low), b.map("le", high, x)), 0.0, gradient)


def _reduced(b: Builder, losses: View, reduction: int) -> View:
    return losses if reduction == _EACH else b.mean(losses, None) if reduction == _MEAN else b.sum(losses, None)


def _chained(b: Builder, gradient: View, slopes: View, reduction: int, factor: float = 1) -> View:
    return b.map("mul", slopes, b.scale(gradient, factor / slopes.size if reduction == _MEAN else factor))


@rule("mse_loss")
def mse_loss(b: Builder, x: View, target: View, reduction: int = _MEAN) -> View:
    gap = b.map("sub", x, target)
    return _reduced(b, b.map("mul", gap, gap), reduction)


@rule("mse_loss_backward")
def mse_loss_backward(b: Builder, gradient: View, x: View, target: View, reduction: int) -> View:
    return _chained(b, gradient, b.map("sub", x, target), reduction, 2)


@rule("huber_loss")
def huber_loss(b: Builder, x: View, target: View, reduction: int = _MEAN, delta: float = 1) -> View:
    return _reduced(b, b.map("huber", b.map("sub", x, target), delta), reduction)


@rule("huber_loss_backward")
def huber_loss_backward(b: Builder, gradient: View, x: View, target: View, reduction: int, delta: float) -> View:
    return _chained(b, gradient, b.map("clamp", b.map("sub", x, target), -delta, delta), reduction)


@rule("smooth_l1_loss")
def smooth_l1_loss(b: Builder, x: View, target: View, reduction: int = _MEAN, beta: float = 1) -> View:
    require(beta > 0)
    return b.scale(huber_loss(b, x, target, reduction, beta), 1 / beta)


@rule("smooth_l1_loss_backward")
def smooth_l1_loss_backward(b: Builder, gradient: View, x: View, target: View, reduction: int, beta: float) -> View:
    require(beta > 0)
    return b.scale(huber_loss_backward(b, gradient, x, target, reduction, beta), 1 / beta)


@rule("binary_cross_entropy_with_logits")
def binary_cross_entropy(
    b: Builder, x: View, target: View, weight: None = None, pos_weight: None = None, reduction: int = _MEAN
) -> View:
    require(weight is None and pos_weight is None)
    losses = b.map("multiply_add", b.map("sub", 1.0, target), x, b.map("softplus", b.map("neg", x), 1, math.inf))
    return _reduced(b, losses, reduction)
