"""Copies that begin in this process, and of which some move to workers for as long as that pays.

A copy moves as it would be resumed: its episode is replayed, and the result is checked. So no result depends on where
it is played.
"""

import dataclasses
import math
import sys
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from rollick.capacity import free_memory
from rollick.envs.adapters.base import EnvAdapter
from rollick.envs.adapters.local import LocalWorlds
from rollick.envs.adapters.step_loop import StepLoop, step_loop
from rollick.envs.base import Worlds
from rollick.envs.construction.factory import EnvFactory
from rollick.envs.layers import is_as_published
from rollick.errors import EnvError
from rollick.means import RunningMeans
from rollick.settings.data import leaves
from rollick.spaces import Seat

if TYPE_CHECKING:
    from rollick.envs.workers.worlds import WorkerWorlds

# Seconds
_TO_START = 1.0  # of stepping, before workers are started; it is about what that takes
_MOST_TO_START = 16.0
_TO_JUDGE = 0.5  # of stepping with workers
_LEAST_SHARE = 75e-6  # of a tick, for each process; a message there and back takes a third of it

_LEAST_PART = 0.1  # of the run's time that stepping must take
_ROOM_PER_WORKER = 10**9  # free bytes; it takes a fifth of that, and the run may still grow


def may_spread(factory: EnvFactory, env: Any) -> bool:
    """Whether nothing could tell a copy in a worker from one here: none of the user's code or objects is in it."""
    spec = factory.target
    if not isinstance(spec, EnvSpec) or factory.wrappers or factory.evaluation or getattr(env, "render_mode", None):
        return False
    arguments = [value for _, value in leaves(spec.kwargs | factory.arguments)]
    return (
        isinstance(spec.entry_point, str)
        and all(isinstance(value, str | int | float | None) for value in arguments)
        and is_as_published(env)
        # In a frozen program, or one that embeds Python, it would start that program again.
        and Path(sys.executable or "").name.lower().startswith("python")
    )


@dataclasses.dataclass
class _Timing:
    began: float = dataclasses.field(default_factory=time.perf_counter)
    ticks: int = 0
    seconds: float = 0
    #: Those of them in which this process stepped its own copies.
    here: float = 0


