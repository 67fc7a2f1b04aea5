"""Evaluations that decide when a run with no budget ends, and whether its latest policy is the one to load."""

import math
import warnings
from typing import Any

import numpy as np

from rollick.config.config import Config
from rollick.config.variants import OWN, count_episodes, with_fewer_cases
from rollick.errors import RollickError, UsageError
from rollick.training.callbacks import Callback, TrainerView
from rollick.training.periodic_evaluation import PeriodicEvaluation
from rollick.training.reporting import Reporter

_FIRST_STEP = 2000
_GROWTH = 0.15  # the least gap between evaluations, as a share of the steps so far
_CLEAR = 1.5  # standard errors; a single odd episode makes a difference of exactly one
_WORTHWHILE = 0.005  # of the whole gain so far
_RESET = 10  # steps that take as long as seeding and beginning an episode
_RUN_OFF, _LONGEST_RUN_OFF = 0.1, 0.25  # of `eval_share`, for each of the two policies


def is_clearly_above(returns: np.ndarray, other: np.ndarray, margin: float = 0.0) -> bool:
    """Whether a policy beats another on the same episodes, by more than `margin` and by more than chance."""
    gaps = returns - other
    error = gaps.std(ddof=1) / math.sqrt(len(gaps)) if len(gaps) > 1 else 0.0
    return bool(gaps.mean() > max(_CLEAR * error, margin))


def is_validated(config: Config) -> bool:
    """Whether the run has one score, which means the same throughout and is what it learns for."""
    run = config.run
    moving = run.self_play or run.ladder or run.curriculum or (run.task is not None and run.task.rivals)
    apart = run.env is None or (config.offline and not run.eval_every) or run.collectors
    one_aim = len(config.learners) == 1 and config.learners[0].settings.extrinsic_scale != 0
    validated = bool(run.eval_share and one_aim and not (moving or apart))
    if run.validation_set and not (validated or run.eval_every):
        raise UsageError("This run makes no evaluations by itself, so validation_set needs eval_every. Set that too.")
    return validated


def _stops_itself(trainer: TrainerView) -> bool:
    return trainer.budget is not None and trainer.budget.patience < math.inf


