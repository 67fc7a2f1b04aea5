"""Chooses where a run's experience comes from."""

import importlib
from collections.abc import Callable

from rollick.training.config import Config
from rollick.training.stages.stage import LocalStage, Stage


def make_stage(config: Config, announce: Callable[[str], None] | None) -> Stage:
    if config.run.collectors:
        # By name, because it builds on this package, and a run without collectors must not import it.
        return importlib.import_module("rollick.cluster.remote_stage").RemoteStage(config, announce)
    if config.offline:
        from rollick.training.stages.offline import DatasetStage

        return DatasetStage(config, announce)
    return LocalStage(config, announce)
