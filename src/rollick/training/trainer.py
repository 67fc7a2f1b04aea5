"""The trainer: the public face of a run, and the outer loop that reports, saves and stops."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from rollick.config.config import Config, make_config, refuse_options, with_task
from rollick.config.resuming import resumed_config
from rollick.diagnosis.verdict import Verdict
from rollick.engine import Engine
from rollick.errors import EnvError, RollickError, UsageError
from rollick.evaluation.results import Evaluation
from rollick.loading.run import PathLike, open_run
from rollick.policies import Policy
from rollick.runs import RunFolder, Which
from rollick.runs.folder import has_checkpoint
from rollick.training.budget import Budget, crossed, next_multiple, plan
from rollick.training.callbacks import Report, can_start_again
from rollick.training.checkpointer import Checkpointer
from rollick.training.conclusion import conclude
from rollick.training.footprint import naming_sizes, refuse_by_settings
from rollick.training.header import header, summary
from rollick.training.interrupts import Interrupted, Interrupts
from rollick.training.roster import Roster
from rollick.training.session import Announce, Session
from rollick.training.stages.stage import Stage


class Trainer:
    """One run. `settings` are those of a config file, and override the algorithm object's and the preset's.

    With `out` the run is kept in that folder, or with `out=True` in a new one under runs/. With `resume`, a run that
    is already there goes on, and keeps the settings that are not given. `announce` hears of anything slow at the
    start, such as the one-time compile.
    """

    #: The settings to choose from again under a first budget. None once a caller may hold a part of this run.
    _given: dict[str, Any] | None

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
        place = None if isinstance(out, bool) else out
        self._announce = announce
        if resume and place is not None and has_checkpoint(place):
            config = resumed_config(RunFolder.open(place), given, trust)
        else:
            with naming_sizes(unprobed := make_config(given, trust=trust)):
                refuse_by_settings(unprobed)
                config = make_config(given := with_task(given, trust=trust, announce=announce), trust=trust)
        if config.run.time is not None:
            plan(config)  # which may refuse it, before there is a folder
        folder = RunFolder.create(place, config.run.name, resume_ok=resume) if out or resume else None
        self._open(config, folder, "latest", announce)
        self._given = given if config.refit and all(map(can_start_again, config.run.callbacks)) else None

    def _open(self, config: Config, folder: RunFolder | None, which: Which, announce: Announce) -> None:
        """The constructor proper, which `resume` shares."""
        self.config, self.folder = config, folder
        #: The limits of the latest call of `train` or `iterate`.
        self.budget: Budget | None = None
        self._given = None
        self._checkpointer = checkpointer = None if folder is None else Checkpointer(folder, config)
        self._interrupts = Interrupts(lambda: self.stage.interrupt())
        self._stopping, self._busy, self._sound = False, True, True
        with ExitStack() as resources, config.guard(), naming_sizes(config):
            if folder is not None:
                resources.callback(folder.discard)
            saved = None if checkpointer is None else checkpointer.find_start(which)
            self.session = Session(self, folder, saved, announce)
            resources.callback(lambda: self.session.close())  # which `_go_back` may have replaced by then
            if checkpointer is not None:
                checkpointer.note_start(self.session, resumed=saved is not None)
            self.session.start(saved)
            if checkpointer is not None:
                checkpointer.take_over(self.session)
            self._resources, self._busy = resources.pop_all(), False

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
        return self.session.stage.steps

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
        return self.policies[self.session.reporter.lead]

    @property
    def stage(self) -> Stage:
        """Where the experience comes from: environments or a data set."""
        self._given = None
        return self.session.stage

    @property
    def roster(self) -> Roster:
        """The players, with their seats and learners."""
        self._given = None
        return self.session.roster

    @property
    def engine(self) -> Engine:
        """What records and replays the run's functions."""
        return self.session.engine

    def describe(self) -> dict[str, list[str]]:
        """The run's header: lines about its environment, networks and engine, under labels."""
        return header(self.session, self.path, self.budget)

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
        return self.session.latest

    def iterate(
        self,
        steps: float | str | None = None,
        *,
        episodes: int | None = None,
        time: float | str | None = None,
        target_return: float | None = None,
    ) -> Iterator[Report]:
        """Train as `train` does, and yield each report on the way. `budget` is set at once."""
        if self.config.run.outside is not None:
            raise UsageError("This run learns in a loop of your own. Make or resume a rollick.Agent, and ask and tell.")
        self._choose_again(steps)
        self.budget = self._plan(steps=steps, episodes=episodes, time=time, target_return=target_return)
        return self._reports(self.budget)

    def stop(self) -> None:
        """End this call of `train` at the next update."""
        self._stopping = self.session.loop.pause = True

    def log(self, metrics: Mapping[str, float]) -> None:
        """Add numbers to the next report."""
        self.session.reporter.logged |= {name: float(value) for name, value in metrics.items()}

    def evaluate(self, episodes: int | None = None) -> Evaluation:
        """Play episodes in an environment of their own. Training is not affected."""
        return self.session.evaluation.run(episodes)

    def verdict(self) -> Verdict:
        """Play the agent beside random play and any `baseline`, and say how good it is and what held it back."""
        self._require_sound()
        return conclude(self.session, self.folder)

    def save(self, milestone: bool = False) -> None:
        """Write a checkpoint: now, or from a callback as soon as the run is between updates. A milestone is kept."""
        self._require_sound()
        if self._checkpointer is None:
            raise UsageError("This run has no folder to save in. Give the Trainer one with out=...")
        self._checkpointer.requests.append(milestone)
        self._given = None
        if self._busy:
            self.session.loop.pause = True
        else:
            self._settle()
            self._checkpointer.save(self.session)

    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return summary(self.session)

    def close(self) -> None:
        """Save what is unsaved, and release the environments and the folder."""
        sound, self._sound = self._sound, False
        with self._resources:
            if sound:
                self._settle()
                if self._checkpointer is not None:
                    self._checkpointer.finish(self.session)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _choose_again(self, steps: float | str | None) -> None:
        """Set the run up anew if its first budget calls for another algorithm than was chosen without one."""
        self._require_sound()
        if self._given is None or steps is None:
            return
        config = make_config(self._given | {"steps": steps}, trust=self.config.trust)
        if type(config.algorithm) is not type(self.config.algorithm):
            self._sound = False
            self._resources.close()
            folder = None if self.path is None else RunFolder.open(self.path, write=True)
            self._open(config, folder, "latest", self._announce)

    def _plan(self, **limits: Any) -> Budget:
        self._require_sound()
        self.config, budget = plan(self.config, **limits)
        if self.config.refit is not None and budget.steps < math.inf and not self.steps:
            self.config = self.config.fitted_to(int(self.config.run.steps or budget.steps))
            for player in self.roster.learning:
                assert player.learner is not None
                player.learner.settings = self.config.players.get(player.name, self.config).algorithm
        if self._checkpointer is not None:
            self._checkpointer.begin(self.config, self.session)
        self.session.notes += self.session.loop.fit_schedules(budget)
        self._stopping, self._given = False, None
        return budget

    def _reports(self, budget: Budget) -> Iterator[Report]:
        evaluation, is_rated = self.session.evaluation, self.session.reporter.best_score is not None
        if self.config.inherits_weights and evaluation.every and not (is_rated or self.steps):
            evaluation.on_interval(self)
            yield self.session.report()
        self._settle(keep=True)
        while not self._is_done(budget):
            if (report := self._round(budget)) is not None:
                yield report
        self._settle()

    def _round(self, budget: Budget) -> Report | None:
        """Train to the next event, and save and check as is due. Returns a report if one was made, and stands."""
        self._require_sound()
        with self._between_interrupts():
            before = self.session.loop.steps
            with self._resumable():
                report = self._train_to_next_event(budget)
            if self._checkpointer is not None:
                self._checkpointer.save_if_due(self.session, before, self._is_done(budget))
        checks, done = self.session.checks, self._is_done(budget)
        due = report is not None and checks.count_report()
        stands = self._settle(keep=not done) if checks.failed or done or due else True
        return report if stands else None

    def _report_every(self, budget: Budget) -> int:
        return self.config.run.report_every or max(1000, (budget.horizon or 2_000_000) // 200)

    def _next_event(self, budget: Budget) -> int:
        """The step at which a report, a checkpoint or a callback next falls due."""
        intervals = [self._report_every(budget), self.config.run.checkpoint_every, self.config.run.milestone_every]
        return next_multiple(intervals + [each.every for each in self.session.callbacks], self.session.loop.steps)

    def _train_to_next_event(self, budget: Budget) -> Report | None:
        session, before, report_every = self.session, self.session.loop.steps, self._report_every(budget)
        seconds = math.inf if self._checkpointer is None else self._checkpointer.seconds_until_due()
        session.engine.check()
        arrived = session.loop.run(budget, self._next_event(budget), seconds)
        if not (session.checks.confirm() and arrived):
            return None
        due = [callback for callback in session.callbacks if crossed(callback.every, before, self.steps)]
        for callback in due:
            callback.on_interval(self)
        wanted = crossed(report_every, before, self.steps) or (due and session.reporter.logged) or self._is_done(budget)
        report = session.report() if wanted else None
        if session.validation is not None and self._is_done(budget):
            session.validation.conclude(self)
        return report

    def _is_done(self, budget: Budget) -> bool:
        loop, validation = self.session.loop, self.session.validation
        if validation is not None and validation.has_stalled(budget.patience):
            return True
        return self._stopping or budget.is_spent(loop.steps, loop.episodes, loop.seconds, self.session.reporter.score)

    @contextmanager
    def _resumable(self) -> Iterator[None]:
        """A failure inside leaves the run as resumable as it can be, and says how to resume it."""
        self._busy = True
        try:
            yield
        except BaseException as error:
            self._sound = False
            if self._checkpointer is not None:
                # Only an environment's failure is sure to leave every learner between two updates.
                with suppress(RollickError):
                    if isinstance(error, EnvError):
                        self._checkpointer.save(self.session, failed=True)
                    error.add_note(self._checkpointer.how_to_resume())
            raise
        finally:
            self._busy = False

    @contextmanager
    def _between_interrupts(self) -> Iterator[None]:
        """A signal that arrives inside saves the run and stops it afterwards."""
        with self._interrupts.deferred():
            yield
            if (number := self._interrupts.pending) is not None:
                where = f"Stopped at step {self.steps:,}."
                if self._checkpointer is not None:
                    self._checkpointer.save(self.session)
                    where = self._checkpointer.how_to_resume()
                self._interrupts.pending = None
                self.stage.interrupt(False)
                raise Interrupted(where, number)

    def _settle(self, keep: bool = False) -> bool:
        """Check the recordings, and go back if one has proved wrong. Returns whether all updates stand."""
        session = self.session
        with self._between_interrupts():
            stands = session.checks.verify()
            if stands and keep and self.config.run.engine != "eager":
                session.checks.keep({"parts": session.parts(), "best": session.reporter.unsaved_best})
        if not stands:
            self._go_back()
        return stands

    def _go_back(self) -> None:
        """Resume eagerly from the last state that a good check covers, in the policies that callers already hold."""
        stale, reached, covered = self.session, self.steps, self.session.checks.covered
        if covered is None:
            assert self._checkpointer is not None
            covered = {"parts": self._checkpointer.latest(), "best": None}
        self.config = replace(self.config, run=self.config.run.model_copy(update={"engine": "eager"}))
        sound, self._sound, self._busy = self._sound, False, True
        stale.close()
        for program in stale.engine.programs:
            program.retire()
        with self.config.guard():
            self.session = Session(self, self.folder, covered["parts"], policies=stale.roster.policies)
            self.session.start(covered["parts"])
        self.session.reporter.unsaved_best = covered["best"]
        if self.folder is not None:
            self.folder.rewind(self.steps)
            self.folder.write_config(self.config.to_data())
        self._sound, self._busy = sound, False
        message = f"A recording had gone stale by step {reached:,}. The run goes on eagerly from step {self.steps:,}."
        warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _require_sound(self) -> None:
        if not self._sound:
            raise UsageError("This trainer is closed or has failed. Go on with Trainer.resume(folder).")
