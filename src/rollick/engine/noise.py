"""Random numbers that a program draws for itself, the same on every back end."""

import ctypes
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rollick.engine.kernels.library import C_FUNCTION, address_of
from rollick.engine.primitives import primitive


@primitive("stream")
def _draw(stream: Tensor, shape: tuple[int, ...], normal: bool) -> Tensor:
    state, values = stream.cpu(), torch.empty(shape, dtype=torch.float32, device="cpu")
    row = (ctypes.c_int64 * 3)(values.data_ptr(), state.data_ptr(), values.numel())
    C_FUNCTION(address_of("normal" if normal else "uniform"))(ctypes.addressof(row))
    if not stream.is_cpu:
        stream.copy_(state)
    return values.to(stream.device)


class Noise(nn.Module):
    """A stream of random tensors. Its whole state is the buffer `stream`: the seed, and the number of draws so far."""

    stream: Tensor

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.register_buffer("stream", torch.zeros(2, dtype=torch.int64))
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        self.stream.copy_(torch.tensor([int(seed) % (1 << 63), 0]))

    def normal(self, shape: Sequence[int]) -> Tensor:
        return _draw(self.stream, tuple(shape), True)

    def uniform(self, shape: Sequence[int]) -> Tensor:
        """Draws that are never exactly 0 or 1."""
        return _draw(self.stream, tuple(shape), False)

    def state_dict(self, *args: object, **options: object) -> dict[str, np.ndarray]:  # type: ignore[override]
        if args or options:  # torch is asking, for a parent module
            return super().state_dict(*args, **options)  # type: ignore[call-overload]
        return {"stream": self.stream.cpu().numpy().copy()}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:  # type: ignore[override]
        self.stream.copy_(torch.tensor(np.asarray(state["stream"]).tolist()))
