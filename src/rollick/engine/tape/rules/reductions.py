"""Sums, extremes and moments. Results keep the reduced axes: `keepdim` shows in the shape that they go to."""

import math

import torch

from rollick.engine.memory import View
from rollick.engine.tape.builder import Axes, Builder, count_of, require
from rollick.engine.tape.rules.registry import Rule, rule
from rollick.engine.tape.steps import Reduce

_EXACT = 1 << 24  # float32 counts exactly up to here


@rule("sum sum.dim_IntList")
def total(b: Builder, x: View, dim: Axes = None, keepdim: bool = False, dtype: torch.dtype | None = None) -> View:
    if b.out.dtype == torch.float32:
        return b.sum(x, dim)
    require(x.dtype.itemsize == 1 and b.out.dtype == torch.int64 and count_of(x, dim) * 255 < _EXACT)
    return b.cast(b.sum(x, dim), torch.int64)


@rule("mean mean.dim")
def mean(b: Builder, x: View, dim: Axes = None, keepdim: bool = False, dtype: torch.dtype | None = None) -> View:
    return b.mean(x, dim)


def _position(b: Builder, name: str, x: View, dim: int | None) -> View:
    require(x.dtype == torch.float32 or x.dtype.itemsize == 1)
    source = b.reshape(b.cast(x), [x.size]) if dim is None or not x.shape else b.cast(x).moved(dim, -1)
    return b.add(Reduce(f"arg{name}", [View.new((*source.shape[:-1], 1), torch.int64), source]))


def _extremes(name: str) -> dict[str, Rule]:
    def values(b: Builder, x: View, dim: Axes = None, keepdim: bool = False) -> View:
        return b.reduce(name, x, dim)

    def position(b: Builder, x: View, dim: int | None = None, keepdim: bool = False) -> View:
        return _position(b, name, x, dim)

    def both(b: Builder, x: View, dim: int, keepdim: bool = False) -> tuple[View, View]:
        return values(b, x, dim), position(b, x, dim)

    def truth(b: Builder, x: View, dim: int | None = None, keepdim: bool = False) -> View:
        return b.cast(b.reduce(name, b.cast(x, torch.bool), dim), torch.bool)

    logical = "any any.dim" if name == "max" else "all all.dim"
    return {f"{name} a{name}": values, f"arg{name}": position, f"{name}.dim": both, logical: truth}


for _names, _rule in (_extremes("max") | _extremes("min")).items():
    rule(_names)(_rule)


@rule("var_mean.correction")
def var_mean(
    b: Builder, x: View, dim: Axes = None, correction: float | None = None, keepdim: bool = False
) -> tuple[View, View]:
    centre = b.mean(x, dim)
    gaps = b.map("sub", x, centre)
    freedom = max(count_of(x, dim) - (1 if correction is None else correction), 0)
    return b.map("div", b.sum(b.map("mul", gaps, gaps), dim), freedom), centre


@rule("std_mean.correction")
def std_mean(
    b: Builder, x: View, dim: Axes = None, correction: float | None = None, keepdim: bool = False
) -> tuple[View, View]:
    variance, centre = var_mean(b, x, dim, correction)
    return b.map("sqrt", variance), centre


@rule("var.correction")
def var(b: Builder, x: View, dim: Axes = None, correction: float | None = None, keepdim: bool = False) -> View:
    return var_mean(b, x, dim, correction)[0]


@rule("std.correction")
def std(b: Builder, x: View, dim: Axes = None, correction: float | None = None, keepdim: bool = False) -> View:
    return std_mean(b, x, dim, correction)[0]


@rule("linalg_vector_norm")
def norm(b: Builder, x: View, order: float = 2, dim: Axes = None, keepdim: bool = False) -> View:
    require(order in (1, 2))
    return b.sum(b.map("abs", x), dim) if order == 1 else b.map("sqrt", b.sum(b.map("mul", x, x), dim))


@rule("cumsum")
def cumsum(b: Builder, x: View, dim: int) -> View:
    require(x.shape)
    out = View.new(x.shape)
    b.add(Reduce("cumsum", [out.moved(dim, -1), b.cast(x).moved(dim, -1)]))
    return out


@rule("logsumexp")
def logsumexp(b: Builder, x: View, dim: Axes, keepdim: bool = False) -> View:
    peak = b.reduce("max", x, dim)
    peak = b.map("where", b.map("eq", b.map("abs", peak), math.inf), 0.0, peak)
    return b.map("add", b.map("log", b.sum(b.map("exp", b.map("sub", x, peak)), dim)), peak)
