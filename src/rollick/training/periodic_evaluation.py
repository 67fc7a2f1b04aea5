"""Evaluation as part of a run."""

from typing import TYPE_CHECKING, Any

from rollick.config.evaluation import EvaluationSettings
from rollick.engine import Engine
from rollick.evaluation.evaluator import EvaluationSuite
from rollick.evaluation.play import USUAL_SEED
from rollick.evaluation.results import Evaluation
from rollick.training.callbacks import Callback

if TYPE_CHECKING:
    from rollick.training.trainer import Trainer


class PeriodicEvaluation(Callback):
    """Evaluates at intervals, on the same episodes in every run, so that scores differ only because policies do."""

    state_key = "PeriodicEvaluation"

    def __init__(self, settings: EvaluationSettings) -> None:
        self.settings = settings
        self.every = settings.eval_every
        self._latest: dict[str, Any] | None = None
        self._suite: EvaluationSuite | None = None

    def on_start(self, trainer: "Trainer") -> None:
        if self.every or self.settings.eval_sets:
            self._open(trainer)

    def on_interval(self, trainer: "Trainer") -> None:
        evaluation = self.run(trainer)
        trainer.log({f"eval/{name}": value for name, value in evaluation.metrics().items()})
        score = float(evaluation.results[trainer.reporter.lead]["return"].mean())
        trainer.reporter.rate(score, trainer.steps, keep=trainer.path is not None)

    def run(self, trainer: "Trainer", episodes: int | None = None) -> Evaluation:
        evaluation = self._open(trainer).run(USUAL_SEED, episodes)
        self._latest = {"steps": trainer.steps, **evaluation.to_data()}
        return evaluation

    def describe(self) -> list[str]:
        when = f"every {self.every:,} steps" if self.every else "only at the end, as eval_every is 0"
        return (
            [f"the sets {', '.join(self.settings.eval_sets)} are evaluated {when}"] if self.settings.eval_sets else []
        )

    def summary(self) -> dict[str, Any]:
        return {} if self._latest is None else {"evaluation": self._latest}

    def on_close(self, trainer: "Trainer") -> None:
        if self._suite is not None:
            self._suite.close()
            self._suite = None

    def state_dict(self) -> dict[str, Any]:
        return {"latest": self._latest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._latest = state["latest"]

    def _open(self, trainer: "Trainer") -> EvaluationSuite:
        if self._suite is None:
            config, deterministic = trainer.config, self.settings.eval_deterministic
            self._suite = trainer.stage.evaluation_suite() or EvaluationSuite(
                config, trainer.policies, deterministic, Engine(config.run.engine), in_training=True
            )
        return self._suite
