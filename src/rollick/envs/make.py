"""From settings to worlds."""

import os
from collections.abc import Callable

from rollick.envs.local import LocalWorlds, make_copy, open_worlds
from rollick.envs.recipe import Recipe, kind_of
from rollick.envs.settings import EnvSettings, refuse
from rollick.envs.world import vector_seed
from rollick.envs.worlds import Worlds


def make_worlds(
    settings: EnvSettings,
    seed: int,
    *,
    count: int | None = None,
    evaluation: bool = False,
    render: bool = False,
    first_index: int = 0,
    state: bool = False,
    announce: Callable[[str], None] | None = None,
) -> Worlds:
    """`count` copies of the environment, or `n_envs`. A vector environment of a fixed size keeps its own.

    In `evaluation` a lost life ends nothing, and no episode depends on the one before. `render` prepares for drawing.
    Copies are numbered from `first_index`, for factories and in errors. `state` adds the world's `state()` to what
    seats see. `announce` is told what the user should know, such as a worker's restart.
    """
    recipe = Recipe.of(settings, evaluation=evaluation, render=render, state=state)
    indices = range(first_index, first_index + (settings.n_envs if count is None else count))
    announce = announce or (lambda message: None)
    return _open(recipe, indices, seed, announce)


def _open(recipe: Recipe, indices: range, seed: int, announce: Callable[[str], None]) -> Worlds:
    settings = recipe.settings
    if settings.workers or settings.restarts:
        if os.name != "posix":
            refuse(settings, ("workers", "restarts"), "Windows, except under WSL")
        from rollick.envs.workers.worlds import WorkerWorlds

        return WorkerWorlds(recipe, indices, seed, announce)
    first = make_copy(recipe, indices.start, len(indices), vector_seed(seed, indices.start))
    match kind_of(first.env, recipe.name):
        case "compiled":
            from rollick.envs.compiled import CompiledWorlds

            return CompiledWorlds(first.env, recipe.name, len(indices), seed, recipe.state, settings.max_episode_steps)
        case "vector":
            from rollick.envs.vector import VectorWorlds

            return VectorWorlds(recipe, first, indices, seed, announce)
    return LocalWorlds(recipe.name, *open_worlds(recipe, indices, seed, first))
