"""The trainer: it collects, updates, reports and saves, until its budget is spent."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from rollick.config.config import Config, make_config, refuse_options
from rollick.config.resuming import resumed_config
from rollick.engine import Engine, compile_kernels, set_threads
from rollick.errors import EnvError, RollickError, UsageError
from rollick.evaluation.results import Evaluation
from rollick.loading.run import PathLike, open_run, read_checkpoint
from rollick.policies import Policy
from rollick.runs import RunFolder, Which
from rollick.runs.folder import has_checkpoint
from rollick.seeds import derive
from rollick.training.budget import Budget, crossed, next_multiple, plan
from rollick.training.callbacks import Callback, Report, by_key, load_states, make_callback
from rollick.training.checkpointer import Checkpointer
from rollick.training.checks import Checks, is_due
from rollick.training.curriculum import curriculum_callbacks
from rollick.training.footprint import make_roster, naming_sizes, refuse_by_settings
from rollick.training.header import header, summary
from rollick.training.interrupts import Interrupted, Interrupts
from rollick.training.loop import TrainingLoop
from rollick.training.periodic_evaluation import PeriodicEvaluation
from rollick.training.reporting import Reporter
from rollick.training.roster import Roster
from rollick.training.stages.choice import make_stage
from rollick.training.stages.stage import Stage

Announce = Callable[[str], None] | None


class Trainer:
    """One run. `settings` are those of a config file, and override the algorithm object's and the preset's.

    With `out` the run is kept in that folder, or with `out=True` in a new one under runs/. With `resume`, a run that
    is already there goes on, and keeps the settings that are not given. `announce` hears of anything slow at the
    start, such as the one-time compile.
    """

    config: Config
    folder: RunFolder | None
    #: The limits of the latest call of `train` or `iterate`.
    budget: Budget | None
    stage: Stage
    roster: Roster
    learning: TrainingLoop
    _sound: bool
    _saved: tuple[int, int]
    _resources: ExitStack

    def __init__(
        self,
        env: Any = None,
        algo: Any = None,
        *,
        out: PathLike | bool | None = None,
        resume: bool = False,
        trust: bool = False,
        announce: Announce = None,
        **settings: Any,
    ) -> None:
        given = {name: value for name, value in (("env", env), ("algo", algo)) if value is not None} | settings
        if not resume:
            config = make_config(given, trust=trust)
        elif out is None or isinstance(out, bool):
            raise UsageError("To start or continue a run with one command, say where it is kept with --out.")
        elif has_checkpoint(out):
            config = resumed_config(RunFolder.open(out), given, trust)
        else:
            config = make_config(given, trust=trust)
        if config.run.time is not None:
            plan(config)  # which may refuse it, before there is a folder
        folder = None
        if out:
            folder = RunFolder.create(None if out is True else out, config.run.name, resume_ok=resume)
        self._open(config, folder, "latest", announce)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], **options: Any) -> Self:
        """A trainer for settings that were read from a file, where a key such as `trust` must not act as an option."""
        refuse_options(settings)
        return cls(**settings, **options)

    @classmethod
    def resume(
        cls,
        run: PathLike,
        /,
        checkpoint: Which | None = None,
        *,
        trust: bool = False,
        announce: Announce = None,
        **changes: Any,
    ) -> Self:
        """Go on with a run. From an earlier `checkpoint`, the later ones are set aside in the folder, not destroyed.

        `changes` take effect or are refused by name. They also pass again what was a Python object.
        """
        saved = open_run(run, checkpoint)
        config = resumed_config(saved.folder, changes, trust)
        trainer = cls.__new__(cls)
        trainer._open(config, RunFolder.open(saved.folder.path, write=True), saved.which, announce)
        return trainer

    @property
    def steps(self) -> int:
        """The decisions of learning seats in the whole run so far."""
        return self.stage.steps

    @property
    def path(self) -> Path | None:
        """The run folder, if there is one."""
        return None if self.folder is None else self.folder.path

    @property
    def policies(self) -> dict[str, Policy]:
        """The run's policies by name."""
        return self.roster.policies

    @property
    def policy(self) -> Policy:
        """The policy of the first learner."""
        return self.policies[self.reporter.lead]

    def describe(self) -> dict[str, list[str]]:
        """The run's header: lines about its environment, networks and engine, under labels."""
        return header(self)

    def train(
        self,
        steps: float | str | None = None,
        *,
        episodes: int | None = None,
        time: float | str | None = None,
        target_return: float | None = None,
    ) -> Report | None:
        """Train until the first of these totals for the whole run, or else the config's. Returns the last report."""
        for _ in self.iterate(steps, episodes=episodes, time=time, target_return=target_return):
            pass
        return self.latest

    def iterate(
        self,
        steps: float | str | None = None,
        *,
        episodes: int | None = None,
        time: float | str | None = None,
        target_return: float | None = None,
    ) -> Iterator[Report]:
        """Train as `train` does, and yield each report on the way. `budget` is set at once."""
        self._require_sound()
        self.config, self.budget = plan(
            self.config, steps=steps, episodes=episodes, time=time, target_return=target_return
        )
        if self.folder is not None:
            self.folder.write_config(self.config.to_data())
            if self._has_loaded_weights():
                self._checkpoint()
        self.notes += self.learning.fit_schedules(self.budget)
        self._stopping = False
        return self._reports(self.budget)

    def stop(self) -> None:
        """End this call of `train` at the next update."""
        self._stopping = self.learning.pause = True

    def log(self, metrics: Mapping[str, float]) -> None:
        """Add numbers to the next report."""
        self.reporter.logged |= {name: float(value) for name, value in metrics.items()}

    def evaluate(self, episodes: int | None = None) -> Evaluation:
        """Play episodes in an environment of their own. Training is not affected."""
        return self.evaluation.run(self, episodes)

    def save(self, milestone: bool = False) -> None:
        """Write a checkpoint: now, or from a callback as soon as the run is between updates. A milestone is kept."""
        self._require_sound()
        if self.folder is None:
            raise UsageError("This run has no folder to save in. Give the Trainer one with out=...")
        self._requests.append(milestone)
        if self._busy:
            self.learning.pause = True
        else:
            self._settle()
            self._checkpoint()

    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return summary(self)

    def close(self) -> None:
        """Save what is unsaved, and release the environments and the folder."""
        sound, self._sound = self._sound, False
        with self._resources:
            if sound:
                self._settle()
            if sound and (self._saved != (self.steps, self.learning.updates) or self._has_loaded_weights()):
                self._checkpoint()
            elif sound and self.folder is not None and self.steps:
                self.folder.write_summary(self.summary())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self, config: Config, folder: RunFolder | None, which: Which, announce: Announce) -> None:
        self.config, self.folder = config, folder
        self.budget = None
        self.latest: Report | None = None
        self.notes: list[str] = []
        #: Whether every resume so far has brought all environments back to where they were.
        self.exact = True
        self._checkpointer = None if folder is None else Checkpointer(folder, config)
        self._stopping, self._busy, self._sound = False, True, True
        #: For each call of `save` that waits for its checkpoint, whether it wants a milestone.
        self._requests: list[bool] = []
        self._reports_made = 0
        with ExitStack() as resources, config.guard(), naming_sizes(config):
            if folder is not None:
                resources.callback(folder.discard)
            start = None if self._checkpointer is None else self._checkpointer.find_start(config, which)
            self._assembly = resources.enter_context(ExitStack())
            self._assemble(self._assembly, start.parts if start else None, announce)
            if self._checkpointer is not None:
                if start is not None and self._checkpointer.is_scored_differently():
                    self.reporter.forget_scores()
                self.notes += self._checkpointer.rewind(start)
                self._checkpointer.folder.write_config(config.to_data())
                self._checkpointer.folder.keep()
            self._saved, self._busy = (self.steps, self.learning.updates), False
            if self._requests:
                self._checkpoint()
            self._resources = resources.pop_all()

    def _assemble(
        self,
        resources: ExitStack,
        saved: dict[str, Any] | None,
        announce: Announce,
        policies: Mapping[str, Policy] | None = None,
    ) -> None:
        config = self.config
        refuse_by_settings(config)
        self.stage = make_stage(config, announce)
        resources.callback(self.stage.close)
        set_threads(config.run.threads)
        if config.run.engine != "eager":
            compile_kernels(announce)
        self.engine = Engine(config.run.engine)
        self.roster = make_roster(config, self.stage, self.engine, saved, policies)
        inherited = saved is None and any(player.settings.init_from for player in config.every_player)
        #: A checksum of the weights that a resume would start from.
        self._saved_weights = None if inherited or self._checkpointer is None else self.roster.weights_checksum()
        self.reporter = Reporter(self.roster)
        self.evaluation = PeriodicEvaluation(config.run)
        self.callbacks: list[Callback] = [self.evaluation, *self.roster.callbacks, *curriculum_callbacks(config.run)]
        own = [make_callback(part) for part in config.run.callbacks]
        self.callbacks += own
        listening = [each for each in self.callbacks if type(each).on_episodes is not Callback.on_episodes]
        listeners: list[Any] = [self.reporter.hear, *(partial(callback.on_episodes, self) for callback in listening)]
        if any(each in listening for each in own):
            listeners.append(lambda _: self.engine.check())
        self.learning = TrainingLoop(self.stage, self.roster, listeners, derive(config.run.seed, "torch"))
        self._interrupts = Interrupts(self.stage.interrupt)
        self.stage.seat(self.roster, prompt=any(callback.prompt for callback in self.callbacks))
        if saved is not None:
            self._load_state(saved["trainer"])
            self.stage.load_state_dict(saved["stage"])
        self._checks = Checks(self.engine, self.learning)
        for callback in self.callbacks:
            callback.on_start(self)
            resources.callback(callback.on_close, self)
        restarted = self.stage.begin(None if saved is None else saved["stage"])
        if saved is not None:
            flaws = [f"{len(restarted)} of {self.stage.count} environments restarted episodes"] if restarted else []
            flaws += [f"{name} may have lost state" for name in self.roster.lost_state()]
            self.exact &= not flaws
            self.notes.append(f"resumed at step {self.steps:,}: {'; '.join(flaws) or 'exact'}")

    def _reports(self, budget: Budget) -> Iterator[Report]:
        inherited = any(player.settings.init_from for player in self.config.every_player)
        if inherited and self.evaluation.every and self.reporter.best_score is None and not self.steps:
            self.evaluation.on_interval(self)
            yield self._report()
        self._settle(keep=True)
        while not self._is_done(budget):
            self._require_sound()
            with self._interrupts.deferred():
                before = self.learning.steps
                report = self._guarded(partial(self._train_to_next_event, budget))
                self._save_if_due(before, budget)
                self._stop_if_interrupted()
            stands, done = not self._checks.failed, self._is_done(budget)
            if not stands or done or (report is not None and is_due(self._reports_made)):
                stands = self._settle(keep=not done)
            if stands and report is not None:
                yield report
        self._settle()

    def _settle(self, keep: bool = False) -> bool:
        """Check the recordings, and go back if one has proved wrong. Returns whether all updates stand."""
        with self._interrupts.deferred():
            stands = self._checks.verify()
            if stands and keep and self.config.run.engine != "eager":
                self._checks.keep({"parts": self._parts(), "best": self.reporter.unsaved_best})
            self._stop_if_interrupted()
        if not stands:
            self._go_back()
        return stands

    def _go_back(self) -> None:
        """Resume eagerly from the last state that a good check covers, in the policies that callers already hold."""
        covered, reached, saved_weights = self._checks.covered, self.steps, self._saved_weights
        if covered is None:
            assert self.folder is not None
            covered = {"parts": read_checkpoint(self.folder, "latest").parts, "best": None}
        self.config = replace(self.config, run=self.config.run.model_copy(update={"engine": "eager"}))
        sound, self._sound, self._busy, self.latest = self._sound, False, True, None
        self._assembly.close()
        for program in self.engine.programs:
            program.retire()
        with self.config.guard():
            self._assemble(self._assembly, covered["parts"], None, self.policies)
        self.reporter.unsaved_best, self._saved_weights = covered["best"], saved_weights
        if self.folder is not None:
            self.folder.rewind(self.steps)
            self.folder.write_config(self.config.to_data())
        self._sound, self._busy = sound, False
        message = f"A recording had gone stale by step {reached:,}. The run goes on eagerly from step {self.steps:,}."
        warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _is_done(self, budget: Budget) -> bool:
        learning = self.learning
        return self._stopping or budget.is_spent(
            learning.steps, learning.episodes, learning.seconds, self.reporter.score
        )

    def _guarded(self, train: Callable[[], Report | None]) -> Report | None:
        """A failure leaves the run as resumable as it can be, and says how to resume it."""
        self._busy = True
        try:
            return train()
        except BaseException as error:
            self._sound = False
            if self._checkpointer is not None:
                # Only an environment's failure is sure to leave every learner between two updates.
                with suppress(RollickError):
                    if isinstance(error, EnvError):
                        self._checkpoint(failed=True)
                    error.add_note(self._checkpointer.how_to_resume())
            raise
        finally:
            self._busy = False

    def _train_to_next_event(self, budget: Budget) -> Report | None:
        run, before = self.config.run, self.learning.steps
        report_every = run.report_every or max(1000, (budget.horizon or 2_000_000) // 200)
        intervals = [report_every, run.checkpoint_every, run.milestone_every, *(each.every for each in self.callbacks)]
        seconds = math.inf if self._checkpointer is None else self._checkpointer.seconds_until_due()
        self.engine.check()
        arrived = self.learning.run(budget, next_multiple(intervals, before), seconds)
        if not (self._checks.confirm() and arrived):
            return None
        due = [callback for callback in self.callbacks if crossed(callback.every, before, self.steps)]
        for callback in due:
            callback.on_interval(self)
        wanted = crossed(report_every, before, self.steps) or (due and self.reporter.logged) or self._is_done(budget)
        return self._report() if wanted else None

    def _report(self) -> Report:
        more = self.stage.metrics()
        for callback in self.callbacks:
            more |= {name: each if isinstance(each, int) else float(each) for name, each in callback.metrics().items()}
        self.latest = report = self.reporter.report(self.steps, self.stage.episodes, self.learning.seconds, more)
        if not self.evaluation.every:
            self.reporter.rate_training(report, keep=self.folder is not None)
        if self.folder is not None:
            self.folder.metrics.write(report.metrics)
        for callback in self.callbacks:
            callback.on_report(self, report)
        self._reports_made += 1
        return report

    def _save_if_due(self, before: int, budget: Budget) -> None:
        checkpointer, steps = self._checkpointer, self.learning.steps
        if checkpointer is not None and (self._requests or checkpointer.is_due(before, steps) or self._is_done(budget)):
            self._checkpoint(milestone=checkpointer.is_milestone(before, steps))

    def _stop_if_interrupted(self) -> None:
        if (number := self._interrupts.pending) is not None:
            self._checkpoint()
            self._interrupts.pending = None
            self.stage.interrupt(False)
            where = (
                f"Stopped at step {self.steps:,}." if self._checkpointer is None else self._checkpointer.how_to_resume()
            )
            raise Interrupted(where, number)

    def _checkpoint(self, milestone: bool = False, failed: bool = False) -> None:
        if self._checkpointer is None or not self._checks.verify():
            return
        replaced = self._has_loaded_weights()
        # Marked first, so that a save which fails or is broken off is not tried again on closing.
        self._saved, self._saved_weights = (self.steps, self.learning.updates), self.roster.weights_checksum()
        if replaced:
            self._checkpointer.keep_copy(self.steps)
        milestone, self._requests = milestone or any(self._requests), []
        if self.reporter.unsaved_best is not None:
            self._checkpointer.folder.checkpoints.save_best(*self.reporter.unsaved_best)
            self.reporter.unsaved_best = None
        self._checkpointer.write(self.steps, self._parts(failed), self.summary(), milestone)
        self._checks.covered = None

    def _parts(self, failed: bool = False) -> dict[str, Any]:
        return {"trainer": self._state(), "stage": self.stage.state_dict(failed), **self.roster.parts()}

    def _has_loaded_weights(self) -> bool:
        """Whether the run is where it was saved or began, but with other weights."""
        unmoved = self._checkpointer is not None and self._saved == (self.steps, self.learning.updates)
        return unmoved and self._saved_weights != self.roster.weights_checksum()

    def _state(self) -> dict[str, Any]:
        return {
            "exact": self.exact,
            "learning": self.learning.state_dict(),
            "reporter": self.reporter.state_dict(),
            "callbacks": {name: callback.state_dict() for name, callback in by_key(self.callbacks).items()},
        }

    def _load_state(self, state: dict[str, Any]) -> None:
        self.exact = state["exact"]
        self.learning.load_state_dict(state["learning"])
        self.reporter.load_state_dict(state["reporter"])
        load_states(self.callbacks, len(self.callbacks) - len(self.config.run.callbacks), state["callbacks"])

    def _require_sound(self) -> None:
        if not self._sound:
            raise UsageError("This trainer is closed or has failed. Go on with Trainer.resume(folder).")
