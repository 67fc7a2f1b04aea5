"""Experience that an outside loop hands in."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rollick.config.config import Config
from rollick.envs.outside import OutsideWorlds
from rollick.training.roster import Roster
from rollick.training.stages.stage import EnvStage


class OutsideStage(EnvStage):
    """It plays nothing itself: `collect` only says whether the caller has brought a learner its quota."""

    worlds: OutsideWorlds

    def _open_worlds(self, config: Config, announce: Callable[[str], None] | None) -> OutsideWorlds:
        assert config.run.outside is not None
        return OutsideWorlds(config.run.outside, config.run)

    def seat(self, roster: Roster, prompt: bool) -> None:
        super().seat(roster, prompt=False)
        self._buffers = [player.learner.lanes for player in roster.learning if player.learner]

    def begin(self, state: dict[str, Any] | None) -> list[int]:
        """Episodes that were open are cut off, since the caller's side of them is not saved."""
        was_open = np.flatnonzero(self._buffers[0].length).tolist()
        self.collector.reset()
        return was_open

    def collect(self) -> bool:
        return any(lanes.ready >= lanes.quota for lanes in self._buffers)

    def describe(self) -> list[str]:
        return [f"{self.name}, with up to {self.count:,} episodes open at once"]
