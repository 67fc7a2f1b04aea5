"""Decides when a run is saved, and writes it to its folder."""

import math
import time
import zlib
from typing import Any

from rollick.config.config import Config
from rollick.config.resuming import is_scored_differently, refuse_changes
from rollick.errors import UsageError
from rollick.loading.run import read_checkpoint
from rollick.processes import quoted
from rollick.runs import RunFolder, Which
from rollick.text import shown
from rollick.training.budget import crossed
from rollick.training.header import summary
from rollick.training.session import Session

_SECONDS_BETWEEN_CHECKPOINTS = 120


class Checkpointer:
    def __init__(self, folder: RunFolder, config: Config) -> None:
        #: For each call of `Trainer.save` that waits for its checkpoint, whether it wants a milestone.
        self.requests: list[bool] = []
        self._folder, self._config, self._settings = folder, config, config.run
        self._saved_at = time.monotonic()
        self._start_step = -1
        #: Where a resume would start: the steps and updates, and a checksum of the weights.
        self._position = (0, 0)
        self._weights: int | None = None

    def find_start(self, which: Which) -> dict[str, Any] | None:
        """The parts of the checkpoint to go on from. A new run has none, nor one that was killed before its first."""
        if self._folder.created or (which == "latest" and not self._folder.checkpoints.steps()):
            return None
        if str(which).lower().startswith("best"):
            raise UsageError("The best checkpoint holds only the policy. Start a new run from it with init_from.")
        refuse_changes(self._folder.config(), self._config)
        checkpoint = read_checkpoint(self._folder, which)
        self._start_step = checkpoint.step
        return checkpoint.parts

    def latest(self) -> dict[str, Any]:
        return read_checkpoint(self._folder, "latest").parts

    def note_start(self, session: Session, resumed: bool) -> None:
        """Before any callback can load other weights. Those from `init_from` are not in the folder yet."""
        self._position = _position(session)
        if resumed or not self._config.inherits_weights:
            self._weights = _weights_checksum(session)
        if resumed and is_scored_differently(self._folder.config(), self._config):
            session.reporter.forget_scores()
            if session.validation is not None:
                session.validation.forget_scores()

    def take_over(self, session: Session) -> None:
        """Once the run has started, set aside what the folder holds beyond its start."""
        if not self._folder.created and (aside := self._folder.rewind(self._start_step)):
            session.notes.append(f"what came after this point was moved to {shown(aside)}")
        self._folder.write_config(self._config.to_data())
        self._folder.keep()
        if self.requests:
            self.save(session)

    def begin(self, config: Config, session: Session) -> None:
        """Training is about to begin, with the budget in `config`."""
        self._folder.write_config(config.to_data())
        if self._has_loaded_weights(session):
            self.save(session)

    def finish(self, session: Session) -> None:
        if self._position != _position(session) or self._has_loaded_weights(session):
            self.save(session)
        elif session.stage.steps:
            self._folder.write_summary(summary(session))

    def seconds_until_due(self) -> float:
        if self._settings.checkpoint_every is not None:
            return math.inf
        return self._saved_at + _SECONDS_BETWEEN_CHECKPOINTS - time.monotonic()

    def save_if_due(self, session: Session, before: int, done: bool) -> None:
        """After training from step `before`."""
        milestone = crossed(self._settings.milestone_every, before, session.loop.steps)
        regular = crossed(self._settings.checkpoint_every, before, session.loop.steps) or self.seconds_until_due() <= 0
        if milestone or regular or done or self.requests:
            self.save(session, milestone)

    def save(self, session: Session, milestone: bool = False, failed: bool = False) -> None:
        """Nothing is saved that was learned with a wrong recording."""
        if not session.checks.verify():
            return
        steps, checkpoints, replaced = session.stage.steps, self._folder.checkpoints, self._has_loaded_weights(session)
        # Marked first, so that a save which fails or is broken off is not tried again on closing.
        self._position, self._weights = _position(session), _weights_checksum(session)
        milestone, self.requests = milestone or any(self.requests), []
        if replaced and session.validation is not None:
            session.validation.fell_back = False  # which was said of other weights
        if replaced and steps and steps in checkpoints.steps():
            self._folder.copy_aside(steps)
        if session.reporter.unsaved_best is not None:
            checkpoints.save_best(*session.reporter.unsaved_best)
            session.reporter.unsaved_best = None
        checkpoints.save(steps, session.parts(failed), self._settings.keep_checkpoints, milestone)
        self._folder.write_summary(summary(session))
        self._saved_at, session.checks.covered = time.monotonic(), None

    def how_to_resume(self) -> str:
        steps = self._folder.checkpoints.steps()
        state = f"The run is saved at step {steps[-1]:,}" if steps else "The run has no checkpoint yet; to start again"
        return f"{state}: rollick resume {quoted(shown(self._folder.path))}"

    def _has_loaded_weights(self, session: Session) -> bool:
        """Whether the run is where it was saved or began, but with other weights."""
        return self._position == _position(session) and self._weights != _weights_checksum(session)


def _position(session: Session) -> tuple[int, int]:
    return session.stage.steps, session.loop.updates


def _weights_checksum(session: Session) -> int:
    checksum = 0
    for policy in session.roster.policies.values():
        for weights in policy.parameters():
            checksum = zlib.crc32(weights.detach().cpu().numpy().tobytes(), checksum)
    return checksum
