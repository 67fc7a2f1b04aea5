"""The engine's own primitives: optimisers, target networks, noise and stopping."""

import struct

import torch

from rollick.engine.memory import View, same_layout
from rollick.engine.tape.builder import ZERO, Builder, Operand, require
from rollick.engine.tape.rules.registry import rule
from rollick.engine.tape.steps import Fixed, Guard, Map


def _step(b: Builder, kernel: str, slots: list[list[View]], gradients: list[View], *shared: View) -> None:
    """One call of an optimiser's kernel for each parameter. `slots` are the parameters, rates and two moments."""
    for parameter, rate, first, second, gradient in zip(*slots, gradients, strict=True):
        require(parameter.dtype == torch.float32 and parameter.is_dense and same_layout(parameter, first))
        if not same_layout(parameter, gradient):
            gradient = b.copy(View.new(parameter.shape, like=parameter), gradient)
        b.add(Fixed(kernel, [parameter, first, second, gradient, rate, *shared], parameter.size, writes=3))


@rule("rollick.checked_norm")
def checked_norm(b: Builder, loss: View, gradients: list[View]) -> None:
    total = ZERO
    for gradient in gradients:
        dense = gradient if gradient.is_dense else b.dense(gradient)
        total = b.add(Fixed("add_squares", [View.new(()), total, dense], dense.size))
    b.add(Map("sqrt", [b.out, total]))
    b.add(Guard("require_finite", [loss, b.out]))


@rule("rollick.adam")
def adam(
    b: Builder,
    parameters: list[View],
    rates: list[View],
    firsts: list[View],
    seconds: list[View],
    gradients: list[View],
    scale: View,
    steps: View,
    betas: tuple[float, float],
    eps: float,
    weight_decay: float,
) -> None:
    bits = struct.unpack("2q", struct.pack("2d", *betas))
    corrections = b.add(Fixed("count_step", [View.new([2]), steps], *bits, writes=2))
    settings = View.constant([1 - betas[0], betas[1], 1 - betas[1], eps, weight_decay])
    _step(b, "adam", [parameters, rates, firsts, seconds], gradients, scale, corrections, settings)


@rule("rollick.rmsprop")
def rmsprop(
    b: Builder,
    parameters: list[View],
    rates: list[View],
    firsts: list[View],
    seconds: list[View],
    gradients: list[View],
    scale: View,
    alpha: float,
    momentum: float,
    eps_inside: float,
    eps_outside: float,
) -> None:
    settings = View.constant([alpha, 1 - alpha, momentum, eps_inside, eps_outside])
    _step(b, "rmsprop", [parameters, rates, firsts, seconds], gradients, scale, settings)


@rule("rollick.follow")
def follow(b: Builder, followers: list[View], leaders: list[View], tau: Operand) -> None:
    for follower, leader in zip(followers, leaders, strict=True):
        if tau == 1 or not follower.dtype.is_floating_point:
            b.copy(follower, leader)
        else:
            b.add(Map("lerp", [follower, follower, leader, b.cast(tau).expanded(follower.shape)]))


@rule("rollick.draw")
def draw(b: Builder, stream: View, shape: tuple[int, ...], normal: bool) -> None:
    b.add(Fixed("normal" if normal else "uniform", [b.out, stream], b.out.size, writes=2))


@rule("rollick.narrowed")
def narrowed(b: Builder, values: View, origin: View | None) -> View:
    if values.dtype != torch.float64:
        return b.map("sub", values, origin or ZERO)
    operands = [View.new(values.shape), values._replace(dtype=torch.int64), (origin or ZERO).expanded(values.shape)]
    return b.add(Map("narrow", operands))


@rule("rollick.stop")
def stop(b: Builder, condition: View) -> None:
    b.add(Guard("stop", [b.cast(condition, torch.bool)]))
