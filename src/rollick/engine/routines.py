"""Routines: C functions `int64 f(int64 context)` that return 0 when done, 1 to stop, and less than 0 on failure."""

import ctypes
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

# PYFUNCTYPE keeps the interpreter lock, which is quicker and lets a routine call back into Python.
C_FUNCTION = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


class Routine(Protocol):
    @property
    def address(self) -> int: ...

    @property
    def context(self) -> int: ...


def _raise_failure(routine: Any) -> None:
    if hasattr(routine, "raise_failure"):
        routine.raise_failure()
    raise RuntimeError(f"{routine!r} failed.")


class Loop:
    def __init__(self, routines: Iterable[Routine]) -> None:
        self.routines = list(routines)
        self._calls = [(C_FUNCTION(each.address), each.context, each) for each in self.routines]

    def run(self, times: int = 1) -> int:
        for done in range(times):
            for call, context, routine in self._calls:
                status = call(context)
                if status < 0:
                    _raise_failure(routine)
                if status:
                    return done
        return times


class Every:
    def __init__(self, period: int, routine: Routine) -> None:
        self.period, self.routine, self.calls, self.context = period, routine, 0, 0
        self._entry = C_FUNCTION(self._call)
        self.address = ctypes.cast(self._entry, ctypes.c_void_p).value

    def _call(self, _: int) -> int:
        self.calls += 1
        return 0 if self.calls % self.period else C_FUNCTION(self.routine.address)(self.routine.context)

    def raise_failure(self) -> None:
        _raise_failure(self.routine)

    def state_dict(self) -> dict[str, int]:
        return {"calls": self.calls}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.calls = int(state["calls"])
