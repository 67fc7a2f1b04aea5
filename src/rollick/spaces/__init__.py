"""Gymnasium spaces as flat arrays and as plain data."""

from rollick.spaces.actions import ActionLayout
from rollick.spaces.layout import Columns, Layout, Leaf
from rollick.spaces.seat import MASK, STATE, TERMINATED, TRUNCATED, Reader, Seat

__all__ = [
    "MASK",
    "STATE",
    "TERMINATED",
    "TRUNCATED",
    "ActionLayout",
    "Columns",
    "Layout",
    "Leaf",
    "Reader",
    "Seat",
]
