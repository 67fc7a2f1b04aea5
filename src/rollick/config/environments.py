"""The environments of a run."""

from typing import Any

from rollick.config.config import Config
from rollick.envs import make_worlds
from rollick.envs.base import Worlds
from rollick.envs.hierarchy import Hierarchy


def open_worlds(config: Config, seed: int, **options: Any) -> Worlds:
    """The run's environments. The options are those of `make_worlds`."""
    central = any(player.algorithm.central_critic for player in config.learners)
    with config.guard():
        worlds = make_worlds(config.run, seed, state=central and not options.get("evaluation"), **options)
        try:
            return worlds if config.run.hierarchy is None else Hierarchy(worlds, config.run.hierarchy)
        except BaseException:
            worlds.close()
            raise
