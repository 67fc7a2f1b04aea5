"""Chooses where a run's experience comes from."""

import importlib
from collections.abc import Callable

from rollick.config.config import Config
from rollick.training.stages.stage import EnvStage, Stage


def make_stage(config: Config, announce: Callable[[str], None] | None) -> Stage:
    if config.run.collectors:
        # By name, because it builds on this package, and a run without collectors must not import it.
        return importlib.import_module("rollick.distributed.remote_stage").RemoteStage(config, announce)
    if config.offline:
        from rollick.training.stages.dataset_stage import DatasetStage

        return DatasetStage(config, announce)
    return EnvStage(config, announce)
