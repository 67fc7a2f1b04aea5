"""Chooses where a run's experience comes from."""

from collections.abc import Callable

from rollick.training.config import Config
from rollick.training.stage import LocalStage, Stage


def make_stage(config: Config, announce: Callable[[str], None] | None) -> Stage:
    if config.algorithm.offline or getattr(config.run, "dataset", None):
        from rollick.training.offline import DatasetStage

        return DatasetStage(config, announce)
    return LocalStage(config, announce)
