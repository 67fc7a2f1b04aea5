"""Copies of a Python environment, played one after another in this process."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np

from rollick.capacity import affordable
from rollick.envs.adapters.base import EnvAdapter
from rollick.envs.adapters.gymnasium import GymnasiumAdapter
from rollick.envs.adapters.openspiel import SpielAdapter, is_bare_spiel_game
from rollick.envs.adapters.pettingzoo import AECAdapter, ParallelAdapter
from rollick.envs.adapters.simulators import simulator_for
from rollick.envs.adapters.step_loop import StepLoop, step_loop
from rollick.envs.base import Worlds
from rollick.envs.construction.copies import Copy
from rollick.envs.construction.factory import EnvFactory, kind_of
from rollick.envs.goals import GoalJudge, has_goals
from rollick.envs.layers import check_control
from rollick.envs.rendering import draw, tick_rate
from rollick.envs.simulator import Simulator
from rollick.envs.values import flat_info
from rollick.errors import EnvError, StorageError, UsageError
from rollick.means import RunningMeans
from rollick.spaces import Seat
from rollick.spaces.goals import Judgement

Result = TypeVar("Result")

_BYTES_OF_A_COPY = 10_000  # at the least, most of it the states of generators
ADAPTERS: dict[str, type[GymnasiumAdapter | AECAdapter | ParallelAdapter]] = {
    "gymnasium": GymnasiumAdapter,
    "aec": AECAdapter,
    "parallel": ParallelAdapter,
}

#: Those of this process that are not closed.
OPEN_WORLDS: "weakref.WeakSet[LocalWorlds]" = weakref.WeakSet()


def open_adapters(
    factory: EnvFactory, indices: range, seed: int, first: Copy | None = None
) -> tuple[list[EnvAdapter], dict[str, Seat]]:
    """A world for each index, and their seats. `first` is the first copy, if it is made already."""
    with ExitStack() as on_failure:
        worlds: list[EnvAdapter] = []
        for index in affordable(indices, _BYTES_OF_A_COPY, f"{len(indices):,} copies of {factory.name}"):
            made = first if first and not worlds else factory.make(index)
            on_failure.callback(made.close)
            kind = kind_of(made.env, factory.name)
            if kind not in ADAPTERS:
                raise UsageError(
                    f"workers and restarts do not combine with {factory.name}: "
                    f"a {kind} environment plays all its copies itself. Leave them out."
                )
            adapter = SpielAdapter if is_bare_spiel_game(made.env) else ADAPTERS[kind]
            worlds.append(adapter(factory, made, index, seed))
        seats = [_naming_failure(world, world.describe) for world in worlds]
        check_alike(factory.name, zip(indices, seats, strict=True))
        on_failure.pop_all()
    return worlds, seats[0]


def check_alike(name: str, seats_by_copy: Iterable[tuple[int, Mapping[str, Seat]]]) -> None:
    first = None
    for index, seats in seats_by_copy:
        shapes = {key: (seat.masked, seat.action.space, _shapes(seat)) for key, seat in seats.items()}
        first = first or shapes
        if list(shapes.items()) != list(first.items()):
            raise UsageError(
                f"Copy {index} of {name} differs from the first in its agents, spaces or masks, or in their order."
            )


def check_saved(name: str, state: dict[str, Any], count: int) -> list[dict[str, Any]]:
    saved = state.get("worlds", ())
    if len(saved) != count:
        raise StorageError(f"The saved state is not that of {count} copies of {name}. Resume with the same n_envs.")
    return saved


class LocalWorlds(Worlds):
    """`rivals` are worlds that share state with these. They replay their episodes when it is their turn again."""

    def __init__(
        self, name: str, worlds: list[EnvAdapter], seats: Mapping[str, Seat], rivals: Sequence["LocalWorlds"] = ()
    ) -> None:
        super().__init__(name, seats, len(worlds))
        self._adapters, self.pays_late = worlds, len(seats) > 1
        self.tick_rate = tick_rate(worlds[0].env, worlds[0].factory.settings.frame_skip)
        self.time_limit = worlds[0].time_limit
        self._loop, self._judge = self._new_loop(), GoalJudge(name)
        for row, world in enumerate(worlds):
            world.bind(self, row)
        self._rivals, self._disturbed = rivals, False
        for each in (self, *rivals) if rivals else ():
            each.disturb()
        OPEN_WORLDS.add(self)

    @property
    def worlds(self) -> list[EnvAdapter]:
        return self._adapters

    def disturb(self) -> None:
        """Take note that another copy has changed what these share with it."""
        self._disturbed = True
        self._restart_loop()
        for world in self._adapters:
            world.discard_first()

    def _take_turn(self) -> None:
        self._disturbed = False
        self._restart_loop()
        for rival in self._rivals:
            rival.disturb()

    def _after_replay(self) -> StepLoop:
        self._disturbed, commands = False, [each.copy() for each in self.commands]
        if not all(world.load_state_dict(world.state_dict()) for world in self._adapters):
            raise EnvError(
                f"Copies of {self.name} share state, and an evaluation has spoilt an episode. Set workers=1."
            )
        for now, before in zip(self.commands, commands, strict=True):
            now[...] = before
        yield from self._new_loop()

    def reset(self) -> None:
        self._take_turn()
        for world in self._adapters:
            _naming_failure(world, world.reset)

    def reseed(self, seed: int) -> None:
        self._restart_loop()
        for world in self._adapters:
            world.reseed(seed)

    def step(self) -> None:
        try:
            next(self._loop)
        except BaseException:
            self._restart_loop()
            # Some worlds have played this tick and some have not, so none is at a point to come back to.
            for world in self._adapters:
                world.forget()
            raise

    def _restart_loop(self) -> None:
        self._loop.close()
        self._loop = self._after_replay() if self._disturbed else self._new_loop()

    def _new_loop(self) -> StepLoop:
        return step_loop(self._adapters, self)

    def state_dict(self) -> dict[str, Any]:
        self._restart_loop()
        return {"worlds": [world.state_dict() for world in self._adapters]}

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        self._take_turn()
        pairs = enumerate(zip(self._adapters, check_saved(self.name, state, self.count), strict=True))
        return [row for row, (world, saved) in pairs if not _naming_failure(world, world.load_state_dict, saved)]

    def control(self, name: str, value: Any, worlds: Sequence[int] | None = None) -> None:
        check_control(self.worlds[0].env, self.name, name)
        for row in range(self.count) if worlds is None else worlds:
            self.worlds[row].pending[name] = value

    def _simulator(self, n_rows: int, n_slots: int) -> Simulator:
        if any(
            seat.action.space != self.seats[0].action.space or _shapes(seat) != _shapes(self.seats[0])
            for seat in self.seats
        ):
            raise UsageError(f"Search needs the same spaces for all players of {self.name}. Play without search.")
        return simulator_for(self.name, lambda world: self.worlds[world].env, self.seats[0], n_rows, n_slots)

    def latest_infos(self) -> dict[int, dict[str, Any]]:
        world = self._adapters[0]  # to which the step loop leaves an `info` as it came
        return {seat: flat_info(info or {}) for seat, info in world.infos.items()} if world.factory.evaluation else {}

    def take_numbers(self) -> RunningMeans:
        return RunningMeans().merge(self.take_numbers_of_each())

    def take_numbers_of_each(self) -> list[RunningMeans]:
        return [world.numbers.take() for world in self._adapters]

    def has_goals(self) -> bool:
        return has_goals(self._adapters[0].env)

    def judge_goals(self, achieved: np.ndarray, desired: np.ndarray) -> Judgement:
        return self._judge(self._adapters[0].env, achieved, desired)

    def render(self, world: int = 0) -> np.ndarray | str:
        return _naming_failure(self.worlds[world], draw, self.worlds[world].env, self.name)

    def render_ending(self, world: int = 0) -> np.ndarray | str | None:
        return self._adapters[world].last_frame

    def close(self) -> None:
        OPEN_WORLDS.discard(self)
        self._take_turn()
        with ExitStack() as stack:
            for world in self._adapters:
                stack.callback(world.close)


def _shapes(seat: Seat) -> list[tuple[str, tuple[int, ...]]]:
    """In order, since the copies share arrays, and spaces are equal whatever the order of their keys."""
    shapes = [(key, column.shape) for key, column in seat.columns(0).items()]
    return shapes + [(leaf.key, leaf.shape) for leaf in seat.action.commands.leaves]


def _naming_failure(world: EnvAdapter, function: Callable[..., Result], *arguments: Any) -> Result:
    try:
        return function(*arguments)
    except UsageError:
        raise
    except Exception as error:
        raise world.failure(error) from error
