"""A run folder that is open for reading at one of its checkpoints."""

import os
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rollick.errors import UsageError, unknown
from rollick.runs import Checkpoint, RunFolder, Which, locate

#: What comes before a player's name in the names of its parts of a checkpoint.
POLICY, LEARNER, REWARDER, SCRIPTED = "policy.", "learner.", "rewarder.", "scripted."
#: An empty part, in a checkpoint whose policy was evaluated as clearly worse than the best.
FELL_BACK = "fell_back"

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class SavedRun:
    folder: RunFolder
    which: Which

    @cached_property
    def part_names(self) -> list[str]:
        return list(self.folder.checkpoints.load(self.which, []).names)

    @property
    def policy_names(self) -> list[str]:
        return [name.removeprefix(POLICY) for name in self.part_names if name.startswith(POLICY)]

    def choose_policy(self, wanted: str | None) -> str:
        """The name that was asked for, or else the only one."""
        names = self.policy_names
        if wanted is None and len(names) != 1:
            raise UsageError(f"{self.folder.path} has the policies {', '.join(names)}. Say which one.")
        if wanted is not None and wanted not in names:
            raise UsageError(f"{self.folder.path}: {unknown('policy', wanted, names)}")
        return names[0] if wanted is None else wanted

    def policy_state(self, name: str) -> Any:
        return self.folder.checkpoints.load(self.which, [POLICY + name]).parts[POLICY + name]


def open_run(path: PathLike, checkpoint: Which | None = None) -> SavedRun:
    """A run at `checkpoint`, or else at the one that `path` names, which for the run's own folder is the latest."""
    folder, named = locate(path)
    return SavedRun(folder, named if checkpoint is None else checkpoint)


def open_policies(path: PathLike, checkpoint: Which | None = None) -> SavedRun:
    """As `open_run`, but a run's own folder stands for its best policies if the latest have fallen behind them."""
    run = open_run(path, checkpoint)
    if checkpoint is None and run.which == "latest" and FELL_BACK in run.part_names:
        return SavedRun(run.folder, "best")
    return run


def read_checkpoint(run: RunFolder, which: Which, parts: list[str] | None = None) -> Checkpoint:
    """The named parts, or all, with a warning for each damaged checkpoint that was passed over."""
    checkpoint = run.checkpoints.load(which, parts)
    for problem in checkpoint.skipped:
        warnings.warn(f"{problem} Using the checkpoint at step {checkpoint.step:,} instead.", stacklevel=3)
    return checkpoint


def is_run(value: Any) -> bool:
    """Whether this is the path of a run or of one of its checkpoints, as opposed to an environment or a player."""
    if not (value and isinstance(value, str | os.PathLike)):
        return False
    try:
        locate(value)
    except UsageError:
        return False
    return True
