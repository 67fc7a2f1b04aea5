"""Gymnasium spaces as flat arrays and as plain data."""

from rollick.spaces.actions import ActionLayout
from rollick.spaces.layout import MASK, STATE, Columns, Layout, Leaf
from rollick.spaces.preprocessing import Preprocessing
from rollick.spaces.reader import Reader
from rollick.spaces.seat import TERMINATED, TRUNCATED, Seat

__all__ = [
    "MASK",
    "STATE",
    "TERMINATED",
    "TRUNCATED",
    "ActionLayout",
    "Columns",
    "Layout",
    "Leaf",
    "Preprocessing",
    "Reader",
    "Seat",
]
