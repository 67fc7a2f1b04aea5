"""How much of the processor the engine uses: helper threads that share a tape's large steps with the main one."""

import atexit
import ctypes
import functools
import os
import threading
from typing import NamedTuple

import numpy as np
import threadpoolctl
import torch

from rollick.engine.kernels.library import address_of
from rollick.engine.kernels.sharing import BELL_SIZE, Bell, Word
from rollick.engine.routines import bound

MOST_THREADS = 256

# Unlike the engine's other calls, this kind lets go of the interpreter lock.
_UNLOCKED_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


class Team(NamedTuple):
    """The address of the crew's words, and the number of threads that steps are cut up for."""

    crew: int
    size: int


def set_threads(count: int) -> None:
    """Let torch and BLAS use this many threads, and the programs that are recorded from now on."""
    set_library_threads(count)
    plan_for_threads(count)
    use_threads(count)


def set_library_threads(count: int) -> None:
    """Those of torch and BLAS, whose sums depend on how many there are."""
    torch.set_num_threads(count)
    threadpoolctl.threadpool_limits(count, "blas")


def plan_for_threads(count: int) -> None:
    """Programs that are recorded from now on cut their large steps up for this many. That changes no result."""
    _crew().planned = min(count, MOST_THREADS)


def use_threads(count: int) -> None:
    """How many threads take part in such steps from now on, the calling one included."""
    _crew().staff(min(count, MOST_THREADS) - 1)


def has_shared_work() -> bool:
    """Whether a step that threads could share has run since this was last asked."""
    words = _crew().words
    found, words[Word.WANTED] = bool(words[Word.WANTED]), 0
    return found


def team() -> Team | None:
    crew = _crew()
    return Team(crew.words.ctypes.data, crew.planned) if crew.planned > 1 else None


class _Crew:
    """One serves all programs, as only the thread that holds the interpreter lock runs any.

    OpenMP would not do: each of its steps waits for every thread, also for one that has no core to run on.
    """

    def __init__(self) -> None:
        self.planned = 1
        self.words = np.zeros(Word.BELLS + BELL_SIZE * MOST_THREADS, np.int64)
        self._bells = self.words[Word.BELLS :].reshape(-1, BELL_SIZE)
        self._helpers: list[threading.Thread] = []
        self._changing = threading.Lock()
        for word, name in ((Word.ACQUIRE, "PyThread_acquire_lock"), (Word.RELEASE, "PyThread_release_lock")):
            self.words[word] = ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0
        self._hang_bell(0)
        atexit.register(self.staff, 0)  # before their machine code is freed
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_helpers)

    def staff(self, count: int) -> None:
        with self._changing:
            self.words[Word.HELPERS] = min(count, len(self._helpers))
            while len(self._helpers) > count:
                bound(address_of("ring"), self._bells[len(self._helpers)].ctypes.data)()
                self._helpers[-1].join()
                self._helpers.pop()
            while (number := len(self._helpers) + 1) <= count:
                run = functools.partial(_UNLOCKED_FUNCTION(address_of("helper")), self._hang_bell(number))
                helper = threading.Thread(target=run, name=f"rollick-helper-{number}", daemon=True)
                self.words[Word.HELPERS] = number
                try:
                    helper.start()
                except RuntimeError:  # the system allows no more threads
                    self.words[Word.HELPERS] = count = number - 1
                else:
                    self._helpers.append(helper)

    def _hang_bell(self, number: int) -> int:
        bell = self._bells[number]
        if not bell[Bell.LOCK]:
            bell[Bell.LOCK] = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))()
            ctypes.PYFUNCTYPE(None, ctypes.c_int64, ctypes.c_int)(int(self.words[Word.ACQUIRE]))(bell[Bell.LOCK], 1)
        bell[Bell.CREW], bell[Bell.NUMBER] = self.words.ctypes.data, number
        return int(bell.ctypes.data)

    def _forget_helpers(self) -> None:
        self._helpers, self._changing = [], threading.Lock()
        self.words[Word.HELPERS] = self._bells[1:] = 0


_crew = functools.cache(_Crew)
