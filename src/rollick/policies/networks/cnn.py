"""A convolutional network that fits its picture."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from rollick.errors import UsageError
from rollick.policies.networks.layers import flat, initialised
from rollick.policies.networks.parts import positive
from rollick.policies.settings import ModelSettings

_SMALLEST_FOR_NATURE = 36  # the shortest side that its three layers leave a pixel of


class Cnn(nn.Module):
    """[N, C, H, W] to [N, features], with ReLU throughout.

    A large picture gets the network of Mnih et al. (2015), and a small one two padded 3x3 layers. `kernels`, `strides`
    and `padding` are each one number, or one per entry of `channels`.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        settings: ModelSettings,
        alone: bool,
        *,
        channels: Sequence[int] | None = None,
        kernels: int | Sequence[int] | None = None,
        strides: int | Sequence[int] | None = None,
        padding: int | Sequence[int] | None = None,
        features: int | None = None,
    ) -> None:
        super().__init__()
        depth, height, width = shape
        large = min(height, width) >= _SMALLEST_FOR_NATURE
        longest = max(height, width)
        if large:
            usual_channels, usual_kernels, usual_strides = [32, 64, 64], [8, 4, 3], [4, 2, 1]
        else:
            usual_channels, usual_kernels, usual_strides = [16, 32], [3, 3], [1 + (longest > 20), 1 + (longest > 8)]
        channels = usual_channels if channels is None else channels
        count = len(channels) if isinstance(channels, list | tuple) and channels else 1
        self.channels = _per_layer("channels", channels, count)
        kernels = _per_layer("kernels", (usual_kernels + [3] * count)[:count] if kernels is None else kernels, count)
        strides = _per_layer("strides", (usual_strides + [1] * count)[:count] if strides is None else strides, count)
        if padding is None:
            padding = [0 if large else (kernel - 1) // 2 for kernel in kernels]
        padding = _per_layer("padding", padding, count, least=0)

        self.convolutions = nn.Sequential()
        for outputs, kernel, stride, pad in zip(self.channels, kernels, strides, padding, strict=True):
            height, width = ((side + 2 * pad - kernel) // stride + 1 for side in (height, width))
            if min(height, width) < 1:
                raise UsageError(
                    f"A CNN with kernels {kernels} and strides {strides} leaves nothing of a {shape[1]}x{shape[2]} "
                    "picture. Make them smaller, or add padding."
                )
            self.convolutions.extend([initialised(nn.Conv2d(depth, outputs, kernel, stride, pad), settings), nn.ReLU()])
            depth = outputs
        usual_features = (512 if alone else 256) if large else 128
        self.size = usual_features if features is None else positive("cnn", "features", features)
        self.dense = initialised(nn.Linear(depth * height * width, self.size), settings)

    def forward(self, picture: Tensor) -> Tensor:
        return self.dense(flat(self.convolutions(picture))).relu()


def _per_layer(name: str, given: Any, count: int, least: int = 1) -> list[int]:
    values = list(given) if isinstance(given, list | tuple) else [given] * count
    if len(values) != count or not all(type(value) is int and value >= least for value in values):
        raise UsageError(
            f"The cnn option {name} must be a whole number of at least {least}, or {count} of them, not {given!r}."
        )
    return values
