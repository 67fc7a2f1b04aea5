"""Copies of a Python environment, shared among worker processes."""

import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np

from rollick import seeds
from rollick.envs.adapters.base import blank_state
from rollick.envs.adapters.local import check_alike, check_saved
from rollick.envs.base import Worlds
from rollick.envs.construction.catalog import portable
from rollick.envs.construction.factory import EnvFactory
from rollick.envs.construction.snapshot import to_bytes
from rollick.envs.workers.child import TICK, TICK_AND_WATCH
from rollick.envs.workers.memory import SharedMemory, nameless_file, room_for
from rollick.envs.workers.process import Worker, close_all
from rollick.errors import EnvError, UsageError
from rollick.means import RunningMeans
from rollick.spaces import TRUNCATED
from rollick.spaces.goals import Judgement

_TIME_TO_START = 120.0  # seconds; a step's timeout may be far too short for imports
_TIME_PER_REPLAYED_NUMBER = 0.1


class WorkerWorlds(Worlds):
    """Each worker plays a run of neighbouring worlds. Worlds are seeded one by one, so the split changes nothing."""

    isolated = True

    def __init__(self, factory: EnvFactory, indices: range, seed: int, announce: Callable[[str], None]) -> None:
        self._factory, self._indices, self._seed, self._announce = factory, indices, seed, announce
        self._timeout = factory.settings.worker_timeout
        self._patience = self._timeout and max(self._timeout, _TIME_TO_START)
        self._restarts = 0
        self._controls: list[dict[str, Any]] = [{} for _ in indices]
        self._torn = False  # a tick was begun and not finished
        count, parts = len(indices), min(factory.settings.workers or 1, len(indices))
        self._rows = [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
        self._memory = nameless_file()
        self.workers: list[Worker] = []
        self._release = weakref.finalize(self, _release, self.workers, self._memory, os.getpid())
        try:
            self.workers.extend(self._launch(number) for number in range(parts))
            self._order_all()
            replies = [worker.receive(self._patience) for worker in self.workers]
            seats, notes, traits, limits = zip(*replies, strict=True)
            factory.notes.update(*notes)
            factory.traits.update(traits[0])
            check_alike(factory.name, zip((indices[rows.start] for rows in self._rows), seats, strict=True))
            os.ftruncate(self._memory, room_for(seats[0].values(), count))
            self._shared = SharedMemory(self._memory, count)
            super().__init__(factory.name, seats[0], count)
            self.pays_late, self.time_limit = len(self.seats) > 1, limits[0]
            self._ask_each("attach", [(count, rows.start) for rows in self._rows])
        except BaseException:
            self.close()
            raise
        self._playing = np.zeros(self.acting.shape, bool)

    def _share(self, array: np.ndarray) -> np.ndarray:
        shared = self._shared.like(array)
        shared[...] = array
        return shared

    def _launch(self, number: int) -> Worker:
        indices = self._indices[self._rows[number]]
        copies = f"copy {indices[0]}" if len(indices) == 1 else f"copies {indices[0]}-{indices[-1]}"
        return Worker(f"Worker {number} ({self._factory.name}, {copies})", self._memory)

    def _order(self, number: int, vetted: int = 0) -> None:
        """Have a worker make its worlds, after a trial of `vetted` copies in one process."""
        try:
            order = to_bytes((self._factory, self._indices[self._rows[number]], self._seed, _own_specs(), vetted))
        except Exception as error:
            raise UsageError(
                f"{self._factory.name} cannot be sent to a worker process ({error}). Pass a class or a factory that "
                "opens its own resources, or set workers=0, with n_envs=1 if its copies share state."
            ) from error
        self.workers[number].send_bytes(order)

    def _order_all(self) -> None:
        self._order(0, vetted=max(rows.stop - rows.start for rows in self._rows))
        self.workers[0].receive(self._patience)
        try:
            self.workers[0].receive(self._timeout)
        except EnvError:
            # A crash or a hang in a trial proves nothing, and the run has its own rules for those.
            self.workers[0].kill()
            self.workers[0] = self._launch(0)
            self._order(0)
        for number in range(1, len(self.workers)):
            self._order(number)

    def _ask_each(self, request: str, arguments: Sequence[tuple[Any, ...]], timeout: float | None = None) -> list[Any]:
        self._settle()
        for worker, own in zip(self.workers, arguments, strict=True):
            worker.send(request, *own)
        return [worker.receive(self._patience if timeout is None else timeout) for worker in self.workers]

    def _ask_all(self, request: str, *arguments: Any) -> list[Any]:
        return self._ask_each(request, [arguments] * len(self.workers))

    def _ask(self, worker: Worker, request: str, *arguments: Any) -> Any:
        self._settle()
        worker.send(request, *arguments)
        return worker.receive(self._patience)

    def _settle(self) -> None:
        """Drop the replies that an error or an interrupt left unread."""
        for worker in self.workers:
            if worker.busy and worker.alive:
                try:
                    worker.receive(self._timeout)
                except (EnvError, UsageError):
                    continue

    def reset(self) -> None:
        self._ask_all("reset")
        self._playing[...] = self._torn = False

    def reseed(self, seed: int) -> None:
        self._seed = seed
        self._ask_all("reseed", seed)

    def use_cores(self, count: int) -> None:
        for number, worker in enumerate(self.workers):
            worker.has_core, worker.we_have_core = number + 1 < count, len(self.workers) < count

    def step(self) -> None:
        self.begin_step()
        self.finish_step()

    def begin_step(self) -> None:
        if self._torn:
            self._settle()
        may_restart = self._restarts < self._factory.settings.restarts
        if may_restart:
            self._playing = (self._playing & (self.ending == 0)) | (self.acting != 0)
            self._clear()
        self._torn = True
        for worker in self.workers:
            worker.send_bytes(TICK_AND_WATCH if worker.has_core else TICK)

    def finish_step(self) -> None:
        for number, worker in enumerate(self.workers):
            try:
                worker.receive(self._timeout)
            except EnvError as error:
                if self._restarts >= self._factory.settings.restarts:
                    raise
                self._restart(number, error)
        self._torn = False

    def _restart(self, number: int, error: EnvError) -> None:
        """Replace a worker. The episodes of its worlds are cut off at the last thing that their seats saw."""
        self._restarts += 1
        self._announce(f"{error} (restart {self._restarts} of {self._factory.settings.restarts})")
        close_all([self.workers[number]])
        rows = self._rows[number]
        reward, ending, finished = self.reward[rows].copy(), self.ending[rows].copy(), self.over[rows] != 0
        cut_off = self._playing[rows] & (ending == 0)
        for seat, final in enumerate(self.final_observation):
            for key, column in self.observation[seat].items():
                final[key][rows][cut_off[:, seat]] = column[rows][cut_off[:, seat]]
        worker = self.workers[number] = self._launch(number)
        self._order(number)
        worker.receive(self._patience)
        for request in (("attach", self.count, rows.start), ("load_state_dict", {"worlds": self._blanks(rows)})):
            worker.send(*request)
            worker.receive(self._patience)
        self.reward[rows], self.ending[rows], self.over[rows] = reward, np.where(cut_off, TRUNCATED, ending), 1
        self.success[rows][~finished] = np.nan

    def _blanks(self, rows: slice) -> list[dict[str, Any]]:
        seed = seeds.derive(self._seed, "restart", self._restarts)
        return [blank_state(seed, controls) for controls in self._controls[rows]]

    def state_dict(self) -> dict[str, Any]:
        self._settle()
        saved: list[dict[str, Any]] = []
        for worker, rows in zip(self.workers, self._rows, strict=True):
            saved += self._ask(worker, "state_dict")["worlds"] if worker.alive else self._blanks(rows)
        if self._torn:
            saved = [world | {"replay": None} for world in saved]
        return {"worlds": saved, "restarts": self._restarts}

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        saved = check_saved(self.name, state, self.count)
        self._restarts = state.get("restarts", 0)
        self._controls = [world["controls"] | world["pending"] for world in saved]
        numbers = sum(len(world["replay"]["commands"]) for world in saved if world["replay"])
        timeout = self._patience and self._patience + numbers * _TIME_PER_REPLAYED_NUMBER
        replies = self._ask_each("load_state_dict", [({"worlds": saved[rows]},) for rows in self._rows], timeout)
        self._playing[...] = self._torn = False
        return [rows.start + row for rows, restarted in zip(self._rows, replies, strict=True) for row in restarted]

    def control(self, name: str, value: Any, worlds: Sequence[int] | None = None) -> None:
        chosen = range(self.count) if worlds is None else [range(self.count)[world] for world in worlds]
        own = [[world - rows.start for world in chosen if rows.start <= world < rows.stop] for rows in self._rows]
        self._ask_each("control", [(name, value, rows) for rows in own])
        for world in chosen:
            self._controls[world][name] = value

    def latest_infos(self) -> dict[int, dict[str, Any]]:
        return self._ask(self.workers[0], "latest_infos")

    def take_numbers(self) -> RunningMeans:
        return RunningMeans().merge(self.take_numbers_of_each())

    def take_numbers_of_each(self) -> list[RunningMeans]:
        return [each for worker in self.workers if worker.alive for each in self._ask(worker, "take_numbers_of_each")]

    def has_goals(self) -> bool:
        return self._ask(self.workers[0], "has_goals")

    def judge_goals(self, achieved: np.ndarray, desired: np.ndarray) -> Judgement:
        return self._ask(self.workers[0], "judge_goals", achieved, desired)

    def render(self, world: int = 0) -> np.ndarray | str:
        number = next(number for number, rows in enumerate(self._rows) if world < rows.stop)
        return self._ask(self.workers[number], "render", world - self._rows[number].start)

    def close(self) -> None:
        self._release()


def _release(workers: list[Worker], memory: int, parent: int) -> None:
    # A forked child of the user's inherits this finaliser, but not the workers.
    if os.getpid() == parent:
        close_all(workers)
        os.close(memory)


def _own_specs() -> dict[str, Any]:
    """The ids that the user's script registered, which a factory may want to make in a worker."""
    return {
        id: portable(spec)
        for id, spec in gymnasium.registry.items()
        if getattr(spec.entry_point, "__module__", None) == "__main__" or str(spec.entry_point).startswith("__main__:")
    }
