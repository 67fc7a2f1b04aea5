"""Running standardisation of magnitudes."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rollick.engine.primitives import narrowed
from rollick.native import jit

_FAR = 1024  # standard deviations from 0; beyond, float32 leaves a value only four digits
_LEAST_SPIKE = 0.3  # what a damped reading moves by, however seldom


def as_floats(values: Tensor) -> Tensor:
    return narrowed(values, None) if values.dtype == torch.float64 else values.float()


@jit
def _fold(rows: np.ndarray, moments: np.ndarray, mean: np.ndarray, scale: np.ndarray, rounding: float) -> None:
    """Merge [N, width] rows into the count, mean and sum of squared deviations (Chan et al. 1979), each [width]."""
    count, width = rows.shape
    centre, squares = np.zeros(width), np.zeros(width)
    for row in range(count):
        for column in range(width):
            centre[column] += np.float64(rows[row, column]) - rows[0, column]
    for column in range(width):
        centre[column] = rows[0, column] + centre[column] / count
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
        # A feature that has not varied beyond its type's rounding has no scale yet, so it keeps its own units.
        scale[column] = 1 / deviation if deviation > rounding * abs(moments[1, column]) + 1e-13 else 1.0


@jit
def _damp(rows: np.ndarray, moments: np.ndarray, scale: np.ndarray) -> None:
    """Count the rows at each feature's first value, and shrink the `scale` of one that mostly rests there.

    Standardised, a reading that is away for a share p of the time leaps by 1 / sqrt(p). Damped, it leaps by p.
    """
    count, width = rows.shape
    for column in range(width):
        if moments[0, column] == count:
            moments[3, column] = rows[0, column]
        for row in range(count):
            moments[4, column] += rows[row, column] == moments[3, column]
        away = 1 - moments[4, column] / moments[0, column]
        if away:
            scale[column] *= math.sqrt(away) * max(away, _LEAST_SPIKE)


class Normalizer(nn.Module):
    """Standardises the trailing axes `shape`. Only `update` moves its statistics.

    `wide` values come as float64. Where they are far from 0, an `origin` near them is subtracted before they are
    rounded to float32, and `mean` is counted from there. If it `damps`, `moments` has two more rows: each feature's
    first value, and how often it has had that.
    """

    origin: Tensor | None
    mean: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...], clip: float, wide: bool = False, damps: bool = False) -> None:
        super().__init__()
        self.shape = shape
        self.clip = clip
        # Not a buffer: these are float64, stay on the CPU, and are no part of any recorded function.
        self.moments = np.zeros((5 if damps else 3, math.prod(shape)))
        self.register_buffer("origin", torch.zeros(shape) if wide else None, persistent=False)
        self.register_buffer("mean", torch.zeros(math.prod(shape)))
        self.register_buffer("scale", torch.ones(math.prod(shape)))

    def forward(self, values: Tensor) -> Tensor:
        mean, scale = self.mean, self.scale
        if len(self.shape) > 1:
            mean, scale = mean.view(self.shape), scale.view(self.shape)
        values = as_floats(values) if self.origin is None else narrowed(values, self.origin)
        return ((values - mean) * scale).clamp(-self.clip, self.clip)

    def update(self, values: np.ndarray) -> None:
        """Count `values`, which have any leading axes."""
        if not values.size:
            return
        dtype, rounding = (np.float32, 1e-7) if self.origin is None else (np.float64, 1e-15)
        rows = np.ascontiguousarray(values, dtype).reshape(-1, self.moments.shape[1])
        mean, scale = self.mean.cpu().numpy(), self.scale.cpu().numpy()
        _fold(rows, self.moments, mean, scale, rounding)
        if self.origin is not None:
            origin = np.where(np.abs(mean) * scale > _FAR, mean, 0)
            mean[:] = self.moments[1] - origin
            self.origin.copy_(torch.from_numpy(origin).view(self.shape))
        if len(self.moments) > 3:
            _damp(rows, self.moments, scale)
        if not self.mean.is_cpu:
            self.mean.copy_(torch.from_numpy(mean))
            self.scale.copy_(torch.from_numpy(scale))

    def get_extra_state(self) -> Tensor:
        return torch.from_numpy(self.moments.copy())

    def set_extra_state(self, state: Tensor) -> None:
        self.moments[:] = state.cpu().numpy()
        # `mean` has been loaded, and is the whole mean wherever there was no origin.
        whole = torch.from_numpy(self.moments[1]).float()
        if self.origin is not None:
            self.origin.copy_(torch.where(self.mean.cpu() == whole, 0, whole).view(self.shape))
        elif self.moments[0].any():
            self.mean.copy_(whole)
