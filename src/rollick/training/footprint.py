"""Refuses a run that is too large for the machine, and names the settings that make it so.

Every estimate is a lower bound, so that no run is refused that would have fitted.
"""

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.nn.parameter import is_lazy

from rollick.algorithms.on_policy import OnPolicy
from rollick.capacity import TooLargeError, free_memory, require_memory
from rollick.config.config import Config
from rollick.engine import Engine
from rollick.errors import UsageError
from rollick.policies import Policy
from rollick.settings.data import leaves
from rollick.training.roster import Roster
from rollick.training.stages.stage import Stage

# The settings that memory grows with, and the largest size of each that is nothing unusual.
_USUAL_SIZES = {
    "n_envs": 64, "workers": 16, "frame_stack": 8, "resize": 256, "n_steps": 2048, "train_freq": 2048,
    "batch_size": 1024, "buffer_size": 100_000, "sequence_length": 128, "burn_in": 128, "net_arch": 1024,
    "critic_arch": 1024, "memory_size": 512, "n_critics": 10, "n_quantiles": 200, "picture_codes": 32,
    "eval_episodes": 1000, "dataset_megabytes": 256, "at_once": 64, "encoder": 1024, "head": 1024,
    "motivation": 4096, "eval_sets": 100_000, "hierarchy": 1024, "wrappers": 4096, "env_kwargs": 4096,
}  # fmt: skip
_MOST_THREADS = 256  # on a machine with fewer cores
_ALLOCATION_FAILED = re.compile(
    "can't allocate memory|not enough memory|out of memory|Cannot allocate memory|bad_alloc|array is too big|"
    "Maximum allowed (dimension|size) exceeded|size calculation overflowed|Overflow when unpacking"
)
# Bytes
_WORKER, _COPY, _ROW, _EPISODE, _OBSERVED_NUMBER = 50_000_000, 500, 40, 100, 256
# A weight has a gradient and two moments, and recording an update and saving it each copy them.
_COPIES_OF_A_WEIGHT = 8


@contextmanager
def naming_sizes(config: Config) -> Iterator[None]:
    """Inside, a lack of memory is a refusal that names the settings that are unusually large."""
    try:
        yield
    except Exception as error:
        if isinstance(error, TooLargeError):
            problem = str(error)
        elif _is_lack_of_memory(error):
            problem = "The run needs more memory than is free."
        else:
            raise
        suspects = " or ".join(_largest(config)) or "n_envs, batch_size or the size of the observations"
        raise UsageError(f"{problem} Lower {suspects}.") from error


def refuse_by_settings(config: Config) -> None:
    """What can be told before anything is made."""
    run = config.run
    if (run.threads or 1) > max(_MOST_THREADS, cores := os.cpu_count() or 1):
        raise UsageError(f"threads={run.threads} is far more than this machine's {cores} cores. Lower it.")
    episodes = max([run.eval_episodes, *(each.episodes or 0 for each in run.eval_sets.values())])
    require_memory(episodes * _EPISODE, f"The results of {episodes:,} evaluation episodes")
    if config.offline:
        return
    if not run.collectors:
        # All copies are decided for in one batch.
        units = sum(config.algorithm.net_arch or [64, 64]) if run.device == "cpu" else 0
        require_memory(run.n_envs * (_COPY + 8 * units), "Playing all copies of the environment at once")
        workers = min(run.workers or 0, run.n_envs)
        require_memory(workers * _WORKER, f"{workers:,} worker processes")
    numbers = math.prod(run.resize or ()) * (run.frame_stack or 1)
    require_memory(numbers * (_OBSERVED_NUMBER + 2 * run.n_envs), f"Observations of {numbers:,} numbers or more")
    if config.adapts and run.task is None:
        return  # the rollouts are yet to be chosen
    steps = sum(each.algorithm.n_steps for each in config.learners if isinstance(each.algorithm, OnPolicy))
    require_memory(steps * run.n_envs * _ROW, f"Rollouts of {steps * run.n_envs:,} steps")


def make_roster(
    config: Config, stage: Stage, engine: Engine, saved: Mapping[str, Any] | None, policies: Mapping[str, Policy] | None
) -> Roster:
    """The run's players, if their networks and buffers fit together. Weights count before they are initialised."""
    free, weights = free_memory(), 0
    all_learn = all(each.settings.learns and not each.algorithm.freeze_encoder for each in config.every_player)
    copies = _COPIES_OF_A_WEIGHT if all_learn and config.run.device == "cpu" else 1

    def count(module: Any, name: str, parameter: Any) -> None:
        nonlocal weights
        weights += parameter.nbytes if parameter is not None and not is_lazy(parameter) else 0
        require_memory(weights * copies, "The networks", free)

    with register_module_parameter_registration_hook(count):
        roster = Roster(config, stage.seats, stage.count, engine, saved, stage.worlds, policies)
    buffers = [player.learner.lanes for player in roster.learning if player.learner]
    require_memory(sum(each.capacity * each.row_bytes for each in buffers), "The learners' buffers together", free)
    return roster


def _is_lack_of_memory(error: BaseException | None) -> bool:
    if error is None:
        return False
    failed = isinstance(error, MemoryError) or bool(_ALLOCATION_FAILED.search(str(error)))
    return failed or _is_lack_of_memory(error.__cause__)


def _largest(config: Config) -> list[str]:
    """Up to three settings, by how far they are above their usual size. A list counts as its sum."""
    excess: dict[str, float] = {}
    for path, value in leaves(config.to_data()):
        usual = [_USUAL_SIZES[name] for name in path.split(".") if name in _USUAL_SIZES]
        if usual and type(value) is int:
            name = re.sub(r"\.\d+$", "", path)
            excess[name] = excess.get(name, 0) + value / usual[-1]
    least = max(1, max(excess.values(), default=0) / 100)
    return [name for name in sorted(excess, key=lambda name: -excess[name])[:3] if excess[name] > least]
