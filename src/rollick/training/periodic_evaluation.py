"""Evaluation as part of a run."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from rollick.config.config import Config
from rollick.config.variants import OWN
from rollick.engine import Engine
from rollick.evaluation.evaluator import EvaluationSuite
from rollick.evaluation.play import USUAL_SEED
from rollick.evaluation.results import Evaluation
from rollick.policies import Policy
from rollick.seeds import derive
from rollick.training.callbacks import Callback, TrainerView
from rollick.training.reporting import Reporter
from rollick.training.stages.stage import Stage


class PeriodicEvaluation(Callback):
    """Evaluates at intervals, on the same episodes in every run, so that scores differ only because policies do."""

    state_key = "PeriodicEvaluation"

    def __init__(self, config: Config, stage: Stage, policies: Mapping[str, Policy], reporter: Reporter) -> None:
        self.settings, self.every = config.run, config.run.eval_every
        self._config, self._stage, self._policies, self._reporter = config, stage, policies, reporter
        self._latest: dict[str, Any] | None = None
        self._periodic: tuple[int, Evaluation | None] = (0, None)
        self._suite: EvaluationSuite | None = None

    def on_start(self, trainer: TrainerView) -> None:
        if self.every or self.settings.eval_sets:
            self.open()

    def on_interval(self, trainer: TrainerView) -> None:
        evaluation = self.run_without_test()
        self._periodic = (trainer.steps, evaluation)
        trainer.log({f"eval/{name}": value for name, value in evaluation.metrics().items()})
        followed = self.followed(evaluation)
        score = float(followed.results[self._reporter.lead]["return"].mean())
        self._reporter.rate(score, trainer.steps, followed.safely_within_limits)

    def run(self, episodes: int | None = None, **options: Any) -> Evaluation:
        evaluation = self.open().run(USUAL_SEED, episodes, **options)
        self._latest = {"steps": self._stage.steps, **evaluation.to_data()}
        return evaluation

    def run_without_test(self) -> Evaluation:
        """For whatever may choose by the result, which must not see the test set."""
        run = self.settings
        return self.run(
            only=[name for name in [OWN] * (run.env is not None) + [*run.eval_sets] if name != run.test_set]
        )

    def followed(self, evaluation: Evaluation) -> Evaluation:
        """The part that is the run's score: the validation set's, or else that of the run's own environment."""
        return evaluation.sets.get(self.settings.validation_set or OWN, evaluation)

    def returns(self, max_steps: int, fresh: int | None = None) -> np.ndarray | None:
        """The first learner's in what is `followed`, unless it breaks a cost limit. One just due is not repeated.

        `fresh` is a number of other episodes to play than the usual ones.
        """
        steps, evaluation = self._periodic
        if evaluation is None or steps != self._stage.steps or fresh:
            seed, only = derive(USUAL_SEED, "fresh") if fresh else USUAL_SEED, [self.settings.validation_set or OWN]
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* were cut off")  # nobody reads these returns as a result
                evaluation = self.open().run(seed, fresh, max_steps, only=only)
        followed = self.followed(evaluation)
        return followed.results[self._reporter.lead]["return"] if followed.safely_within_limits else None

    def describe(self) -> list[str]:
        run = self.settings
        when = f"every {self.every:,} steps" if self.every else "only at the end, as eval_every is 0"
        roles = {run.validation_set: "chooses the best policy", run.test_set: "is not played until the end"}
        others = [name for name in run.eval_sets if name not in roles]
        lines = [f"the sets {', '.join(others)} are evaluated {when}"] if others else []
        return lines + [f"the set {name} {role}" for name, role in roles.items() if name is not None]

    def summary(self) -> dict[str, Any]:
        return {} if self._latest is None else {"evaluation": self._latest}

    def on_close(self, trainer: TrainerView) -> None:
        self.close()

    def close(self) -> None:
        if self._suite is not None:
            self._suite.close()
            self._suite = None

    def state_dict(self) -> dict[str, Any]:
        return {"latest": self._latest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._latest = state["latest"]

    def open(self) -> EvaluationSuite:
        if self._suite is None:
            config, deterministic = self._config, self.settings.eval_deterministic
            self._suite = self._stage.evaluation_suite() or EvaluationSuite(
                config, self._policies, deterministic, Engine(config.run.engine), in_training=True
            )
        return self._suite
