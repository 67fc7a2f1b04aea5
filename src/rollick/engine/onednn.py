"""Keeps all training in this process clear of a fault in oneDNN, which torch uses for convolutions on the CPU.

For a strided 1x1 convolution of a channels-last input with fewer channels than a vector has lanes, oneDNN writes past
its workspace while it sums the weight's gradient (uxlfoundation/oneDNN#6035). That corrupts the heap, the gradient, or
both. The patch is in torch's dispatcher, which every backward pass goes through, whoever wrote or runs the module.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

_LANES = 16  # of the widest vector


@contextmanager
def without_onednn() -> Iterator[None]:
    backend: Any = torch.backends.mkldnn
    before, backend.enabled = backend.enabled, False
    try:
        yield
    finally:
        backend.enabled = before


@functools.cache
def guard_convolutions() -> torch.library.Library:
    """The patch lasts as long as the result, which the cache keeps."""
    original = torch.library.get_kernel("aten::convolution_backward", "CPU").call_boxed

    def backward(
        keys: Any, gradient: Tensor, x: Tensor, weight: Tensor, bias: Any, stride: Sequence[int], *rest: Any
    ) -> Any:
        # The weight's second axis counts one group's inputs, or its outputs if transposed, where the two swap roles.
        if max(weight.shape[2:]) == 1 and max(stride) > 1 and weight.shape[1] < _LANES:
            with without_onednn():
                return original(keys, gradient, x, weight, bias, stride, *rest)
        return original(keys, gradient, x, weight, bias, stride, *rest)

    library = torch.library.Library("aten", "IMPL")
    library.impl("convolution_backward", backward, "CPU", with_keyset=True)
    return library
