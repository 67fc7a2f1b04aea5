"""A trial: one choice of settings, trained with several seeds and scored at intervals."""

import math
import shutil
import statistics
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rollick.config.config import make_config
from rollick.errors import RollickError, UsageError, unknown
from rollick.runs import atomic_write
from rollick.settings import dump_yaml, read_config
from rollick.training.trainer import Trainer
from rollick.tuning.plan import Scoring
from rollick.tuning.space import Values, with_values

#: A trial's seeds start this far above the config's, so that the small ones stay fresh for checking the winner.
FIRST_SEED = 1000
_PROGRESS = "trial.yaml"


class Trial:
    """It lives in a folder, with a run for each seed, and goes on from whatever is there."""

    def __init__(
        self, folder: Path, settings: Mapping[str, Any], values: Values, scoring: Scoring, trust: bool = False
    ) -> None:
        self.folder, self.values = folder, values
        self._settings = {"keep_checkpoints": 1} | with_values(settings, values)
        self._scoring, self._trust = scoring, trust
        self._trainers: list[Trainer] = []
        self._resources = ExitStack()

    def advance(self) -> dict[str, Any]:
        """Train up to the next check, and evaluate."""
        checks = self._scoring.checks
        check = min(progress_of(self.folder).get("check", 0) + 1, checks)
        if not self._trainers:
            self._note(check - 1)
            self._open()
        scores = []
        for trainer in self._trainers:
            assert trainer.config.run.steps is not None
            trainer.train(math.ceil(trainer.config.run.steps * check / checks))
            scores.append(score_of(trainer, self._scoring.metric))
        self._note(check)
        steps = self._trainers[0].steps
        return {"score": statistics.fmean(scores), "check": check, "steps": steps, "done": check == checks}

    def copy_to(self, folder: Path) -> None:
        """Every check leaves the runs saved, so a copy of the folder is a whole checkpoint."""
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)

    def replace_with(self, folder: Path) -> None:
        """Go on from a copy, which may be another trial's."""
        self.close()
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(folder, self.folder)

    def close(self) -> None:
        self._trainers = []
        self._resources.close()

    def _open(self) -> None:
        config = make_config(self._settings, trust=self._trust)
        budget = {"steps": config.run.steps or config.default_steps}
        for seed in range(config.run.seed + FIRST_SEED, config.run.seed + FIRST_SEED + self._scoring.seeds):
            settings, out = self._settings | budget | {"seed": seed}, self.folder / f"seed-{seed}"
            trainer = Trainer.from_settings(settings, out=out, resume=True, trust=self._trust)
            self._trainers.append(self._resources.enter_context(trainer))

    def _note(self, check: int) -> None:
        with atomic_write(self.folder / _PROGRESS) as path:
            path.write_text(dump_yaml({"check": check, "values": self.values}), encoding="utf-8")


def score_of(trainer: Trainer, metric: str) -> float:
    periodic = trainer.session.evaluation
    evaluation = periodic.run_without_test()
    metrics = evaluation.metrics() | periodic.followed(evaluation).metrics()
    if metric not in metrics:
        raise UsageError(f"search.metric: {unknown('figure', metric, metrics)}")
    return metrics[metric]


def progress_of(folder: Path) -> dict[str, Any]:
    """The `values` of the trial in a folder and the last `check` that it passed, if it has begun."""
    return read_config(folder / _PROGRESS) if (folder / _PROGRESS).exists() else {}


def explain(error: BaseException) -> str:
    """Why a trial failed, on one line."""
    text = str(error) if isinstance(error, RollickError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())