class SpreadingWorlds(LocalWorlds):
    """The first `_kept` copies are played here, and the rest by `_away`."""

    def __init__(self, factory: EnvFactory, worlds: list[EnvAdapter], seats: Mapping[str, Seat], seed: int) -> None:
        self._factory, self._seed, self._kept = factory, seed, len(worlds)
        self._away: WorkerWorlds | None = None
        self._starting: Future[WorkerWorlds] | None = None
        self._timing: _Timing | None = None
        self._to_start, self._stays = _TO_START, False
        super().__init__(factory.name, worlds, seats)

    @property
    def worlds(self) -> list[EnvAdapter]:
        """Whoever asks may read or change the environments, so from now on all of them stay here."""
        self._stays = True
        self._gather()
        return self._adapters

    def use_cores(self, count: int) -> None:
        timing = self._timing
        if self._stays:
            return
        if self._starting is not None:
            if self._starting.done() and count > 1:
                self._send_away()
        elif self._away is not None and timing is not None:
            self._away.use_cores(count)
            if timing.seconds >= _TO_JUDGE:
                alone = timing.here * self.count / self._kept
                has_room = self._share_of(count, alone / timing.ticks) <= self._kept // 2
                if (timing.seconds > alone or has_room) and _can_replay(self._away.state_dict()["worlds"]):
                    self._gather()
                else:
                    self._time(True)
        elif count == 1 or timing is None:
            self._time(count > 1)
        elif timing.seconds >= self._to_start:
            if timing.seconds >= _LEAST_PART * (time.perf_counter() - timing.began):
                self._start(self._share_of(count, timing.seconds / timing.ticks))
            self._time(True)

    def _share_of(self, cores: int, tick: float) -> int:
        """The most copies that a process should play, if all of them take this long."""
        parts = min(cores, tick / _LEAST_SHARE, 1 + free_memory() // _ROOM_PER_WORKER)
        return math.ceil(self.count / max(int(parts), 1))

    def _time(self, wanted: bool) -> None:
        if wanted or self._timing is not None:
            self._timing = _Timing() if wanted else None
            self._restart_loop()

    def _start(self, share: int) -> None:
        """Training goes on meanwhile."""
        from rollick.envs.workers.worlds import WorkerWorlds

        if workers := (self.count - 1) // share:
            settings = self._factory.settings.model_copy(update={"workers": workers})
            indices = range(self._adapters[-workers * share].index, self._adapters[-1].index + 1)
            factory = dataclasses.replace(self._factory, settings=settings, notes=set(), traits={})
            starter = ThreadPoolExecutor(1)
            self._starting = starter.submit(WorkerWorlds, factory, indices, self._seed, lambda message: None)
            starter.shutdown(wait=False)

    def _send_away(self) -> None:
        assert self._starting is not None
        if self._starting.exception() is None:
            away = self._starting.result()
            saved = super().state_dict()["worlds"][-away.count :]
            if not _can_replay(saved):
                return
            try:
                arrived = not away.load_state_dict({"worlds": saved})
            except EnvError:
                arrived = False
            if arrived:
                self._starting, self._away, self._kept = None, away, self.count - away.count
                self._time(True)
                return
        self._stays = True  # nobody asked for workers, so the run does without them
        self._gather()

    def _gather(self) -> None:
        """Bring all copies back, and end the workers."""
        starting, self._starting = self._starting, None
        if starting is not None and starting.exception() is None:
            starting.result().close()
        if self._away is not None:
            began, saved = time.perf_counter(), self._away.state_dict()["worlds"]
            arrays = [(array, array.copy()) for array in (*self.commands, *_results(self))]
            pairs = zip(self._adapters[self._kept :], saved, strict=True)
            if not all(world.load_state_dict(state) for world, state in pairs):
                raise EnvError(f"An episode of {self.name} could not be brought back from a worker. Set workers=0.")
            for array, before in arrays:
                array[...] = before
            self._dismiss()
            self._to_start = min(2 * self._to_start, _MOST_TO_START) + 4 * (time.perf_counter() - began)
        self._time(False)

    def _dismiss(self) -> None:
        """End the workers, and with them the episodes that they play."""
        away, self._away, self._kept = self._away, None, self.count
        if away is not None:
            away.close()

    def _new_loop(self) -> StepLoop:
        return super()._new_loop() if self._timing is None else self._timed_loop(self._timing, self._away)

    def _timed_loop(self, timing: _Timing, away: "WorkerWorlds | None") -> StepLoop:
        kept, clock = self._kept, time.perf_counter
        if away:
            sent = [(theirs, ours[kept:]) for theirs, ours in zip(away.commands, self.commands, strict=True)]
            got = [(ours[kept:], theirs) for ours, theirs in zip(_results(self), _results(away), strict=True)]
        with closing(step_loop(self._adapters[:kept], self)) as here:
            while True:
                began = clock()
                if away:
                    for target, source in sent:
                        target[...] = source
                    away.begin_step()
                own = clock()
                next(here)
                timing.here += clock() - own
                if away:
                    away.finish_step()
                    for target, source in got:
                        target[...] = source
                timing.seconds += clock() - began
                timing.ticks += 1
                yield

    def reset(self) -> None:
        self._gather()
        super().reset()

    def reseed(self, seed: int) -> None:
        self._gather()
        super().reseed(seed)

    def state_dict(self) -> dict[str, Any]:
        here = super().state_dict()["worlds"][: self._kept]
        return {"worlds": here + (self._away.state_dict()["worlds"] if self._away else [])}

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        self._dismiss()
        self._gather()
        return super().load_state_dict(state)

    def take_numbers_of_each(self) -> list[RunningMeans]:
        return super().take_numbers_of_each()[: self._kept] + (self._away.take_numbers_of_each() if self._away else [])

    def close(self) -> None:
        self._dismiss()
        self._gather()
        super().close()


def _can_replay(saved: list[dict[str, Any]]) -> bool:
    return all(world["replay"] for world in saved)


def _results(worlds: Worlds) -> list[np.ndarray]:
    """The arrays that a tick writes."""
    columns = [column for seat in (*worlds.observation, *worlds.final_observation) for column in seat.values()]
    return [*columns, worlds.acting, worlds.reward, worlds.ending, worlds.over, worlds.success]
