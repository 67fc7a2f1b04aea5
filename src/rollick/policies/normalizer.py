"""Running standardisation of magnitudes."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rollick.native import jit


@jit
def _fold(rows: np.ndarray, moments: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> None:
    """Merge [N, width] rows into the count, mean and sum of squared deviations (Chan et al. 1979), each [width]."""
    count, width = rows.shape
    centre, squares = np.zeros(width), np.zeros(width)
    for row in range(count):
        for column in range(width):
            centre[column] += rows[row, column]
    centre /= count
    for row in range(count):
        for column in range(width):
            squares[column] += (rows[row, column] - centre[column]) ** 2
    for column in range(width):
        before, total = moments[0, column], moments[0, column] + count
        shift = centre[column] - moments[1, column]
        moments[0, column] = total
        moments[1, column] += shift * (count / total)
        moments[2, column] += squares[column] + shift * shift * before * count / total
        deviation = math.sqrt(moments[2, column] / total)
        mean[column] = moments[1, column]
        # A feature that has not varied beyond float32's rounding has no scale yet, so it keeps its own units.
        scale[column] = 1 / deviation if deviation > 1e-7 * abs(moments[1, column]) + 1e-8 else 1.0


class Normalizer(nn.Module):
    """Standardises the trailing axes `shape`. Only `update` moves its statistics."""

    mean: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...], clip: float) -> None:
        super().__init__()
        self.shape = shape
        self.clip = clip
        # Not a buffer: these are float64, stay on the CPU, and are no part of any recorded function.
        self.moments = np.zeros((3, math.prod(shape)))
        self.register_buffer("mean", torch.zeros(math.prod(shape)))
        self.register_buffer("scale", torch.ones(math.prod(shape)))

    def forward(self, values: Tensor) -> Tensor:
        mean, scale = self.mean, self.scale
        if len(self.shape) > 1:
            mean, scale = mean.view(self.shape), scale.view(self.shape)
        return ((values - mean) * scale).clamp(-self.clip, self.clip)

    def update(self, values: np.ndarray) -> None:
        """Count `values`, which have any leading axes."""
        if not values.size:
            return
        rows = np.ascontiguousarray(values, np.float32).reshape(-1, self.moments.shape[1])
        mean, scale = self.mean, self.scale
        if mean.is_cpu:
            _fold(rows, self.moments, mean.numpy(), scale.numpy())
        else:
            staged = torch.empty(2, len(mean))
            _fold(rows, self.moments, *staged.numpy())
            mean.copy_(staged[0])
            scale.copy_(staged[1])

    def get_extra_state(self) -> Tensor:
        return torch.from_numpy(self.moments.copy())

    def set_extra_state(self, state: Tensor) -> None:
        self.moments[:] = state.cpu().numpy()
