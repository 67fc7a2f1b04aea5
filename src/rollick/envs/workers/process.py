"""A worker process, as its parent sees it."""

import contextlib
import json
import multiprocessing
import os
import pickle
import select
import signal
import subprocess
import sys
import time
from typing import Any

import cloudpickle

from rollick.envs.workers.child import SHOW_STACK, TICK
from rollick.envs.workers.memory import nameless_file
from rollick.errors import EnvError, UsageError

# A new interpreter, and not `multiprocessing`, which would run the user's script again or fork PyTorch's threads.
_LAUNCH = (
    "import json, sys; sys.path[:], sys.argv[:], descriptors = json.loads(sys.argv[1]); "
    "from rollick.envs.workers.child import main; main(*descriptors)"
)
# Its input closes when this process ends, however that happens. A worker stuck in native code could not notice itself.
_GUARD = "trap '' INT TERM; read line; kill -s KILL -- -{}"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_TIME_TO_CLOSE = 5.0
_TIME_TO_SHOW_STACK = 2.0
_LOOK_EVERY = 500  # milliseconds


class WorkerTraceback(Exception):
    """Where a worker was when it failed. It is the cause of the error that is raised for it."""


class Worker:
    """Takes one request at a time: `send` or `send_bytes`, then `receive`."""

    def __init__(self, title: str, memory: int) -> None:
        self.title = title
        self.alive = True
        self.busy = False
        self._connection, theirs = multiprocessing.Pipe()
        self._stack_file = nameless_file()
        descriptors = (theirs.fileno(), memory, self._stack_file)
        # A session of its own keeps the terminal's signals away, and lets one signal end all that it has started.
        self.process = subprocess.Popen(
            [sys.executable, "-c", _LAUNCH, json.dumps([sys.path, sys.argv, descriptors], default=str)],
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,
            env=_ONE_THREAD | dict(os.environ),
        )
        theirs.close()
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD.format(self.process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._poll = select.poll()
        self._poll.register(self._connection, select.POLLIN)

    def send(self, request: str, *arguments: Any) -> None:
        self.send_bytes(cloudpickle.dumps((request, arguments)))

    def send_bytes(self, message: bytes) -> None:
        self.busy = True
        # `receive` finds a dead worker, and says how it died.
        with contextlib.suppress(OSError):
            self._connection.send_bytes(message)

    def receive(self, timeout: float) -> Any:
        """The reply, or an error with the worker's traceback as its cause. A timeout of 0 is none."""
        if not self.alive:
            raise EnvError(f"{self.title} has stopped.")
        deadline = time.monotonic() + timeout
        while not self._poll.poll(min(_LOOK_EVERY, 1000 * timeout) if timeout else _LOOK_EVERY):
            # A process that the environment forked may hold the pipe open after the worker's death.
            if self.process.poll() is not None:
                raise self._died()
            if timeout and time.monotonic() >= deadline:
                raise self._hung(timeout)
        try:
            reply = self._connection.recv_bytes()
        except (EOFError, OSError):
            reply = None
        if reply is None:
            raise self._died()
        self.busy = False
        if reply == TICK:
            return None
        outcome, result = pickle.loads(reply)
        if outcome == "done":
            return result
        kind, message, trace = result
        if not issubclass(kind, UsageError):
            message = f"{self.title}: {message}"
        raise kind(message) from WorkerTraceback(f"\n{trace}")

    def _died(self) -> EnvError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_TIME_TO_CLOSE)
        code = self.process.returncode
        if code is None:
            return self._lost("closed its connection.")
        return self._lost(f"was killed by {_signal_name(-code)}." if code < 0 else f"exited with code {code}.")

    def _hung(self, timeout: float) -> EnvError:
        self.process.send_signal(SHOW_STACK)
        deadline, size = time.monotonic() + _TIME_TO_SHOW_STACK, -1
        while (size <= 0 or size != os.fstat(self._stack_file).st_size) and time.monotonic() < deadline:
            size = os.fstat(self._stack_file).st_size
            time.sleep(0.02)
        return self._lost(f"gave no answer in {timeout:g} s. If the environment is only slow, raise worker_timeout.")

    def _lost(self, what: str) -> EnvError:
        error = EnvError(f"{self.title} {what}")
        if stack := os.pread(self._stack_file, 2**16, 0).decode(errors="replace"):
            error.__cause__ = WorkerTraceback(f"\n{stack}")
        self.kill()
        return error

    def kill(self) -> None:
        if not self.alive:
            return
        self.alive = False
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self._guard.kill()
        self._guard.communicate()
        self.process.wait()
        self._connection.close()
        os.close(self._stack_file)


def close_all(workers: list[Worker]) -> None:
    """Give the environments some time to close, and then end the processes."""
    deadline = time.monotonic() + _TIME_TO_CLOSE
    try:
        for worker in workers:
            if worker.alive:
                worker.send("close")
        for worker in workers:
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.process.wait(max(0, deadline - time.monotonic()))
    finally:
        for worker in workers:
            worker.kill()


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")