class Validation(Callback):
    """Evaluates at growing intervals, or else takes the evaluations of `eval_every`. Learning is not affected."""

    state_key = "Validation"

    def __init__(self, config: Config, evaluation: PeriodicEvaluation, reporter: Reporter) -> None:
        self._run, self._evaluation, self._reporter = config.run, evaluation, reporter
        self.every = self._run.eval_every or _FIRST_STEP
        followed = self._run.validation_set or OWN
        self._episodes = count_episodes(with_fewer_cases(config, followed), followed, self._run.eval_episodes)
        #: Whether the latest evaluation was clearly below the best.
        self.fell_back = False
        self._works = True
        self.forget_scores()

    @property
    def has_scores(self) -> bool:
        return self._best is not None

    def has_stalled(self, patience: float) -> bool:
        """A run that has gained nothing yet may still be looking for its first reward, so it has not."""
        if self._best is None or self._best.mean() <= self._lowest:
            return False
        return self._step - self._risen_at >= max(patience, self._risen_at)

    def forget_scores(self) -> None:
        """For when they are about to be measured in another way."""
        #: The returns of the best evaluation, and of the last that was a worthwhile rise.
        self._best: np.ndarray | None = None
        self._risen: np.ndarray | None = None
        self._step = self._risen_at = 0
        self._lowest = math.inf

    def on_interval(self, trainer: TrainerView) -> None:
        steps = trainer.steps
        self._lowest = min(self._lowest, self._reporter.lead_stats().metrics().get("mean_return", math.inf))
        if not self._run.eval_every:
            self.every = steps + math.ceil(_GROWTH * steps)
            # The rest of the budget must pay for the closing evaluation too.
            earned = min(steps - self._step, (trainer.budget.steps - self._step) / 2 if trainer.budget else math.inf)
            cost = self._episodes * self._episode_cost(trainer)
            if cost > self._run.eval_share * earned or not (_stops_itself(trainer) or trainer.path):
                return
        if (returns := self._evaluate()) is not None:
            self._note(returns, steps)
            self.fell_back = self._is_behind(returns, trainer)
        elif self._works:  # it breaks a cost limit
            self._step, self.fell_back = steps, self.has_scores

    def conclude(self, trainer: TrainerView) -> None:
        """Compare the policy that training ends with to the best. Nothing else changes, as the run may yet go on."""
        if not trainer.path or self._best is None:
            return
        if trainer.steps > self._step:
            returns = self._evaluate()
            self.fell_back = self._works if returns is None else self._is_behind(returns, trainer)
        self.fell_back = self.fell_back and not self._wins_run_off(trainer)

    def state_dict(self) -> dict[str, Any]:
        return {
            "next": 0 if self._run.eval_every else self.every,
            "fell_back": self.fell_back,
            "returns": [self._best, self._risen],
            "steps": [self._step, self._risen_at],
            "lowest": None if self._lowest == math.inf else self._lowest,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.every, self.fell_back = self._run.eval_every or state["next"] or _FIRST_STEP, state["fell_back"]
        (self._best, self._risen), (self._step, self._risen_at) = state["returns"], state["steps"]
        self._lowest = math.inf if state["lowest"] is None else state["lowest"]

    def _note(self, returns: np.ndarray, steps: int) -> None:
        score, reporter = float(returns.mean()), self._reporter
        if self._best is None or self._risen is None or len(self._best) != len(returns):
            self._best, self._risen, self._risen_at = returns, returns, steps
            if not self._run.eval_every:
                reporter.forget_best()
        if not self._run.eval_every:
            reporter.rank(score, steps)
        if score == reporter.best_score:
            self._best = returns
        self._lowest, self._step = min(self._lowest, score), steps
        if is_clearly_above(returns, self._risen, _WORTHWHILE * (score - self._lowest)):
            self._risen, self._risen_at = returns, steps

    def _is_behind(self, returns: np.ndarray, trainer: TrainerView) -> bool:
        """A budget's last policy has settled, so it has the benefit of the doubt. With no budget it still wanders."""
        if self._best is None or len(self._best) != len(returns):
            return False
        if _stops_itself(trainer):
            return bool(returns.mean() < self._best.mean())
        return is_clearly_above(self._best, returns)

    def _wins_run_off(self, trainer: TrainerView) -> bool:
        """Whether the latest policy beats the best in fresh episodes, if the run has any and can afford them.

        The best of many evaluations is partly the luckiest, and that luck stays with the episodes that it was had in.
        """
        run = self._run
        affordable = run.eval_share * trainer.steps / self._episode_cost(trainer)
        if run.cases or run.validation_set or run.cost_limit or self._episodes > _LONGEST_RUN_OFF * affordable:
            return False
        episodes = min(max(self._episodes, int(_RUN_OFF * affordable)), 10 * self._episodes)
        latest = self._evaluation.returns(self._cap(), episodes)
        with self._reporter.best_in_place():
            best = self._evaluation.returns(self._cap(), episodes)
        return latest is not None and best is not None and bool(latest.mean() > best.mean())

    def _episode_cost(self, trainer: TrainerView) -> float:
        """In steps. Where those are counted, the most: a policy that does not explore may last far longer."""
        task, length = self._run.task, self._reporter.lead_stats().metrics().get("mean_length", math.inf)
        if trainer.budget and trainer.budget.steps < math.inf and task is not None and task.ending == "early":
            length = task.limit or length
        return max(min(length, self._cap()), _RESET)

    def _cap(self) -> int:
        """Without a time limit, a policy that does not explore may never end an episode."""
        run, task = self._run, self._run.task
        if task is None or task.limit or run.eval_every or run.validation_set:
            return run.eval_max_steps
        return run.cap(task.length or 0)

    def _evaluate(self) -> np.ndarray | None:
        try:
            self._works = self._works and bool(self._evaluation.open())
        except RollickError as error:
            self._works = False
            message = f"This run cannot be evaluated as it trains, so nothing guards against a late collapse. {error}"
            warnings.warn(message, stacklevel=1)
        return self._evaluation.returns(self._cap()) if self._works else None
