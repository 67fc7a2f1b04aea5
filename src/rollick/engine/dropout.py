"""Has dropout in a recorded function draw its masks from a `Noise`, for which the tape has a kernel.

The patch is in torch's dispatcher, above recording, so it reaches the dropout within attention and recurrent layers
too, on both back ends. Outside a recorded function it does nothing.
"""

import functools
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

from rollick.engine.noise import Noise
from rollick.engine.recording.trial import Function

_source: ContextVar[Noise | None] = ContextVar("source", default=None)


def drawing_from(noise: Noise, function: Function) -> Function:
    _patch()

    @functools.wraps(function, updated=())  # the guards look through `__wrapped__`
    def wrapped(batch: dict[str, Tensor]) -> Mapping[str, Tensor]:
        token = _source.set(noise)
        try:
            return function(batch)
        finally:
            _source.reset(token)

    return wrapped


@functools.cache
def _patch() -> torch.library.Library:
    """It lasts as long as the result, which the cache keeps."""
    original = torch.library.get_kernel("aten::bernoulli_.float", "AutogradCPU").call_boxed

    def bernoulli(keys: Any, mask: Tensor, p: float = 0.5, *, generator: torch.Generator | None = None) -> Any:
        noise = _source.get()
        if noise is None or generator is not None or not 0 <= p <= 1:
            return original(keys, mask, p, generator=generator)
        return mask.copy_(noise.uniform(mask.shape) < p)

    library = torch.library.Library("aten", "IMPL")
    library.impl("bernoulli_.float", bernoulli, "AutogradCPU", with_keyset=True)
    return library
