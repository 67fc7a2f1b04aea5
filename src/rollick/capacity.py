"""How much memory is free, and refusing work that cannot fit before it begins."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from rollick.errors import UsageError

_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
_ALWAYS_FITS = 1 << 24  # bytes
_FEWEST_MEASURED = 16


class TooLargeError(UsageError):
    """Something needs more memory than is free. The trainer adds which settings make it so large."""


def free_memory() -> int:
    """The bytes that this process can still take, within its container's limit and its own."""
    process = psutil.Process()
    free, used = psutil.virtual_memory().available, process.memory_info()
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            free = min(free, int(path.read_text()) - used.rss)
    if psutil.LINUX:
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free = min(free, limit - size)
    return max(free, 0)


def require_memory(size: float, what: str, free: int | None = None) -> None:
    """The system hands out pages only as they fill, so what is too big would otherwise be killed long after."""
    if size <= _ALWAYS_FITS:
        return
    free = free_memory() if free is None else free
    if size > free:
        raise TooLargeError(f"{what} would take at least {in_units(size)} of memory, and {in_units(free)} is free.")


def affordable(indices: range, least: int, what: str) -> Iterator[int]:
    """The indices, for a loop that keeps `least` bytes or more for each. It is refused once its growth is too steep."""
    require_memory(least * len(indices), what)
    before = 0
    for done, index in enumerate(indices):
        if done >= _FEWEST_MEASURED and done.bit_count() == 1:
            used = psutil.Process().memory_info().rss
            if before:
                require_memory((used - before) / (done // 2) * (len(indices) - done), what)
            before = used
        yield index


def in_units(size: float) -> str:
    """A number of bytes, such as "7.1 GB"."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
