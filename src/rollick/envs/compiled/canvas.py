"""Smooth-edged shapes on an RGB image, with NumPy alone."""

import math
from collections.abc import Callable

import numpy as np

Point = tuple[float, float]
Colour = tuple[int, int, int]

PAPER = (247, 245, 240)
INK = (48, 54, 66)
GREY = (205, 207, 210)
RED = (226, 85, 72)
BLUE = (56, 120, 200)
GOLD = (244, 186, 58)
GREEN = (82, 168, 116)


class Canvas:
    """An image of the part of the plane from `left` to `right` and from `bottom` to `top`, `width` pixels across.

    Shapes are given in the plane's units. With `bottom` above `top`, y counts downward, as the rows of a grid do.
    """

    def __init__(
        self, left: float, right: float, bottom: float, top: float, width: int = 480, background: Colour = PAPER
    ) -> None:
        self._scale = width / (right - left)
        height = 2 * round(abs(top - bottom) * self._scale / 2)  # video encoders need an even height
        self._x = left + (np.arange(width) + 0.5) / self._scale
        self._y = top + (np.arange(height) + 0.5) * (bottom - top) / height
        self.pixels = np.full((height, width, 3), background, np.uint8)

    def disc(self, centre: Point, radius: float, colour: Colour) -> None:
        self.line(centre, centre, 2 * radius, colour)

    def line(self, start: Point, end: Point, thickness: float, colour: Colour) -> None:
        """A stroke with round ends."""
        dx, dy = end[0] - start[0], end[1] - start[1]

        def distance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            x, y = x - start[0], y - start[1]
            along = np.clip((x * dx + y * dy) / (dx * dx + dy * dy or 1.0), 0, 1)
            return np.hypot(x - along * dx, y - along * dy) - thickness / 2

        middle = (start[0] + dx / 2, start[1] + dy / 2)
        self._paint(middle, (abs(dx) + thickness, abs(dy) + thickness), distance, colour)

    def box(self, centre: Point, size: Point, colour: Colour, rounding: float = 0.0) -> None:
        """An upright rectangle, whose corners have the radius `rounding`."""

        def distance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            x, y = abs(x - centre[0]) - size[0] / 2 + rounding, abs(y - centre[1]) - size[1] / 2 + rounding
            return np.hypot(np.maximum(x, 0), np.maximum(y, 0)) + np.minimum(np.maximum(x, y), 0) - rounding

        self._paint(centre, size, distance, colour)

    def ground(self, height: Callable[[np.ndarray], np.ndarray], colour: Colour) -> None:
        """Everything below the curve y = height(x)."""
        self._paint((0, 0), (math.inf, math.inf), lambda x, y: y - height(x), colour)

    def _paint(
        self, centre: Point, size: Point, distance: Callable[[np.ndarray, np.ndarray], np.ndarray], colour: Colour
    ) -> None:
        """Blend in a shape, given the box around it and the signed distance to its edge."""
        columns = np.flatnonzero(abs(self._x - centre[0]) <= size[0] / 2 + 1 / self._scale)
        rows = np.flatnonzero(abs(self._y - centre[1]) <= size[1] / 2 + 1 / self._scale)
        if columns.size and rows.size:
            cover = np.clip(0.5 - distance(self._x[None, columns], self._y[rows, None]) * self._scale, 0, 1)
            patch = self.pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
            patch[:] = np.rint(patch + cover[..., None] * (np.array(colour) - patch))
