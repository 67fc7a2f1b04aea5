"""How many cores this process may use, and how many of them other programs leave free."""

import os
import statistics
import time
from contextlib import suppress
from pathlib import Path

import psutil

#: The ids of the processes that work for this one. Their time is its own.
OWN_PROCESSES: set[int] = set()

_CGROUP = Path("/sys/fs/cgroup")
_QUOTAS = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
_WINDOW = 0.25  # seconds; systems count in hundredths
_MEMORY = 1.0  # seconds
_NEGLIGIBLE = 0.35  # of a core


def count_cores() -> int:
    """The cores that this process may use, by its affinity and its container's quota."""
    limits: list[float] = [len(_allowed())]
    for names in _QUOTAS:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((_CGROUP / name).read_text() for name in names).split())
            limits += [quota / period] if quota > 0 else []
    return max(int(min(limits)), 1)


def cores_for_one_run() -> int:
    """The most that a run takes unasked. OMP_NUM_THREADS is how schedulers, Ray and shells say that."""
    cores = min(count_cores(), _physical_cores())
    with suppress(KeyError, ValueError):
        cores = min(cores, int(os.environ["OMP_NUM_THREADS"].partition(",")[0]))
    return max(cores, 1)


def share_of_cores(runs: int) -> dict[str, str]:
    """The variables that hold a process to its share, if so many runs go side by side."""
    return {"OMP_NUM_THREADS": str(max(cores_for_one_run() // runs, 1))}


def _allowed() -> list[int]:
    with suppress(AttributeError, psutil.Error):  # macOS has no affinity
        return psutil.Process().cpu_affinity()
    return list(range(os.cpu_count() or 1))


def _physical_cores() -> int:
    """A core's second hardware thread has no arithmetic units of its own."""
    return min(len(allowed := _allowed()), psutil.cpu_count(logical=False) or len(allowed))


class FreeCores:
    """Follows the machine's load. The count is the median of the latest second, so a brief burst changes nothing."""

    def __init__(self) -> None:
        self._allowed, self._cores = set(_allowed()), _physical_cores()
        self._recent: dict[float, int] = {}
        self._since, self._used = time.monotonic(), self._seconds_used()

    @property
    def due(self) -> float:
        """When, by `time.monotonic`, there is enough to go by for the next `count`."""
        return self._since + _WINDOW

    def count(self) -> int:
        """At least the one that this process runs on."""
        now, used = time.monotonic(), self._seconds_used()
        spent = {who: seconds - self._used.get(who, 0) for who, seconds in used.items()}
        others = max(spent.pop(None) - sum(spent.values()), 0) / (now - self._since)
        self._since, self._used = now, used
        self._recent = {moment: count for moment, count in self._recent.items() if now - moment < _MEMORY}
        self._recent[now] = max(int(self._cores - others + _NEGLIGIBLE), 1)
        return statistics.median_low(self._recent.values())

    def _seconds_used(self) -> dict[int | None, float]:
        """By each of our processes, and under None by all programs on the allowed cores."""
        cores = [times for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in self._allowed]
        used: dict[int | None, float] = {os.getpid(): time.process_time()}
        used[None] = sum(getattr(times, kind, 0) for times in cores for kind in ("user", "nice", "system", "steal"))
        for process in OWN_PROCESSES.copy():
            with suppress(psutil.Error):
                used[process] = sum(psutil.Process(process).cpu_times()[:2])
        return used
