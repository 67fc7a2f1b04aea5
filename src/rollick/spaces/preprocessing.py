"""Cropping, grey, resizing and frame stacks, as data that an environment's adapter and a loaded policy both apply."""

import functools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollick.errors import UsageError
from rollick.spaces.data import layout_from_data, layout_to_data
from rollick.spaces.layout import Layout, Leaf, Packed, mapped

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601, as in OpenCV and ALE


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """The way from an environment's observation (`raw`) to a seat's (`layout`).

    Each of the `raw_pictures` is cropped, made grey and resized, in that order. Then every leaf, picture or not, is
    stacked: the latest `frame_stack` frames lie on a new first axis, oldest first.
    """

    raw: Layout
    raw_pictures: dict[str, str]
    crop: tuple[int, int, int, int] | None = None  # top, bottom, left, right, as in `picture[top:bottom, left:right]`
    grayscale: bool = False
    resize: tuple[int, int] | None = None  # height, width
    frame_stack: int = 1

    def __post_init__(self) -> None:
        for setting in ("crop", "grayscale", "resize"):
            if getattr(self, setting) and not self.raw_pictures:
                raise UsageError(f"{setting} needs a picture, but the observation is {self.raw.space}. Leave it out.")
        for leaf in self.raw.leaves:
            if self.frame_stack > 1 and isinstance(leaf.space, Packed):
                raise UsageError(f"frame_stack does not combine with {leaf.name}, whose size varies. Use memory=gru.")
            if leaf.key in self.raw_pictures:
                self._check(leaf, self.raw_pictures[leaf.key])

    def _check(self, leaf: Leaf, axes: str) -> None:
        size = dict(zip(axes, leaf.shape, strict=True))
        what = f"{leaf.name}, whose shape is {leaf.shape} ({axes})"
        if self.crop:
            top, bottom, left, right = self.crop
            if not (0 <= top < bottom <= size["H"] and 0 <= left < right <= size["W"]):
                raise UsageError(f"crop={list(self.crop)} does not lie inside {what}. Give [top, bottom, left, right].")
        if self.grayscale and size.get("C", 1) not in (1, 3):
            raise UsageError(f"grayscale needs three colour channels, unlike {what}. Leave it out.")
        if self.frame_stack > 1 and "S" in axes:
            raise UsageError(f"frame_stack would stack {what}, which is a stack already. Leave it out.")

    @cached_property
    def layout(self) -> Layout:
        """The observation after all of it."""
        leaves = {leaf.key: leaf for leaf in self.raw.leaves}
        space = mapped(
            self.raw.space, self.raw.root, lambda part, key: self._space(leaves[key]) if key in leaves else part
        )
        return Layout(space, self.raw.root, self.raw.skip)

    @property
    def pictures(self) -> dict[str, str]:
        """The layouts of the pictures after all of it."""
        stack = "S" if self.frame_stack > 1 else ""
        return {key: stack + self._axes_after(axes) for key, axes in self.raw_pictures.items()}

    def frame(self, key: str, array: np.ndarray) -> np.ndarray:
        """One leaf's value cropped, grey and resized, but not stacked. Leading axes and the type are kept."""
        axes = self.raw_pictures.get(key)
        if axes is None:
            return array
        dtype = array.dtype
        if self.crop:
            top, bottom, left, right = self.crop
            sides = {"H": slice(top, bottom), "W": slice(left, right)}
            window: Any = (..., *(sides.get(axis, slice(None)) for axis in axes))
            array = array[window]
        if self.grayscale and "C" in axes:
            array, axes = grey(array, axes.index("C") - len(axes)), self._axes_after(axes)
        if self.resize:
            array = _resize(array, axes, *self.resize)
        if array.dtype != dtype and dtype.kind != "f":
            array = np.rint(array)
        return array.astype(dtype, copy=False)

    def _axes_after(self, axes: str) -> str:
        return axes.replace("C", "") if self.grayscale else axes

    def _space(self, leaf: Leaf) -> Space[Any]:
        frame = self.frame(leaf.key, np.zeros(leaf.shape, np.float32)).shape
        shape = (self.frame_stack, *frame) if self.frame_stack > 1 else frame
        if shape == leaf.shape:
            return leaf.space
        if leaf.kind == "binary":
            return spaces.MultiBinary(shape)
        space: Any = leaf.space
        bounds = (space.low, space.high) if leaf.kind == "box" else (leaf.low, leaf.high)
        if frame != leaf.shape:
            bounds = (bounds[0].min(), bounds[1].max())
        low, high = (np.full(shape, bound) for bound in bounds)
        if leaf.kind == "box":
            return spaces.Box(low, high, shape, leaf.dtype.type)
        return spaces.MultiDiscrete(high - low + 1, leaf.dtype.type, start=low)

    def to_data(self) -> dict[str, Any]:
        return {
            "raw": layout_to_data(self.raw),
            "raw_pictures": dict(self.raw_pictures),
            "crop": self.crop and list(self.crop),
            "grayscale": self.grayscale,
            "resize": self.resize and list(self.resize),
            "frame_stack": self.frame_stack,
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Preprocessing":
        crop, resize = (data[key] and tuple(data[key]) for key in ("crop", "resize"))
        raw = layout_from_data(data["raw"])
        return cls(raw, dict(data["raw_pictures"]), crop, data["grayscale"], resize, data["frame_stack"])


def grey(array: np.ndarray, axis: int = -1) -> np.ndarray:
    """The brightness of a picture with one or three channels, without the channel axis."""
    channels = np.moveaxis(array, axis, -1)
    if channels.shape[-1] == 1:
        return channels[..., 0]
    return (channels.reshape(-1, 3).astype(np.float32) @ _LUMA).reshape(channels.shape[:-1])


def _resize(array: np.ndarray, axes: str, height: int, width: int) -> np.ndarray:
    """Each new pixel is the mean of the area that it covers, as with OpenCV's INTER_AREA when shrinking."""
    if axes.endswith("C"):
        return np.moveaxis(_resize(np.moveaxis(array, -1, -3), "HW", height, width), -3, -1)
    *batch, old_height, old_width = array.shape
    # The weights repeat wherever an old edge meets a new one, and a product with one such block skips most zeros.
    down, across = math.gcd(old_height, height), math.gcd(old_width, width)
    rows, columns = area_weights(old_height // down, height // down), area_weights(old_width // across, width // across)
    lower = rows @ np.ascontiguousarray(array, np.float32).reshape(*batch, down, old_height // down, old_width)
    return (lower.reshape(*batch, height * across, old_width // across) @ columns.T).reshape(*batch, height, width)


@functools.cache
def area_weights(old: int, new: int) -> np.ndarray:
    """The share that each old pixel has in each new one. [new, old]"""
    edges = np.linspace(0, old, new + 1)[:, None]
    starts = np.arange(old)
    overlap = np.minimum(edges[1:], starts + 1) - np.maximum(edges[:-1], starts)
    return (overlap.clip(0) * new / old).astype(np.float32)
