"""A worker process, as its parent sees it."""

import contextlib
import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from typing import Any

import cloudpickle

from rollick.cores import OWN_PROCESSES
from rollick.envs.workers import system
from rollick.envs.workers.child import TICK, Watch
from rollick.envs.workers.memory import nameless_file
from rollick.errors import EnvError, UsageError
from rollick.processes import start_python

# A new interpreter, and not `multiprocessing`, which would run the user's script again or fork PyTorch's threads.
_LAUNCH = (
    "import json, sys; sys.path[:], sys.argv[:], descriptors = json.loads(sys.argv[1]); "
    "from rollick.envs.workers.child import main; main(*descriptors)"
)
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
        #: Whether it, and whether this process, has a core to itself.
        self.has_core = self.we_have_core = False
        self._connection, theirs = multiprocessing.Pipe()
        self._stack_file = nameless_file()
        numbers, inheriting = system.hand_down(theirs.fileno(), [memory, self._stack_file])
        self.process = start_python(
            ["-c", _LAUNCH, json.dumps([sys.path, sys.argv, numbers], default=str)],
            _ONE_THREAD | dict(os.environ),
            stdin=subprocess.DEVNULL,
            **inheriting,
        )
        theirs.close()
        OWN_PROCESSES.add(self.process.pid)
        self._kill, self._poll = system.guard(self.process), system.poller(self._connection)
        self._watch = Watch(self._poll)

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
        deadline, has_come = time.monotonic() + timeout, self.we_have_core and self._watch.look()
        while not (has_come or self._poll(min(_LOOK_EVERY, 1000 * timeout) if timeout else _LOOK_EVERY)):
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
        self._watch.note_arrival()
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
        deadline, size = time.monotonic(), -1
        if system.SHOW_STACK is not None:
            self.process.send_signal(system.SHOW_STACK)
            deadline += _TIME_TO_SHOW_STACK
        while (size <= 0 or size != os.fstat(self._stack_file).st_size) and time.monotonic() < deadline:
            size = os.fstat(self._stack_file).st_size
            time.sleep(0.02)
        return self._lost(f"gave no answer in {timeout:g} s. If the environment is only slow, raise worker_timeout.")

    def _lost(self, what: str) -> EnvError:
        error = EnvError(f"{self.title} {what}")
        os.lseek(self._stack_file, 0, os.SEEK_SET)
        if stack := os.read(self._stack_file, 2**16).decode(errors="replace"):
            error.__cause__ = WorkerTraceback(f"\n{stack}")
        self.kill()
        return error

    def kill(self) -> None:
        if not self.alive:
            return
        self.alive = False
        OWN_PROCESSES.discard(self.process.pid)
        self._kill()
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
