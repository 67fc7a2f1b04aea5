"""The record of a search, kept by Optuna in SQLite: what to try next, and what came of each trial."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import optuna
from optuna.trial import FrozenTrial, TrialState

from rollick.runs import atomic_write
from rollick.runs.tables import csv_rows
from rollick.seeds import derive
from rollick.settings import dump_yaml
from rollick.tuning.plan import Plan
from rollick.tuning.space import Dimension, Values, as_text, with_values

TABLE, BEST = "trials.csv", "best.yaml"
#: Each rung of successive halving lets one in this many go on.
REDUCTION = 2
_RANDOM_TRIALS = 6
_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "stopped", TrialState.FAIL: "failed"}


@dataclass(frozen=True)
class Outcome:
    """What is known of a trial. Number 0 is the config as it stands, and has no values."""

    number: int
    state: str  # complete, stopped, failed or unfinished
    #: At its latest check.
    score: float | None
    steps: int | None
    values: Values
    error: str | None


class Study:
    """One process uses it at a time. Trials that a killed search left unfinished are handed out first."""

    def __init__(self, plan: Plan, folder: Path, announce: Callable[[str], None]) -> None:
        self.plan, self.folder, self._announce = plan, folder, announce
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._storage = optuna.storages.RDBStorage(f"sqlite:///{quote(str(folder / 'study.db'))}")
        self._study = optuna.create_study(
            storage=self._storage,
            study_name="search",
            direction="maximize",
            load_if_exists=True,
            pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=REDUCTION),
        )
        trials = self._study.get_trials(deepcopy=False)
        self._unfinished = [trial.number for trial in trials if trial.state == TrialState.RUNNING]
        self._count = sum(trial.state != TrialState.WAITING for trial in trials)
        # Seeded anew at each start, or a resumed search would draw its first trials again.
        seed = derive(plan.config.run.seed, "search", self._count) % 2**32
        self._study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS, constant_liar=True)
        if not trials:
            self._study.enqueue_trial(self._standing())
        self._grid = plan.space.grid()
        self._deadline = time.monotonic() + (plan.search.time or float("inf"))
        self._open: dict[int, optuna.Trial] = {}

    def folder_of(self, number: int) -> Path:
        return self.folder / "trials" / str(number)

    def start(self) -> tuple[int, Values] | None:
        """The number and the values of the next trial, unless the budget is spent."""
        if self._unfinished:
            identity = self._storage.get_trial_id_from_study_id_trial_number(
                self._storage.get_study_id_from_name("search"), self._unfinished.pop(0)
            )
            trial = optuna.Trial(self._study, identity)
        elif self._count > self.plan.trials or (self._count and time.monotonic() >= self._deadline):
            return None
        else:
            trial, self._count = self._study.ask(), self._count + 1
        if "values" not in trial.user_attrs:
            trial.set_user_attr("values", self._draw(trial))
        self._open[trial.number] = trial
        return trial.number, trial.user_attrs["values"]

    def report(self, number: int, result: Mapping[str, Any], values: Values | None = None) -> None:
        """Note what `Trial.advance` returned, and the trial's `values` if they may have changed."""
        trial = self._open[number]
        if result["check"] > trial.user_attrs.get("check", 0):
            trial.report(result["score"], result["check"])
        for name in ("score", "check", "steps"):
            trial.set_user_attr(name, result[name])
        if values is not None:
            trial.set_user_attr("values", values)

    def is_hopeless(self, number: int) -> bool:
        """The first trial is what the others are compared with, so it always runs to its end."""
        # Only a trial that is asked about enters its score on the rung, so the first is asked about too.
        return self.plan.search.scheduler == "asha" and self._open[number].should_prune() and number > 0

    def finish(self, number: int, error: str | None = None) -> None:
        trial = self._open.pop(number)
        if error is not None:
            trial.set_user_attr("error", error)
            ended = self._study.tell(trial, state=TrialState.FAIL)
        elif trial.user_attrs.get("check") == self.plan.search.checks:
            ended = self._study.tell(trial, trial.user_attrs["score"])
        else:
            ended = self._study.tell(trial, state=TrialState.PRUNED)
        self.write()
        outcome = _outcome(ended)
        result = error or f"score {outcome.score:.4g} at step {outcome.steps:,}"
        values = " ".join(f"{name}={as_text(value)}" for name, value in outcome.values.items())
        self._announce(f"trial {number} {outcome.state}: {result}  ({values or 'the config as it stands'})")

    def status(self) -> str:
        """What is under way. Another thread may ask."""
        running = [
            f"trial {number} has passed {trial.user_attrs.get('check', 0)} of {self.plan.search.checks} checks"
            for number, trial in self._open.copy().items()
        ]
        return f"Searching: {'; '.join(running) or 'between trials'}"

    def outcomes(self) -> list[Outcome]:
        """The complete trials, best first, and then the others."""
        outcomes = [_outcome(trial) for trial in self._study.get_trials(deepcopy=False)]
        return sorted(outcomes, key=lambda each: (each.state != "complete", each.score is None, -(each.score or 0)))

    def write(self) -> None:
        """Bring the table and the best config up to date."""
        outcomes, names = self.outcomes(), list(self.plan.space)
        with csv_rows(self.folder / TABLE, ["trial", "state", "score", "trained_steps", *names, "error"]) as add:
            for each in outcomes:
                # As text, a negative number would be taken for a formula.
                values = {name: v if type(v) in (int, float) else as_text(v) for name, v in each.values.items()}
                result = {"trial": each.number, "state": each.state, "score": each.score, "trained_steps": each.steps}
                add(values | result | {"error": each.error})
        if outcomes and outcomes[0].state == "complete":
            with atomic_write(self.folder / BEST) as path:
                path.write_text(dump_yaml(with_values(self.plan.settings, outcomes[0].values)), encoding="utf-8")

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()

    def _standing(self) -> Values:
        """The point of the space nearest to the config, so that the sampler can learn from the first trial."""
        config, point = self.plan.config.to_data(), {}
        for name, dimension in self.plan.space.items():
            if dimension.kind != "grid" and (value := dimension.nearest(config.get(name))) is not None:
                point[name] = as_text(value) if dimension.is_list else value
        return point

    def _draw(self, trial: optuna.Trial) -> Values:
        if not trial.number:
            for name in self._standing():
                _suggest(trial, name, self.plan.space[name])
            return {}
        point = self._grid[(trial.number - 1) % len(self._grid)]
        return {
            name: point[name] if name in point else _suggest(trial, name, dimension)
            for name, dimension in self.plan.space.items()
        }


def _suggest(trial: optuna.Trial, name: str, dimension: Dimension) -> Any:
    if dimension.is_list:
        # Optuna stores only plain choices, and ours may be lists or mappings.
        choices = {as_text(value): value for value in dimension.values}
        return choices[trial.suggest_categorical(name, list(choices))]
    if dimension.kind == "integer":
        return trial.suggest_int(name, *dimension.values)
    return dimension.tidy(trial.suggest_float(name, *dimension.values, log=dimension.kind == "log_uniform"))


def _outcome(trial: FrozenTrial) -> Outcome:
    known = trial.user_attrs
    state = _STATES.get(trial.state, "unfinished")
    return Outcome(
        trial.number, state, known.get("score"), known.get("steps"), known.get("values", {}), known.get("error")
    )
