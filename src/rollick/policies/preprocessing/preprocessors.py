"""Preprocessors: how one leaf of an observation becomes a float tensor. Each maps [N, *leaf.shape] to [N, *shape]."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rollick.policies.preprocessing.contrast import Contrast
from rollick.policies.preprocessing.normalizer import Normalizer, as_floats
from rollick.policies.settings import ModelSettings
from rollick.spaces import Leaf
from rollick.spaces.layout import UNBOUNDED
from rollick.spaces.pictures import FEW_CODES, channel_move

_WIDEST_ONE_HOT = 1024
_DIGIT_BASE = 256
_LONGEST_GRID_OF_CODES = 24
_PRESUMED_CODES = 12
_BRIGHTNESS_BOUNDS = ((0, 1), (-1, 1), (0, 255))


def constant(module: nn.Module, name: str, values: object, dtype: torch.dtype = torch.float32) -> None:
    """Give a module a buffer that follows from its spaces and settings, and so is not saved."""
    tensor = None if values is None else torch.tensor(np.asarray(values), dtype=dtype)
    module.register_buffer(name, tensor, persistent=False)


class Preprocessor(nn.Module):
    shape: tuple[int, ...]
    normalizer: Normalizer | None
    contrast: Contrast | None


class Magnitudes(Preprocessor):
    """Numbers in their own shape, standardised if that is on. Bits are left as they are."""

    def __init__(self, leaf: Leaf, settings: ModelSettings) -> None:
        super().__init__()
        self.shape = leaf.shape or (1,)
        bits = leaf.dtype.kind != "f" and leaf.low.min() >= 0 and leaf.high.max() <= 1
        adapts = settings.normalize_observations and not bits
        options = settings.clip_observations, leaf.is_wide, settings.damp_spikes
        self.normalizer = Normalizer(self.pooled_shape(), *options) if adapts else None
        self.contrast = None

    def pooled_shape(self) -> tuple[int, ...]:
        return self.shape

    def forward(self, values: Tensor) -> Tensor:
        values = as_floats(values) if self.normalizer is None else self.normalizer(values)
        return values.unsqueeze(1) if values.dim() == 1 else values


class Items(Magnitudes):
    """One row of numbers per action. All rows share statistics, so that an item looks the same in any place."""

    def pooled_shape(self) -> tuple[int, ...]:
        return self.shape[1:]


class OneHot(Preprocessor):
    """Categories, side by side. One with very many values is spelled in base 256, with a one-hot per digit."""

    owner: Tensor | None
    value: Tensor
    start: Tensor | None
    place: Tensor | None
    base: Tensor

    def __init__(self, low: np.ndarray, categories: np.ndarray) -> None:
        super().__init__()
        digits = [
            (element, place, base) for element, count in enumerate(categories) for place, base in _digits(int(count))
        ]
        elements, places, bases = np.array(digits).T
        owner = np.repeat(elements, bases)
        value = np.concatenate([np.arange(base) for base in bases])
        spelled = len(digits) > len(categories)
        self.shape = (len(owner),)
        self.normalizer = self.contrast = None
        constant(self, "owner", owner if len(categories) > 1 else None, torch.int64)
        constant(self, "value", value if spelled else value + low[owner])
        constant(self, "start", low[owner] if spelled else None)
        constant(self, "place", np.repeat(places, bases) if spelled else None)
        constant(self, "base", np.repeat(bases, bases) if spelled else None)

    def forward(self, values: Tensor) -> Tensor:
        values = values.float().unsqueeze(1) if values.dim() == 1 else values.float().flatten(1)
        if self.owner is not None:
            values = values.index_select(1, self.owner)
        if self.start is not None and self.place is not None:
            values = ((values - self.start) / self.place).floor()
            values = values - (values / self.base).floor() * self.base
        return (values == self.value).float()


def _digits(count: int) -> list[tuple[int, int]]:
    """The place value and the number of values of each digit of a category."""
    if count <= _WIDEST_ONE_HOT:
        return [(1, count)]
    digits, place = [], 1
    while place < count:
        digits.append((place, min(_DIGIT_BASE, math.ceil(count / place))))
        place *= _DIGIT_BASE
    return digits


class Picture(Preprocessor):
    """A picture or a board as [N, channels, height, width], with channels last in memory.

    Values are scaled from their bounds (see `Contrast`), or are codes with a channel each. A small grid of bytes may be
    either (MiniGrid declares 0 to 255 and uses 0 to 10), so it gets both, which loses nothing. Values with other
    bounds than a picture's are measurements, and are standardised like any others.
    """

    code: Tensor | None

    def __init__(self, leaf: Leaf, axes: str, settings: ModelSettings) -> None:
        super().__init__()
        self.axes, self.given_shape = axes, leaf.shape
        self.order = [0, *(axes.index(axis) + 1 for axis in "HWSC" if axis in axes)]
        height, width = leaf.shape[axes.index("H")], leaf.shape[axes.index("W")]
        self.planes = leaf.size // (height * width)
        self.frames = leaf.shape[axes.index("S")] if "S" in axes else 1
        self.low, self.high = float(leaf.low.min()), float(leaf.high.max())
        self.bounded = max(-self.low, self.high) < UNBOUNDED
        levels = self.high - self.low + 1 if leaf.dtype.kind != "f" else math.inf
        self.codes = _codes(leaf, levels, max(height, width), settings.picture_codes)
        self.brightness = self.codes < levels
        self.shape = (self.planes * (self.codes + self.brightness), height, width)
        measured = not self.bounded or (levels > 256 and (self.low, self.high) not in _BRIGHTNESS_BOUNDS)
        self.is_table = measured and "C" not in axes
        adapts = settings.normalize_observations and measured
        self.normalizer = Normalizer(leaf.shape, settings.clip_observations, leaf.is_wide) if adapts else None
        self.contrast = None
        # A pretrained model knows pictures by their true brightness.
        may_adapt = settings.normalize_observations and settings.encoder.name.lower() != "pretrained"
        if may_adapt and self.brightness and not measured and levels > 2:
            spelled = self.low + self.codes - 1 if self.codes else -math.inf
            self.contrast = Contrast(leaf, (height, width), settings.clip_observations, spelled)
        constant(self, "code", np.arange(self.codes) + (self.low if self.bounded else 0) if self.codes else None)

    def forward(self, values: Tensor) -> Tensor:
        channels = []
        if move := channel_move(self.axes, self.given_shape, tuple(values.shape[1:])):
            values = values.movedim(*move)
        if values.dtype == torch.float64 and self.normalizer is None:
            values = as_floats(values)
        if self.code is not None:
            channels.append((self._pixels(values).unsqueeze(4) == self.code).float().flatten(3))
        if self.brightness:
            channels.append(self._scaled(values))
        return (channels[0] if len(channels) == 1 else torch.cat(channels, 3)).permute(0, 3, 1, 2)

    def _pixels(self, values: Tensor) -> Tensor:
        """[N, height, width, planes]. Bytes are moved before they become floats, which are four times as large."""
        return values.permute(self.order).reshape(-1, *self.shape[1:], self.planes).contiguous().float()

    def _scaled(self, values: Tensor) -> Tensor:
        if self.normalizer is not None:
            return self._pixels(self.normalizer(values))
        if self.contrast is not None and self.contrast.gain.dim():
            return self._pixels(self.contrast(values.float()))
        pixels = self._pixels(values)
        if self.contrast is not None:
            return self.contrast(pixels)
        if self.bounded and self.low != 0:
            pixels = pixels - self.low
        if self.bounded and self.high - self.low not in (0, 1):
            pixels = pixels * (1 / (self.high - self.low))
        return pixels

    def describe(self) -> str:
        ways = [f"{self.codes} codes"] if self.codes else []
        if self.normalizer is not None:
            ways.append("standardised values")
        elif self.brightness:
            ways.append(f"values from {self.low:g} to {self.high:g}" if self.bounded else "unbounded values")
        return f"{self.axes}, read as {' and '.join(ways)}: {'x'.join(map(str, self.shape))}"


def _codes(leaf: Leaf, levels: float, longest: int, asked: int | None) -> int:
    if asked is not None:
        return int(min(asked, levels))
    if levels <= 2 or levels == math.inf:
        return 0
    if levels <= FEW_CODES:
        return int(levels)
    return _PRESUMED_CODES if levels <= 256 and longest <= _LONGEST_GRID_OF_CODES else 0


def board_axes(leaf: Leaf) -> str | None:
    """The axes of a MultiDiscrete or MultiBinary leaf that is a grid of a few codes. The seat knows those of a Box."""
    if leaf.kind == "box" or len(leaf.shape) not in (2, 3) or leaf.high.max() - leaf.low.min() >= FEW_CODES:
        return None
    if len(leaf.shape) == 2:
        return "HW"
    return "CHW" if leaf.shape[0] < leaf.shape[2] else "HWC"
