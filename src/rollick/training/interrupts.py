"""Ctrl-C and SIGTERM: the first asks for a stop at the next safe point, and the second leaves at once."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """Training was stopped by a signal, at a point from which it goes on exactly."""

    def __init__(self, message: str, number: int = signal.SIGINT) -> None:
        super().__init__(message)
        self.exit_code = 128 + number


class Interrupts:
    def __init__(self, ask_to_stop: Callable[[], None]) -> None:
        #: The signal that has arrived, if any.
        self.pending: int | None = None
        self._ask_to_stop = ask_to_stop

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Only the main thread gets signals, and one that the process ignores stays ignored."""
        main = threading.current_thread() is threading.main_thread()
        numbers = [number for number in _SIGNALS if main and signal.getsignal(number) not in (signal.SIG_IGN, None)]
        before = {number: signal.signal(number, self._receive) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self.pending is not None:
            raise KeyboardInterrupt
        self.pending = number
        self._ask_to_stop()
