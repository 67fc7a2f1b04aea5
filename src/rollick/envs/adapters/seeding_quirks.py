"""What is known about how the environments of other packages take seeds."""

from typing import Any, NamedTuple

from gymnasium.envs.registration import EnvSpec

from rollick.envs.construction.factory import EnvFactory


class SeedingQuirks(NamedTuple):
    #: Episodes go on without a new seed until this many steps have passed, where a seed is dear and may be left out.
    steps_per_seed: int = 0
    #: The environment keeps state through a seeded reset, so a new one is made for each seed.
    remake: bool = False
    #: It may draw from `np.random` or `random`.
    global_random: bool = True


_BY_MODULE = {
    "gymnasium.envs.box2d.bipedal_walker": SeedingQuirks(0, remake=True, global_random=False),
    "gymnasium.envs.box2d.car_racing": SeedingQuirks(0, remake=True, global_random=False),
    "gymnasium.envs.": SeedingQuirks(256, global_random=False),
    "minatar.": SeedingQuirks(4096, remake=True, global_random=False),
}
_RAW_ATARI = SeedingQuirks(10_000)


def seeding_quirks_of(env: Any, factory: EnvFactory) -> SeedingQuirks:
    module = type(getattr(env, "unwrapped", env)).__module__
    quirks = SeedingQuirks()
    if module.startswith("ale_py.") and not factory.atari:
        quirks = _RAW_ATARI
    elif isinstance(factory.target, EnvSpec) and not factory.wrappers:
        quirks = next((known for prefix, known in _BY_MODULE.items() if module.startswith(prefix)), quirks)
    # In evaluation an episode must not depend on how the one before was played.
    return quirks._replace(steps_per_seed=0) if factory.evaluation or factory.settings.cases else quirks
