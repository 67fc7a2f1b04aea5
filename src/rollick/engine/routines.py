"""Routines: C functions `int64 f(int64 context)` that return 0 when done, 1 to stop, and less than 0 on failure."""

import ctypes
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn, Protocol

import numpy as np

from rollick.engine.kernels import DONE, PYTHON_FAILED, STOPPED
from rollick.engine.kernels.library import C_FUNCTION, address_of

#: A routine's address and its context.
Call = tuple[int, int]


class Routine(Protocol):
    @property
    def address(self) -> int: ...

    @property
    def context(self) -> int: ...


def bound(address: int, context: int) -> Callable[[], int]:
    return functools.partial(C_FUNCTION(address), ctypes.c_int64(context))


def _raise_failure(routine: Any) -> NoReturn:
    if hasattr(routine, "raise_failure"):
        routine.raise_failure()
    raise RuntimeError(f"{routine!r} failed.")


class InPython:
    """A Python function as a routine. It returns whether to stop, and an exception waits for `raise_failure`."""

    context = 0

    def __init__(self, function: Callable[[], bool | None]) -> None:
        self._function = function
        self._failure: BaseException | None = None
        self._entry = C_FUNCTION(self._call)
        self.address = ctypes.cast(self._entry, ctypes.c_void_p).value or 0

    def _call(self, _: int) -> int:
        try:
            return STOPPED if self._function() else DONE
        except BaseException as failure:
            self._failure = failure
            return PYTHON_FAILED

    def raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure


class Chain:
    """A routine that makes a list of calls. The list can be replaced while `address` and `context` stay."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self._row = (ctypes.c_int64 * 6)(0, 0, 1)
        self.address, self.context = address_of("sequence"), ctypes.addressof(self._row)
        self.call = bound(self.address, self.context)
        self.link(calls)

    def link(self, calls: Iterable[Call]) -> None:
        self._calls = np.array(list(calls), np.int64)
        self._row[:2] = [self._calls.ctypes.data, len(self._calls)]

    def repeat(self, times: int) -> int:
        self._row[2] = times
        status = self.call()
        self._row[2] = 1
        return status

    @property
    def interruption(self) -> list[int]:
        """The last status other than 0, and the round and the position of the call that gave it."""
        return self._row[3:]


class Loop:
    """Calls routines in order, round after round, without returning to Python. As a routine, it is one round."""

    def __init__(self, routines: Iterable[Routine]) -> None:
        self.routines = tuple(routines)
        self._chain = Chain((each.address, each.context) for each in self.routines)
        self.address, self.context = self._chain.address, self._chain.context

    def run(self, times: int = 1) -> int:
        """The number of whole rounds, which is less than `times` if a routine said stop."""
        status = self._chain.repeat(times)
        if status < 0:
            self.raise_failure()
        return self._chain.interruption[1] if status else times

    def raise_failure(self) -> None:
        _raise_failure(self.routines[self._chain.interruption[2]])


class Every:
    """A routine that calls `routine` on every `period`th call."""

    def __init__(self, period: int, routine: Routine) -> None:
        if period < 1:
            raise ValueError(f"Every needs a period of at least 1, not {period}.")
        self.routine = routine
        self._row = (ctypes.c_int64 * 4)(0, period, routine.address, routine.context)
        self.address, self.context = address_of("every"), ctypes.addressof(self._row)

    def raise_failure(self) -> None:
        _raise_failure(self.routine)

    def state_dict(self) -> dict[str, int]:
        return {"calls": self._row[0]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._row[0] = int(state["calls"])
