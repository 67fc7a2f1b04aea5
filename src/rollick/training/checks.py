"""Holds a run's recordings to the code that they stand for, and keeps the last state that a good check covers."""

import copy
from collections.abc import Mapping
from typing import Any

from rollick.engine import Engine
from rollick.runs import Segments
from rollick.training.loop import TrainingLoop


class Checks:
    def __init__(self, engine: Engine, loop: TrainingLoop) -> None:
        #: Whether a recording has proved wrong, so that nothing since the last good check may stand.
        self.failed = False
        #: The state to go back to, if it is newer than the latest checkpoint.
        self.covered: dict[str, Any] | None = None
        self._engine, self._loop = engine, loop
        self._verified_at, self._reports = loop.updates, 0

    def confirm(self) -> bool:
        """Whether the Python state that the recordings read has stayed as it was while they ran."""
        if not self.failed:
            self.failed = True  # as it must remain if the engine raises
            self.failed = not self._engine.confirm()
        return not self.failed

    def verify(self) -> bool:
        """Whether the recordings behind all updates so far still do what their functions do."""
        if not self.failed and self._verified_at != self._loop.updates:
            self.failed, self._verified_at = True, self._loop.updates
            self.failed = not self._engine.verify()
        return not self.failed

    def count_report(self) -> bool:
        """Returns whether to verify now. Most recordings that go stale do so early, so the checks thin out."""
        self._reports += 1
        return self._reports in (2, 8, 32) or self._reports % 128 == 0

    def keep(self, state: dict[str, Any]) -> None:
        """A large replay buffer is too dear to copy, so with one the older state stays."""
        if not _has_segments(state):
            self.covered = copy.deepcopy(state)


def _has_segments(state: Any) -> bool:
    return any(map(_has_segments, state.values())) if isinstance(state, Mapping) else isinstance(state, Segments)
