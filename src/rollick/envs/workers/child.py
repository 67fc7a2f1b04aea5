"""The life of a worker process: it plays some of the worlds, in shared memory, whenever it is asked."""

import contextlib
import faulthandler
import pickle
import signal
import time
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any

import gymnasium
import numpy as np

from rollick.envs.adapters.base import EnvAdapter
from rollick.envs.adapters.local import LocalWorlds, open_adapters
from rollick.envs.adapters.trials import vet
from rollick.envs.construction.chance import load
from rollick.envs.workers import system
from rollick.envs.workers.memory import SharedMemory
from rollick.errors import EnvError, RollickError
from rollick.spaces import Seat

# The request for a step, and the reply to one that went well. A pipe on Windows can miss an empty message.
TICK = b"."
# For a worker that has a core to itself, and so may watch for the next request before it goes to sleep.
TICK_AND_WATCH = b"!"
_WATCH = 500e-6  # seconds


class Watch:
    """Looks out for a message without giving up the core, as waking can take 100 µs. Long waits are slept through."""

    def __init__(self, poll: Callable[[float], object]) -> None:
        self._poll, self._deadline, self._was_in_time = poll, 0.0, True

    def look(self) -> bool:
        """Returns whether it has come. Call `note_arrival` once it has been read."""
        self._deadline = time.perf_counter() + _WATCH
        while self._was_in_time and time.perf_counter() < self._deadline:
            if self._poll(0):
                return True
        return False

    def note_arrival(self) -> None:
        self._was_in_time = time.perf_counter() < self._deadline


class SharedWorlds(LocalWorlds):
    """Worlds whose arrays are some rows of the parent's."""

    def __init__(
        self, name: str, worlds: list[EnvAdapter], seats: Mapping[str, Seat], shared: SharedMemory, first_row: int
    ) -> None:
        self._shared, self._first_row = shared, first_row
        super().__init__(name, worlds, seats)

    def _share(self, array: np.ndarray) -> np.ndarray:
        return self._shared.like(array)[self._first_row : self._first_row + len(array)]


def main(*inherited: int) -> None:
    # The parent decides what an interrupt means, and may want a checkpoint first.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection, (memory, stack_file) = system.take_over(*inherited)
    faulthandler.enable(stack_file, all_threads=False)
    if system.SHOW_STACK is not None:
        faulthandler.register(system.SHOW_STACK, stack_file, all_threads=False)
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(connection, memory)


def _serve(connection: Connection, memory: int) -> None:
    order = connection.recv_bytes()
    try:
        factory, indices, seed, specs, vetted = load(pickle.loads, order)
        gymnasium.registry.update(specs)
        first = None
        if vetted:
            made = factory.make(indices.start)
            connection.send(("done", None))
            first, _ = vet(factory, range(indices.start, indices.start + vetted), made)
            connection.send(("done", None))
        opened, seats = open_adapters(factory, indices, seed, first)
    except Exception as error:
        connection.send(_failure(error))
        return
    try:
        connection.send(("done", (seats, factory.notes, factory.traits, opened[0].time_limit)))
        request, arguments = connection.recv()
        if request != "close":
            count, first_row = arguments
            worlds = SharedWorlds(factory.name, opened, seats, SharedMemory(memory, count), first_row)
            connection.send(("done", None))
            watch = Watch(system.poller(connection))
            while _answer(connection, worlds, watch):
                pass
    finally:
        for world in opened:
            world.close()


def _answer(connection: Connection, worlds: SharedWorlds, watch: Watch) -> bool:
    message = connection.recv_bytes()
    watch.note_arrival()
    try:
        if message in (TICK, TICK_AND_WATCH):
            worlds.step()
            reply = TICK
        else:
            request, arguments = pickle.loads(message)
            if request == "close":
                return False
            reply = pickle.dumps(("done", getattr(worlds, request)(*arguments)))
    except Exception as error:
        reply = pickle.dumps(_failure(error))
    connection.send_bytes(reply)
    if message == TICK_AND_WATCH:
        watch.look()
    return True


def _failure(error: Exception) -> tuple[str, Any]:
    """An error in a form that can always be sent; an environment's own exceptions often cannot."""
    ours = isinstance(error, RollickError)
    kind, message = (type(error), str(error)) if ours else (EnvError, f"{type(error).__name__}: {error}")
    return "failed", (kind, message, "".join(traceback.format_exception(error.__cause__ or error)))
