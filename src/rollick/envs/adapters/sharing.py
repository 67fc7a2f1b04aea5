"""Finding out whether copies of an environment disturb each other, as through a global or a simulator's one client."""

import time
from collections.abc import Callable
from contextlib import closing
from zlib import crc32

import numpy as np

from rollick.envs.base import Worlds
from rollick.errors import RollickError, UsageError

_FEWEST_TICKS, _MOST_TICKS = 4, 32
_SECONDS = 0.5


class SharedState(UsageError):
    """Copies cannot be played side by side."""


def disturb_each_other(open_copy: Callable[[int], Worlds]) -> bool:
    """Whether a copy that plays the same way twice when alone plays differently beside another.

    `open_copy` makes copy 0 or 1 for this trial alone. Errors are left for the real copies to report.
    """

    def alone(number: int, ticks: int, seconds: float = np.inf) -> list[int] | None:
        try:
            with closing(open_copy(number)) as played:
                return _trace(played, None, ticks, seconds)
        except RollickError:
            return None

    if (expected := alone(0, _MOST_TICKS, _SECONDS)) is None:
        return False
    try:
        with closing(open_copy(0)) as played, closing(open_copy(1)) as other:
            if _trace(played, other, len(expected)) == expected:
                return False
    except RollickError:
        if alone(1, len(expected)) is None:
            return False
    return alone(0, len(expected)) == expected


def _trace(played: Worlds, other: Worlds | None, ticks: int, seconds: float = np.inf) -> list[int]:
    from rollick.envs.random_play import play_at_random

    deadline = time.monotonic() + seconds
    own, others = np.random.default_rng(0), np.random.default_rng(1)
    checksums: list[int] = []
    played.reset()
    if other is not None:
        other.reset()
    while len(checksums) < ticks and (len(checksums) < _FEWEST_TICKS or time.monotonic() < deadline):
        if other is not None:
            play_at_random(other, others)
            other.step()
        play_at_random(played, own)
        played.step()
        arrays = [played.reward, played.ending, *(column for seen in played.observation for column in seen.values())]
        checksums.append(crc32(b"".join(array.tobytes() for array in arrays)))
    return checksums
