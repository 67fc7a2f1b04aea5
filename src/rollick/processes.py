"""What the processes that train side by side have in common: the cores that they share, and a parent to end with."""

import os
import signal
import threading
import time
from collections.abc import Callable


def count_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def end_with_parent(wait_for_parent: Callable[[], object], seconds_to_save: float = 0) -> None:
    """End this process once that function returns. With time to save, a SIGTERM comes first."""

    def watch() -> None:
        wait_for_parent()
        if seconds_to_save:
            signal.raise_signal(signal.SIGTERM)
            time.sleep(seconds_to_save)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
