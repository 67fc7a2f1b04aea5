"""Importing large libraries without the garbage collector, which would take a third of the time and find nothing."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing(for_good: bool = False) -> Iterator[None]:
    """Afterwards all objects count as old. With `for_good`, no collection looks at them again, nor does the exit.

    That is for a command's own imports, before anything of the user's exists that may need finalising.
    """
    if "torch" in sys.modules and "numba" in sys.modules:
        yield
        return
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if not for_good:
            gc.unfreeze()  # into the oldest generation
        if enabled:
            gc.enable()
