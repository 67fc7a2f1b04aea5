"""Turns each operation of a trace into steps: by its rule if one fits, and otherwise into a call back."""

import contextlib
import functools
import inspect
from collections.abc import Mapping

import torch

from rollick.engine.errors import RecordingRefused
from rollick.engine.kernels.code import TYPES
from rollick.engine.memory import View, leaves, views_in
from rollick.engine.recording.trace import Node, Trace
from rollick.engine.tape.builder import Builder, NoKernel, require
from rollick.engine.tape.callbacks import Callback
from rollick.engine.tape.rules import RULES
from rollick.engine.tape.rules.registry import Rule
from rollick.engine.tape.steps import Map, Step
from rollick.engine.tape.widening import widened

_KNOWN_TYPES = {getattr(torch, name) for name in TYPES}
#: Outside training, batch normalisation hands on empty statistics.
_TAKE_EMPTY = ("cat", "native_batch_norm_backward")


def lower(trace: Trace, outputs: Mapping[str, View]) -> list[Step]:
    """Work in bfloat16 is done here only if all of it can be. Otherwise torch does it all."""
    with contextlib.suppress(NoKernel):
        return _lower(widened(trace), outputs)
    return _lower(trace, outputs)


def _lower(trace: Trace, outputs: Mapping[str, View]) -> list[Step]:
    builder = Builder()
    for node in trace.nodes:
        start, builder.in_bfloat16 = len(builder.steps), node.was_bfloat16
        try:
            _apply(builder, node)
        except NoKernel:
            require(not node.was_bfloat16)
            if node.operation is None:
                raise RecordingRefused(f"{node.name} has a kernel only for dense float32 tensors") from None
            builder.steps[start:] = [Callback(node)]
    for key, target in outputs.items():
        builder.copy(target, trace.outputs[key])
    return builder.steps


@functools.cache
def _accepts(rule: Rule, count: int, options: tuple[str, ...]) -> bool:
    """Whether the rule has a parameter for each argument, so that none is ever ignored."""
    try:
        inspect.signature(rule).bind(None, *range(count), **dict.fromkeys(options))
    except TypeError:
        return False
    return True


def _apply(builder: Builder, node: Node) -> None:
    family, dot, overload = node.name.partition(".")
    rule = RULES.get(family.removesuffix("_") + dot + overload)
    if rule is None or not _accepts(rule, len(node.args), tuple(node.options)):
        raise NoKernel
    builder.results = views_in(node.results)
    given = views_in([node.args, *node.options.values()])
    require(node.name == "rollick.narrowed" or all(view.dtype in _KNOWN_TYPES for view in given + builder.results))
    require(node.operation is None or node.name in _TAKE_EMPTY or all(view.size for view in given))
    start = len(builder.steps)
    results = rule(builder, *node.args, **node.options)
    if results is not None:
        for out, result in zip(node.results, leaves(results), strict=True):
            if out is not None and out.size and result != out:
                _deliver(builder, out, result, len(builder.steps) > start, bool(node.written))


def _deliver(builder: Builder, out: View, result: View, has_steps: bool, in_place: bool) -> None:
    """Put a rule's result where torch put it, if possible by having its last step write there."""
    require(out.dtype.is_floating_point or not result.dtype.is_floating_point)  # a float cannot hold every int64
    last = builder.steps[-1] if has_steps else None
    is_own = result.is_whole and not result.buffer.rewritten and (result.shape, result.dtype) == (out.shape, out.dtype)
    can_move = isinstance(last, Map) or (last is not None and last.is_flexible and not in_place)
    if last and can_move and is_own and last.operands[0] == result:
        last.operands[0] = out
    else:
        builder.copy(out, result.fitted(out.shape))
