"""What differs between Windows and other systems in starting a worker, hearing from it and ending it."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from multiprocessing.connection import PipeConnection

    #: The signal at which a worker writes its stack, where there is one.
    SHOW_STACK: int | None = None

    _EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000

    def hand_down(channel: int, files: list[int]) -> tuple[list[int], dict[str, Any]]:
        """The numbers by which a child knows these, and the options of `Popen` that let it have them."""
        handles = [channel, *map(msvcrt.get_osfhandle, files)]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        return handles, {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})}

    def take_over(channel: int, *files: int) -> tuple[Any, list[int]]:
        """In the child, the connection and the file descriptors for those numbers."""
        for handle in (channel, *files):
            os.set_handle_inheritable(handle, False)
        return PipeConnection(channel), [msvcrt.open_osfhandle(handle, os.O_RDWR) for handle in files]

    def poller(connection: Any) -> Callable[[float], object]:
        """A function that waits up to some milliseconds, and says whether there is something to read."""

        def poll(milliseconds: float) -> bool:
            try:
                return connection.poll(milliseconds / 1000)
            except OSError:
                return True  # reading says that it is closed

        return poll

    def guard(process: Any) -> Callable[[], None]:
        """Have a process and all that it starts killed when this one ends, or when the result is called."""
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint64 * 18)(0, 0, _KILL_ON_JOB_CLOSE)  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
        kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        kernel.AssignProcessToJobObject(job, ctypes.c_void_p(int(process._handle)))

        def kill() -> None:
            kernel.CloseHandle(job)
            process.kill()

        return kill

else:
    import select
    from multiprocessing.connection import Connection

    SHOW_STACK: int | None = signal.SIGUSR1

    # Its input closes when this process ends, however that happens. A worker stuck in native code could not notice.
    _GUARD = "trap '' INT TERM; read line; kill -s KILL -- -{}"

    def hand_down(channel: int, files: list[int]) -> tuple[list[int], dict[str, Any]]:
        return [channel, *files], {"pass_fds": [channel, *files]}

    def take_over(channel: int, *files: int) -> tuple[Any, list[int]]:
        for descriptor in (channel, *files):
            os.set_inheritable(descriptor, False)
        return Connection(channel), list(files)

    def poller(connection: Any) -> Callable[[float], object]:
        """`Connection.poll` would build a selector for every tick."""
        poll = select.poll()
        poll.register(connection, select.POLLIN)
        return poll.poll

    def guard(process: Any) -> Callable[[], None]:
        shell = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD.format(process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

        def kill() -> None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            shell.kill()
            shell.communicate()

        return kill
