"""From settings to worlds."""

import dataclasses
from collections.abc import Callable
from contextlib import ExitStack, closing

from rollick.envs.adapters.base import vector_seed
from rollick.envs.adapters.local import LocalWorlds, open_adapters
from rollick.envs.adapters.trials import SharedState, disturb_each_other, vet
from rollick.envs.base import Worlds
from rollick.envs.construction.factory import EnvFactory, kind_of
from rollick.envs.construction.traits import checked_symmetries
from rollick.envs.picking import find_picks, may_pick
from rollick.envs.settings import EnvSettings
from rollick.envs.workers.spreading import SpreadingWorlds, may_spread
from rollick.errors import UsageError
from rollick.spaces.names import Names

_MOST_ISOLATED = 64  # processes


def make_worlds(
    settings: EnvSettings,
    seed: int,
    *,
    count: int | None = None,
    evaluation: bool = False,
    render: bool = False,
    first_index: int = 0,
    state: bool = False,
    lends: bool = True,
    announce: Callable[[str], None] | None = None,
) -> Worlds:
    """`count` copies of the environment, or `n_envs`. A vector environment of a fixed size keeps its own.

    In `evaluation` a lost life ends nothing, and no episode depends on the one before. `render` prepares for drawing.
    Copies are numbered from `first_index`, for factories and in errors. `state` adds the world's `state()` to what
    seats see. `announce` is told what the user should know, such as a worker's restart. Unless it `lends`, an
    evaluation leaves an instance that the user made as it is.
    """
    factory = EnvFactory.of(settings, evaluation=evaluation, render=render, state=state, first_index=first_index)
    factory = dataclasses.replace(factory, lends=lends)
    indices = range(first_index, first_index + (settings.n_envs if count is None else count))
    announce = announce or (lambda message: None)
    worlds = _open(factory, indices, seed, announce)
    if settings.picks is None and any(map(may_pick, worlds.seats)):
        with closing(worlds):
            decided = factory.settings.model_copy(update={"picks": find_picks(worlds)})
        worlds = _open(dataclasses.replace(factory, settings=decided), indices, seed, lambda message: None)
    with ExitStack() as on_failure:
        on_failure.callback(worlds.close)
        if settings.picks and not any(seat.picks for seat in worlds.seats):
            raise UsageError(f"picks={settings.picks} names no set of {worlds.name}, or no Discrete action to pick by.")
        worlds.symmetries = checked_symmetries(factory.traits["symmetries"], worlds.seats[0], worlds.name)
        worlds.names = Names.of(settings.observation_names, settings.action_names, worlds.seats)
        on_failure.pop_all()
    declared = settings.perfect_information
    worlds.perfect_information = factory.traits["perfect_information"] if declared is None else declared
    for note in sorted(factory.notes):
        announce(note)
    return worlds


def _open(factory: EnvFactory, indices: range, seed: int, announce: Callable[[str], None]) -> Worlds:
    try:
        if factory.settings.workers or factory.settings.restarts:
            return _open_in_workers(factory, indices, seed, announce)
        return _open_here(factory, indices, seed, announce)
    except SharedState as shared:
        if len(indices) > _MOST_ISOLATED:
            advice = f"Keep all state in the instance, or set n_envs to at most {_MOST_ISOLATED}."
            raise UsageError(f"{shared} {advice}") from None
        announce(f"{shared} They get {len(indices)} workers.")
    factory = dataclasses.replace(factory, settings=factory.settings.model_copy(update={"workers": len(indices)}))

    def open_copy(number: int) -> Worlds:
        return _open_in_workers(factory, indices[number : number + 1], number, announce)

    if disturb_each_other(open_copy):
        raise UsageError(
            f"Copies of {factory.name} share state outside their processes, such as a file or a server. "
            "Give it a parameter env_index by which each copy chooses its own, or set n_envs=1."
        )
    return _open_in_workers(factory, indices, seed, announce)


def _open_in_workers(factory: EnvFactory, indices: range, seed: int, announce: Callable[[str], None]) -> Worlds:
    from rollick.envs.workers.worlds import WorkerWorlds

    return WorkerWorlds(factory, indices, seed, announce)


def _open_here(factory: EnvFactory, indices: range, seed: int, announce: Callable[[str], None]) -> Worlds:
    first = factory.make(indices.start, len(indices), vector_seed(seed, factory.seed_number(indices.start)))
    match kind_of(first.env, factory.name):
        case "compiled":
            from rollick.envs.compiled import CompiledWorlds

            limit = factory.settings.max_episode_steps
            return CompiledWorlds(first.env, factory.name, len(indices), seed, factory.state, limit)
        case "vector":
            from rollick.envs.adapters.vector import VectorWorlds

            return VectorWorlds(factory, first, indices, seed, announce)
    unused, rivals = vet(factory, indices, first)
    worlds, seats = open_adapters(factory, indices, seed, unused)
    if factory.settings.workers is None and len(worlds) > 1 and may_spread(factory, worlds[0].env):
        return SpreadingWorlds(factory, worlds, seats, seed)
    return LocalWorlds(factory.name, worlds, seats, rivals)
