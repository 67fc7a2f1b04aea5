"""Gives the bfloat16 tensors of a trace float32 memory, so that every float32 rule serves them too.

What bfloat16 saves is in the products, which round their factors as they pack them. Nothing else is rounded.
"""

from typing import Any

import torch

from rollick.engine.kernels.cpu import cpu
from rollick.engine.memory import Buffer, Kind, View, views_in
from rollick.engine.recording.trace import Node, Trace
from rollick.engine.tape.builder import require

_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "convolution")


def widened(trace: Trace) -> Trace:
    """Raises `NoKernel` unless the trace multiplies in bfloat16 and owns all of its bfloat16 tensors."""
    require(not cpu().has_matrix_unit)
    require(any(node.name in _PRODUCTS and _narrow(node) for node in trace.nodes))
    narrow = dict.fromkeys(view.buffer for node in trace.nodes for view in _narrow(node))
    buffers = {buffer: _doubled(buffer) for buffer in narrow}

    def wide(value: Any) -> Any:
        if not isinstance(value, View):
            return type(value)(map(wide, value)) if type(value) in (list, tuple) else value
        if value.buffer not in buffers:
            return value
        require(value.dtype is torch.bfloat16)
        strides = tuple(2 * stride for stride in value.strides)
        return View(buffers[value.buffer], 2 * value.offset, value.shape, strides, torch.float32)

    result = Trace()
    result.outputs = {key: wide(view) for key, view in trace.outputs.items()}
    result.nodes = [
        node._replace(
            args=wide(node.args),
            options={key: wide(value) for key, value in node.options.items()},
            results=wide(node.results),
            written=wide(node.written),
            was_bfloat16=bool(_narrow(node)),
        )
        for node in trace.nodes
    ]
    return result


def _narrow(node: Node) -> list[View]:
    return [
        view for view in views_in([node.args, *node.options.values(), node.results]) if view.dtype is torch.bfloat16
    ]


def _doubled(buffer: Buffer) -> Buffer:
    if buffer.kind is Kind.CONSTANT:
        values = torch.empty(0, dtype=torch.bfloat16).set_(buffer.storage).float()
        return Buffer(values.nbytes, Kind.CONSTANT, values.untyped_storage())
    require(buffer.kind is Kind.SCRATCH)
    doubled = Buffer(2 * buffer.size)
    doubled.rewritten = buffer.rewritten
    return doubled
