"""Softmax, and scaled dot-product attention, with their backward passes."""

import math

import torch

from rollick.engine.memory import View
from rollick.engine.tape.builder import ZERO, Builder, require
from rollick.engine.tape.rules.reductions import logsumexp
from rollick.engine.tape.rules.registry import rule
from rollick.engine.tape.steps import Fixed

#: Rows shorter than this, if there are at least as many, are worth transposing.
_SHORT = 12


def _by_rows(b: Builder, kernel: str, dim: int, *inputs: View) -> View:
    require(inputs[0].shape and all(each.dtype == torch.float32 for each in inputs))
    length = inputs[0].shape[dim]
    count = inputs[0].size // length
    form, axis = ("across", 0) if length < _SHORT <= count else ("along", -1)
    rows = [b.dense(each.moved(dim, axis)) for each in inputs]
    return b.add(Fixed(f"{kernel}.{form}", [View.new(rows[0].shape), *rows], count, length)).moved(axis, dim)


@rule("_softmax")
def softmax(b: Builder, x: View, dim: int, half_to_float: bool = False) -> View:
    return _by_rows(b, "softmax", dim, x)


@rule("_log_softmax")
def log_softmax(b: Builder, x: View, dim: int, half_to_float: bool) -> View:
    return _by_rows(b, "log_softmax", dim, x)


@rule("_softmax_backward_data")
def softmax_backward(b: Builder, gradient: View, y: View, dim: int, dtype: torch.dtype | None = None) -> View:
    return _by_rows(b, "softmax_backward", dim, gradient, y)


@rule("_log_softmax_backward_data")
def log_softmax_backward(b: Builder, gradient: View, y: View, dim: int, dtype: torch.dtype) -> View:
    return _by_rows(b, "log_softmax_backward", dim, gradient, y)


def _is_shut_out(b: Builder, scores: View, dim: int) -> View:
    return b.map("eq", b.reduce("max", scores, dim), -math.inf)


@rule("_safe_softmax")
def safe_softmax(b: Builder, x: View, dim: int) -> View:
    """What may attend to nothing gets weights of 0."""
    return b.map("where", _is_shut_out(b, x, dim), 0.0, softmax(b, x, dim))


def _scores(b: Builder, query: View, key: View, is_causal: bool, mask: View | None, scale: float) -> View:
    require(query.shape[:-2] == key.shape[:-2] and (mask is None or mask.dtype == torch.float32))
    scores = b.map("multiply_add", b.product(query, key.transposed), scale, mask or ZERO)
    if is_causal:
        allowed = View.constant(torch.ones(scores.shape[-2:]).tril().tolist(), torch.bool)
        return b.map("where", allowed, scores, -math.inf)
    return scores


@rule("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    b: Builder,
    query: View,
    key: View,
    value: View,
    dropout_p: float = 0,
    is_causal: bool = False,
    attn_mask: View | None = None,
    scale: float | None = None,
) -> tuple[View, View]:
    require(not dropout_p)
    scores = _scores(b, query, key, is_causal, attn_mask, query.shape[-1] ** -0.5 if scale is None else scale)
    total = b.map("where", _is_shut_out(b, scores, -1), 0.0, logsumexp(b, scores, -1))
    return b.product(safe_softmax(b, scores, -1) if attn_mask else softmax(b, scores, -1), value), total


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    b: Builder,
    gradient: View,
    query: View,
    key: View,
    value: View,
    out: View,
    total: View,
    dropout_p: float,
    is_causal: bool,
    attn_mask: View | None = None,
    scale: float | None = None,
) -> tuple[View, View, View]:
    require(not dropout_p)
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    weights = (safe_softmax if attn_mask else softmax)(b, _scores(b, query, key, is_causal, attn_mask, scale), -1)
    slopes = b.scale(softmax_backward(b, b.product(gradient, value.transposed), weights, -1), scale)
    return b.product(slopes, key), b.product(slopes.transposed, query), b.product(weights.transposed, gradient)
