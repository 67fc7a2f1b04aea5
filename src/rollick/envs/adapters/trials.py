"""Trials on copies that are thrown away: do copies share state, and does a wrapper keep running statistics?"""

import dataclasses
import time
from collections.abc import Callable
from contextlib import closing
from zlib import crc32

import numpy as np

from rollick.envs.adapters.local import ADAPTERS, OPEN_WORLDS, LocalWorlds, open_adapters
from rollick.envs.base import Worlds
from rollick.envs.construction.copies import Copy
from rollick.envs.construction.factory import EnvFactory, kind_of
from rollick.envs.construction.statistics import may_keep_statistics, refuse_own_statistics
from rollick.envs.layers import core_of, is_familiar_throughout
from rollick.envs.random_play import play_at_random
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
        arrays = [played.reward, played.ending, *(column for seat in played.observation for column in seat.values())]
        checksums.append(crc32(b"".join(array.tobytes() for array in arrays)))
    return checksums


def vet(factory: EnvFactory, indices: range, first: Copy) -> tuple[Copy | None, list[LocalWorlds]]:
    """Try copies of an unfamiliar environment that are thrown away afterwards, for what would make the real ones wrong.

    Returns `first` unless it was used up, and the open worlds that these would disturb.
    """
    if kind_of(first.env, factory.name) not in ADAPTERS or is_familiar_throughout(first.env):
        return first, []
    kind = type(core_of(first.env))
    rivals = [each for each in OPEN_WORLDS if factory.evaluation and type(core_of(each.worlds[0].env)) is kind]
    wrapped = not (factory.evaluation or factory.settings.running_statistics) and may_keep_statistics(first.env)
    if not (wrapped or rivals or len(indices) > 1):
        return first, []
    trial, spare = dataclasses.replace(factory, evaluation=False, render=False), [first]
    borrows = bool(rivals and factory.settings.cases)
    if borrows:
        # Held-out cases are not for trials, so these are of a rival: training, if that is one.
        rival_factory = min((each.worlds[0].factory for each in rivals), key=lambda each: each.evaluation)
        trial = dataclasses.replace(rival_factory, evaluation=False, render=False, notes=set())

    def make(number: int = 0) -> Copy:
        made = spare.pop() if spare else trial.make(indices.start + number, lend=False)
        if made.lent:
            made.close()
            raise UsageError("The user's own instance is not for trials.")
        return made

    def open_copy(number: int) -> LocalWorlds:
        return LocalWorlds(factory.name, *open_adapters(trial, range(number, number + 1), number, make(number)))

    if first.lent or borrows:
        spare.pop().close()
    if wrapped:
        refuse_own_statistics(make, factory.name)
    if not ((rivals or len(indices) > 1) and disturb_each_other(open_copy)):
        return None, []
    for rival in rivals:
        rival.disturb()
    if len(indices) > 1:
        raise SharedState(f"Copies of {factory.name} share state, so each needs a process of its own.")
    return None, rivals
