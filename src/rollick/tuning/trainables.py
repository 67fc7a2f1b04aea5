"""Runs as trials of Ray Tune."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ray import tune

from rollick.tuning.plan import Scoring
from rollick.tuning.trial import Trial


class RunTrainable(tune.Trainable):
    """Each step trains up to the next check. Tune's checkpoints are copies of the trial's folder."""

    settings: Mapping[str, Any]
    scoring: Scoring
    trust: bool

    def make_trial(self, config: dict[str, Any]) -> Trial:
        return Trial(Path(self.logdir, "runs"), self.settings, config, self.scoring, self.trust)

    def setup(self, config: dict[str, Any]) -> None:
        self._trial: Trial | None = None

    @property
    def trial(self) -> Trial:
        # Made on first use, because an actor that is reused learns of its new trial only after `reset_config`.
        if self._trial is None:
            self._trial = self.make_trial(self.config)
        return self._trial

    def step(self) -> dict[str, Any]:
        return self.trial.advance()

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self.trial.copy_to(Path(checkpoint_dir))

    def load_checkpoint(self, checkpoint: Any) -> None:
        self.trial.replace_with(Path(checkpoint))

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def cleanup(self) -> None:
        trial, self._trial = self._trial, None
        if trial is not None:
            trial.close()
