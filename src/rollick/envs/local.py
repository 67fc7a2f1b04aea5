"""Copies of a Python environment, played one after another in this process."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np

from rollick.envs.games import ParallelGame, TurnBasedGame
from rollick.envs.global_random import GlobalRandom
from rollick.envs.layers import check_control
from rollick.envs.recipe import Copy, Recipe, kind_of
from rollick.envs.rendering import draw, tick_rate
from rollick.envs.solo import SoloWorld
from rollick.envs.stretch import stretch
from rollick.envs.values import Numbers, merge_numbers
from rollick.envs.world import World
from rollick.envs.worlds import Worlds
from rollick.errors import StorageError, UsageError
from rollick.spaces import Seat

Result = TypeVar("Result")

_WORLDS: dict[str, type[SoloWorld | TurnBasedGame | ParallelGame]] = {
    "gymnasium": SoloWorld,
    "aec": TurnBasedGame,
    "parallel": ParallelGame,
}


def make_copy(recipe: Recipe, index: int, count: int = 1, seed: int = 0) -> Copy:
    """A copy whose constructor finds the global generators the same in every process and every run."""
    streams = GlobalRandom()

    def make() -> Copy:
        streams.seed(index)
        return recipe.make(index, count, seed)

    return streams.call(make)


def open_worlds(
    recipe: Recipe, indices: range, seed: int, first: Copy | None = None
) -> tuple[list[World], dict[str, Seat]]:
    """A world for each index, and their seats. `first` is the first copy, if it is made already."""
    with ExitStack() as on_failure:
        worlds: list[World] = []
        for index in indices:
            made = first if first and not worlds else make_copy(recipe, index)
            on_failure.callback(made.close)
            kind = kind_of(made.env, recipe.name)
            if kind not in _WORLDS:
                raise UsageError(
                    f"workers and restarts do not combine with {recipe.name}: "
                    f"a {kind} environment plays all its copies itself. Leave them out."
                )
            worlds.append(_WORLDS[kind](recipe, made, index, seed))
        seats = [_naming_failure(world, world.describe) for world in worlds]
        check_alike(recipe.name, zip(indices, seats, strict=True))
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
    def __init__(self, name: str, worlds: list[World], seats: Mapping[str, Seat]) -> None:
        super().__init__(name, seats, len(worlds))
        self.worlds, self.pays_late = worlds, len(seats) > 1
        self.tick_rate = tick_rate(worlds[0].env, worlds[0].recipe.settings.frame_skip)
        self._stretch = stretch(worlds, self)
        for row, world in enumerate(worlds):
            world.bind(self, row)

    def reset(self) -> None:
        self._end_stretch()
        for world in self.worlds:
            _naming_failure(world, world.reset)

    def reseed(self, seed: int) -> None:
        self._end_stretch()
        for world in self.worlds:
            world.reseed(seed)

    def step(self) -> None:
        try:
            next(self._stretch)
        except BaseException:
            self._end_stretch()
            # Some worlds have played this tick and some have not, so none is at a point to come back to.
            for world in self.worlds:
                world.forget()
            raise

    def _end_stretch(self) -> None:
        self._stretch.close()
        self._stretch = stretch(self.worlds, self)

    def state_dict(self) -> dict[str, Any]:
        self._end_stretch()
        return {"worlds": [world.state_dict() for world in self.worlds]}

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        self._end_stretch()
        pairs = enumerate(zip(self.worlds, check_saved(self.name, state, self.count), strict=True))
        return [row for row, (world, saved) in pairs if not _naming_failure(world, world.load_state_dict, saved)]

    def control(self, name: str, value: Any, worlds: Sequence[int] | None = None) -> None:
        check_control(self.worlds[0].env, self.name, name)
        for row in range(self.count) if worlds is None else worlds:
            self.worlds[row].pending[name] = value

    def take_numbers(self) -> Numbers:
        return merge_numbers(self.take_numbers_of_each())

    def take_numbers_of_each(self) -> list[Numbers]:
        taken = [world.numbers for world in self.worlds]
        for world in self.worlds:
            world.numbers = {}
        return taken

    def render(self, world: int = 0) -> np.ndarray | str:
        return _naming_failure(self.worlds[world], draw, self.worlds[world].env, self.name)

    def render_ending(self, world: int = 0) -> np.ndarray | str | None:
        return self.worlds[world].last_frame

    def close(self) -> None:
        self._end_stretch()
        with ExitStack() as stack:
            for world in self.worlds:
                stack.callback(world.close)


def _shapes(seat: Seat) -> list[tuple[str, tuple[int, ...]]]:
    """In order, since the copies share arrays, and spaces are equal whatever the order of their keys."""
    shapes = [(key, column.shape) for key, column in seat.columns(0).items()]
    return shapes + [(leaf.key, leaf.shape) for leaf in seat.action.commands.leaves]


def _naming_failure(world: World, function: Callable[..., Result], *arguments: Any) -> Result:
    try:
        return function(*arguments)
    except UsageError:
        raise
    except Exception as error:
        raise world.failure(error) from error
