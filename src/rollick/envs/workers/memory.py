"""Memory that a process shares with its workers."""

import mmap
import os
import tempfile
from collections.abc import Iterable

import numpy as np

from rollick.spaces import Seat

_ALIGNMENT = 64
_TICK_ARRAYS = 5  # acting, reward, ending, over and success; none has more than 8 bytes a seat


def nameless_file() -> int:
    """A file that disappears with the last process that holds it, however that ends."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("rollick")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def room_for(seats: Iterable[Seat], count: int) -> int:
    """Enough bytes for the arrays of `count` worlds."""
    rows = []
    for seat in seats:
        rows += [column.nbytes for column in seat.columns(1).values()] * 2
        rows += [4 * seat.action.command_width] + [8] * _TICK_ARRAYS
    return sum(row * count + _ALIGNMENT for row in rows)


class SharedMemory:
    """Hands out arrays of `count` rows. Processes that ask in the same order get the same arrays."""

    def __init__(self, descriptor: int, count: int) -> None:
        self._memory = mmap.mmap(descriptor, 0)
        self._count = count
        self._used = 0

    def like(self, array: np.ndarray) -> np.ndarray:
        shared: np.ndarray = np.ndarray((self._count, *array.shape[1:]), array.dtype, self._memory, self._used)
        self._used += shared.nbytes + -shared.nbytes % _ALIGNMENT
        return shared
