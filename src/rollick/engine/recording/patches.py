"""Calls that the dispatcher never sees, or sees too late, replaced for as long as a recording lasts.

A `TorchFunctionMode` would not do: it is off within `torch.tensor([...])` and during the backward pass.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from rollick.engine.onednn import without_onednn
from rollick.engine.recording.tracer import READS_A_VALUE, Tracer

_READERS = ("numpy", "tolist", "__float__", "__int__", "__index__", "__bool__", "__dlpack__")
_lock = threading.RLock()


@contextmanager
def _replaced(owner: Any, name: str, tracer: Tracer, patch: Callable[..., Any]) -> Iterator[None]:
    original, is_own, thread = getattr(owner, name), name in vars(owner), threading.get_ident()

    def replacement(*args: Any, **options: Any) -> Any:
        if tracer.paused or threading.get_ident() != thread:
            return original(*args, **options)
        return patch(tracer, original, *args, **options)

    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original) if is_own else delattr(owner, name)


def _read(tracer: Tracer, original: Any, tensor: Tensor, *args: Any, **options: Any) -> Any:
    name = original.__name__.strip("_")
    is_first = tracer.trace.refusal is None
    value = original(tensor, *args, **options)
    # An array shares the tensor's memory, so even a constant could be changed through it.
    if is_first and (name in ("numpy", "dlpack") or not tracer.is_constant(tensor)):
        tracer.trace.refusal = READS_A_VALUE.format("an if or a bool" if name == "bool" else name)
    return value


def _backward(tracer: Tracer, original: Any, *args: Any, **options: Any) -> None:
    tracer.trace.refuse("backward() keeps gradients in Python; use an optimiser's minimize() or torch.autograd.grad")
    original(*args, **options)


def _one_hot(_: Tracer, original: Any, tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Torch's own checks the indices by reading them. `scatter` checks them as it goes."""
    if num_classes < 0:
        return original(tensor)
    return tensor.new_zeros((*tensor.shape, num_classes)).scatter(-1, tensor.unsqueeze(-1), 1)


def _lstm(_: Tracer, original: Any, *args: Any, **options: Any) -> Any:
    """With oneDNN, the whole layer is one opaque operation."""
    with without_onednn():
        return original(*args, **options)


def _without_fast_path(_: Tracer, original: Any) -> bool:
    """On that path, a whole layer of attention that needs no gradient is one opaque operation."""
    return False


@contextmanager
def patches(tracer: Tracer) -> Iterator[None]:
    with _lock, ExitStack() as stack:
        for name in _READERS:
            stack.enter_context(_replaced(Tensor, name, tracer, _read))
        stack.enter_context(_replaced(torch.autograd, "backward", tracer, _backward))
        stack.enter_context(_replaced(nn.functional, "one_hot", tracer, _one_hot))
        stack.enter_context(_replaced(torch.backends.mha, "get_fastpath_enabled", tracer, _without_fast_path))
        stack.enter_context(_replaced(nn.LSTM, "forward", tracer, _lstm))
        yield
