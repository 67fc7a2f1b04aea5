"""What is known about how the environments of other packages take seeds."""

from typing import Any, NamedTuple

from gymnasium.envs.registration import EnvSpec

from rollick.envs.recipe import Recipe


class Habits(NamedTuple):
    #: Episodes go on without a new seed until this many steps have passed, where a seed is dear and may be left out.
    steps_per_seed: int = 0
    #: The environment keeps state through a seeded reset, so a new one is made for each seed.
    remake: bool = False
    #: It may draw from `np.random` or `random`.
    global_random: bool = True


_BY_MODULE = {
    "gymnasium.envs.box2d.bipedal_walker": Habits(0, remake=True, global_random=False),
    "gymnasium.envs.box2d.car_racing": Habits(0, remake=True, global_random=False),
    "gymnasium.envs.": Habits(256, global_random=False),
    "minatar.": Habits(4096, remake=True, global_random=False),
}
_RAW_ATARI = Habits(10_000)


def habits_of(env: Any, recipe: Recipe) -> Habits:
    module = type(getattr(env, "unwrapped", env)).__module__
    habits = Habits()
    if module.startswith("ale_py.") and not recipe.atari:
        habits = _RAW_ATARI
    elif isinstance(recipe.target, EnvSpec) and not recipe.wrappers:
        habits = next((known for prefix, known in _BY_MODULE.items() if module.startswith(prefix)), habits)
    # In evaluation an episode must not depend on how the one before was played.
    return habits._replace(steps_per_seed=0) if recipe.evaluation else habits
