"""Decides when a run is saved, and writes it to its folder."""

import math
import shlex
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rollick.config.config import Config
from rollick.config.resuming import refuse_changes
from rollick.errors import UsageError
from rollick.loading.run import read_checkpoint
from rollick.runs import Checkpoint, RunFolder, Which
from rollick.training.budget import crossed

_SECONDS_BETWEEN_CHECKPOINTS = 120


class Checkpointer:
    def __init__(self, folder: RunFolder, config: Config) -> None:
        self.folder = folder
        self._settings = config.run
        self._saved_at = time.monotonic()

    def find_start(self, config: Config, which: Which) -> Checkpoint | None:
        """The checkpoint to go on from. A new run has none, nor has one that was killed before its first."""
        if self.folder.created or (which == "latest" and not self.folder.checkpoints.steps()):
            return None
        if str(which).lower().startswith("best"):
            raise UsageError("The best checkpoint holds only the policy. Start a new run from it with init_from.")
        refuse_changes(self.folder.config(), config)
        return read_checkpoint(self.folder, which)

    def is_scored_differently(self) -> bool:
        """Whether the scores so far measured something other than the coming ones will."""
        saved, run = self.folder.config(), self._settings
        if not (saved["eval_every"] and run.eval_every):
            return bool(saved["eval_every"]) != bool(run.eval_every)
        return any(saved[name] != getattr(run, name) for name in ("eval_deterministic", "eval_max_steps"))

    def rewind(self, checkpoint: Checkpoint | None) -> list[str]:
        """Set aside what the folder holds beyond the start. Returns notes about it."""
        aside = None if self.folder.created else self.folder.rewind(-1 if checkpoint is None else checkpoint.step)
        return [f"what came after this point was moved to {shown(aside)}"] if aside else []

    def seconds_until_due(self) -> float:
        if self._settings.checkpoint_every is not None:
            return math.inf
        return self._saved_at + _SECONDS_BETWEEN_CHECKPOINTS - time.monotonic()

    def is_due(self, before: int, steps: int) -> bool:
        by_steps = crossed(self._settings.checkpoint_every, before, steps) or self.is_milestone(before, steps)
        return by_steps or self.seconds_until_due() <= 0

    def is_milestone(self, before: int, steps: int) -> bool:
        return crossed(self._settings.milestone_every, before, steps)

    def write(self, steps: int, parts: Mapping[str, Any], summary: Mapping[str, Any], milestone: bool) -> None:
        self.folder.checkpoints.save(steps, parts, self._settings.keep_checkpoints, milestone)
        self.folder.write_summary(summary)
        self._saved_at = time.monotonic()

    def keep_copy(self, steps: int) -> None:
        """For when other weights are about to replace those that training had reached at this step."""
        if steps and steps in self.folder.checkpoints.steps():
            self.folder.copy_aside(steps)

    def how_to_resume(self) -> str:
        steps = self.folder.checkpoints.steps()
        state = f"The run is saved at step {steps[-1]:,}" if steps else "The run has no checkpoint yet; to start again"
        return f"{state}: rollick resume {shlex.quote(shown(self.folder.path))}"


def shown(path: Path) -> str:
    """A path as short as it can be written from the working directory."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
