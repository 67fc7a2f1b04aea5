"""The trainer: it collects, updates, reports and saves, until its budget is spent."""

import math
import shlex
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import torch

from rollick.engine import Engine, NotFinite, compile_kernels, set_threads
from rollick.envs import env_name
from rollick.errors import EnvError, RollickError, UsageError
from rollick.policies import Policy
from rollick.runs import Checkpoint, RunFolder, Which, locate
from rollick.seeds import derive
from rollick.settings import untrusted
from rollick.training.budget import Budget, plan
from rollick.training.callbacks import Callback, Report, make_callback
from rollick.training.config import Config, make_config
from rollick.training.curriculum import curriculum_callbacks
from rollick.training.evaluation import Evaluation
from rollick.training.header import backend, header, versions
from rollick.training.interrupts import Interrupted, Interrupts
from rollick.training.periodic_evaluation import PeriodicEvaluation
from rollick.training.reporting import Reporter
from rollick.training.resuming import refuse_changes, with_changes
from rollick.training.roster import Player, Roster
from rollick.training.saved import PathLike, read_checkpoint, stranger
from rollick.training.stage import LocalStage, Stage

_SECONDS_BETWEEN_CHECKPOINTS = 120


class Trainer:
    """One run. `settings` are those of a config file, and override the algorithm object's and the preset's.

    With `out` the run is kept in that folder, or with `out=True` in a new one under runs/. With `resume`, a run that
    is already there goes on. `announce` hears of anything slow at the start, such as the one-time compile.
    """

    def __init__(
        self,
        env: Any = None,
        algo: Any = None,
        *,
        out: PathLike | bool | None = None,
        resume: bool = False,
        trust: bool = False,
        announce: Callable[[str], None] | None = None,
        **settings: Any,
    ) -> None:
        config = make_config({"env": env, "algo": algo, **settings}, trust=trust)
        if resume and isinstance(out, bool | None):
            raise UsageError("To start or continue a run with one command, say where it is kept with --out.")
        folder = None
        if out:
            name = f"{config.run.algo.name.rpartition(':')[2]}-{env_name(config.run)}"
            folder = RunFolder.create(None if out is True else out, name, resume_ok=resume)
        self._open(config, folder, "latest", trust, announce)

    @classmethod
    def resume(
        cls,
        run: PathLike,
        checkpoint: Which | None = None,
        *,
        trust: bool = False,
        announce: Callable[[str], None] | None = None,
        **changes: Any,
    ) -> Self:
        """Go on with a run. From an earlier `checkpoint`, the later ones are set aside in the folder, not destroyed.

        `changes` take effect or are refused by name. They also pass again what was a Python object.
        """
        found, named = locate(run)
        with untrusted(stranger(found, trust)):
            config = make_config(with_changes(found.config(), changes), fresh=False)
        trainer = cls.__new__(cls)
        which = named if checkpoint is None else checkpoint
        trainer._open(config, RunFolder.open(found.path, write=True), which, trust, announce)
        return trainer

    @property
    def steps(self) -> int:
        return self.stage.steps

    @property
    def path(self) -> Path | None:
        """The run folder, if there is one."""
        return None if self.folder is None else self.folder.path

    @property
    def policies(self) -> dict[str, Policy]:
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
        self._write_config()
        self._stopping = False
        return self._reports()

    def stop(self) -> None:
        """End this call of `train` at the next update."""
        self._stopping = True

    def log(self, metrics: Mapping[str, float]) -> None:
        """Add numbers to the next report."""
        self.reporter.logged |= {name: float(value) for name, value in metrics.items()}

    def evaluate(self, episodes: int | None = None) -> Evaluation:
        """Play episodes in an environment of their own. Training is not affected."""
        return self.evaluation.run(self, episodes)

    def save(self, milestone: bool = False) -> Path:
        """Write a checkpoint now. A milestone is never removed."""
        self._require_sound()
        if self.folder is None:
            raise UsageError("This run has no folder to save in. Give the Trainer one with out=...")
        return self._checkpoint(self.folder, milestone)

    def close(self) -> None:
        """Save what is unsaved, and release the environments and the folder."""
        with self._resources:
            if self._sound and self.folder is not None and self._saved != (self.steps, self.updates):
                self._checkpoint(self.folder)
        self._sound = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.close()
        finally:
            self._sound = False

    def _open(
        self,
        config: Config,
        folder: RunFolder | None,
        which: Which,
        trust: bool,
        announce: Callable[[str], None] | None,
    ) -> None:
        self.config, self.folder, self.budget = config, folder, None
        self.notes: list[str] = []
        self.latest: Report | None = None
        #: The count of updates, the steps and episodes at the latest, and the seconds spent training.
        self.updates, self._learned, self.seconds = 0, (0, 0), 0.0
        self._reported, self._saved, self._stopping, self._sound = 0, (0, 0), False, True
        self._exact, self._saved_at = True, time.monotonic()
        self._torch_state = torch.Generator().manual_seed(derive(config.run.seed, "torch")).get_state()
        with ExitStack() as resources, config.guard():
            checkpoint = None
            if folder is not None:
                resources.push(lambda failure, *_: folder.discard() if failure and not self.updates else folder.close())
                checkpoint = None if folder.created else self._reopen(folder, which, trust)
            self._assemble(resources, checkpoint, trust, announce)
            if folder is not None and not folder.created:
                if aside := folder.rewind(-1 if checkpoint is None else checkpoint.step):
                    self.notes.append(f"what came after step {self.steps:,} was moved to {aside}")
            self._write_config()
            self._resources = resources.pop_all()

    def _reopen(self, folder: RunFolder, which: Which, trust: bool) -> Checkpoint | None:
        """The checkpoint to go on from. A run that was killed before its first starts again."""
        if not folder.checkpoints.steps() and which == "latest":
            return None
        refuse_changes(folder.config(), self.config)
        if str(which).lower().startswith("best"):
            raise UsageError("The best checkpoint holds only the policy. Start a new run from it with init_from.")
        return read_checkpoint(folder, which)

    def _assemble(
        self, resources: ExitStack, checkpoint: Checkpoint | None, trust: bool, announce: Callable[[str], None] | None
    ) -> None:
        config, saved = self.config, None if checkpoint is None else checkpoint.parts
        self.stage: Stage = LocalStage(config, announce)
        resources.callback(self.stage.close)
        set_threads(config.run.threads)
        if config.run.engine != "eager":
            compile_kernels(announce)
        self.engine = Engine(config.run.engine)
        self.roster = Roster(config, self.stage.seats, self.stage.count, self.engine, saved, trust)
        self.reporter = Reporter(self.roster)
        self.evaluation = PeriodicEvaluation(config.run)
        self.callbacks: list[Callback] = [self.evaluation, *self.roster.callbacks, *curriculum_callbacks(config.run)]
        self.callbacks += [make_callback(part) for part in config.run.callbacks]
        self._listeners = [each for each in self.callbacks if type(each).on_episodes is not Callback.on_episodes]
        self._interrupts = Interrupts(self.stage.interrupt)
        self.stage.seat(self.roster, prompt=any(callback.prompt for callback in self.callbacks))
        if saved is not None:
            self._load_state(saved["trainer"])
        for callback in self.callbacks:
            resources.callback(callback.on_close, self)
            callback.on_start(self)
        restarted = self.stage.begin(None if saved is None else saved["stage"])
        if saved is not None:
            self._exact &= not restarted
            self._saved = (self.steps, self.updates)
            how = f"{len(restarted)} of {self.stage.count} environments restarted episodes" if restarted else "exact"
            self.notes.append(f"resumed at step {self.steps:,}: {how}")

    def _reports(self) -> Iterator[Report]:
        assert self.budget is not None
        budget = self.budget
        while not (self._stopping or budget.is_spent(*self._learned, self.seconds, self.reporter.score)):
            self._require_sound()
            with self._interrupts.deferred():
                with self._guarded():
                    report = self._train_to_next_event(budget)
                self._save_if_due(budget)
                self._stop_if_interrupted()
            if report is not None:
                yield report

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Train with the run's own torch generator. A failure leaves the run as resumable as it can be."""
        outer = torch.get_rng_state()
        torch.set_rng_state(self._torch_state)
        self._training = True
        try:
            yield
        except BaseException as error:
            self._sound = False
            if self.folder is not None:
                self._rescue(self.folder, error)
            raise
        finally:
            self._torch_state, self._training = torch.get_rng_state(), False
            torch.set_rng_state(outer)

    def _rescue(self, folder: RunFolder, error: BaseException) -> None:
        # Only an environment's failure leaves every learner between two updates.
        if isinstance(error, EnvError):
            with suppress(RollickError):
                self._checkpoint(folder, failed=True)
        steps = folder.checkpoints.steps()
        error.add_note(
            f"{f'The run is saved at step {steps[-1]:,}' if steps else 'To start again'}: {self._resume_line()}"
        )

    def _train_to_next_event(self, budget: Budget) -> Report | None:
        run, before = self.config.run, self._learned[0]
        report_every = run.report_every or max(1000, (budget.horizon or 2_000_000) // 200)
        intervals = [report_every, run.checkpoint_every, run.milestone_every, *(each.every for each in self.callbacks)]
        until = min(budget.steps, *((before // every + 1) * every for every in intervals if every))
        self._before = before
        if not self._update_until(until, budget):
            return None

        def is_due(every: int) -> bool:
            return bool(every) and self.steps // every > before // every

        for callback in self.callbacks:
            if is_due(callback.every):
                callback.on_interval(self)
        last = self._stopping or budget.is_spent(*self._learned, self.seconds, self.reporter.score)
        return self._report() if last or is_due(report_every) or self.reporter.logged else None

    def _update_until(self, until: float, budget: Budget) -> bool:
        """Collect and update until these steps, the budget, or a checkpoint by the clock. False if interrupted."""
        stage, started = self.stage, time.monotonic()
        learning = [(player, player.learner.lanes) for player in self.roster.learning if player.learner]
        by_clock = self.folder is not None and self.config.run.checkpoint_every is None
        saving = max(self._saved_at + _SECONDS_BETWEEN_CHECKPOINTS, started) if by_clock else math.inf
        deadline = min(started + budget.time - self.seconds, saving)
        self.engine.check()
        for player in self.roster.players.values():
            player.actor.prepare()
        try:
            while stage.collect():
                if episodes := stage.take_episodes():
                    self.reporter.hear(episodes)
                    for callback in self._listeners:
                        callback.on_episodes(self, episodes)
                updates = self.updates
                for player, lanes in learning:
                    if lanes.ready >= lanes.quota:
                        self._learned = steps, ended = stage.steps, stage.episodes
                        self._update(player, steps, budget.progress(steps, ended))
                if self.updates > updates and (
                    steps >= until or ended >= budget.episodes or self._stopping or time.monotonic() >= deadline
                ):
                    return True
            return False
        finally:
            self.seconds += time.monotonic() - started

    def _update(self, player: Player, steps: int, progress: float) -> None:
        assert player.learner is not None
        try:
            if player.rewarder is not None:
                player.rewarder.pay(steps, progress)
            player.learner.learn(steps, progress)
        except NotFinite as error:
            raise RollickError(
                f"The loss or gradient of {player.name!r} is not finite at step {steps:,}, and no weight took it. "
                "Lower the learning rate, or check the size of the rewards."
            ) from error
        player.actor.prepare()
        self.updates += 1

    def _report(self) -> Report:
        more = self.stage.metrics()
        for callback in self.callbacks:
            more |= callback.metrics()
        self.latest = report = self.reporter.report(self.steps, self.stage.episodes, self.seconds, more)
        if not self.evaluation.every and report.mean_return is not None:
            self.reporter.rate(report.mean_return, self.steps, keep=self.folder is not None)
            if not self.reporter.boards[self.reporter.lead].is_full:
                self.reporter.score = None
        if self.folder is not None:
            self.folder.metrics.write(report.metrics)
        for callback in self.callbacks:
            callback.on_report(self, report)
        self._reported += 1
        # A recording can go stale in ways that no fingerprint shows. Most do so early, so checks thin out.
        if self._reported in (2, 8, 32) or self._reported % 128 == 0:
            self.engine.verify()
        return report

    def _save_if_due(self, budget: Budget) -> None:
        run, steps = self.config.run, self._learned[0]
        milestone, regular = (
            bool(every) and steps // (every or 1) > self._before // (every or 1)
            for every in (run.milestone_every, run.checkpoint_every)
        )
        if run.checkpoint_every is None:
            regular = time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_CHECKPOINTS
        last = self._stopping or budget.is_spent(*self._learned, self.seconds, self.reporter.score)
        if self.folder is not None and (milestone or regular or last):
            self._checkpoint(self.folder, milestone)

    def _stop_if_interrupted(self) -> None:
        number = self._interrupts.pending
        if number is None:
            return
        message = f"Stopped at step {self.steps:,}."
        if self.folder is not None:
            self._checkpoint(self.folder)
            message += f" The run is saved: {self._resume_line()}"
        self._interrupts.pending = None
        self.stage.interrupt(False)
        raise Interrupted(message, number)

    def _checkpoint(self, folder: RunFolder, milestone: bool = False, failed: bool = False) -> Path:
        if self.reporter.unsaved_best is not None:
            folder.checkpoints.save_best(*self.reporter.unsaved_best)
            self.reporter.unsaved_best = None
        parts = {"trainer": self._state(), "stage": self.stage.state_dict(failed), **self.roster.parts()}
        path = folder.checkpoints.save(self.steps, parts, self.config.run.keep_checkpoints, milestone)
        self._saved, self._saved_at = (self.steps, self.updates), time.monotonic()
        folder.write_summary(self.summary())
        return path

    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        board = self.reporter.boards[self.reporter.lead]
        return {
            "steps": self.steps,
            "episodes": self.stage.episodes,
            "seconds": self.seconds,
            "steps_per_second": self.steps / max(self.seconds, 1e-9),
            "engine": backend(self.engine),
            "threads": self.config.run.threads,
            "exact": self._exact,
            "versions": versions(),
            "results": board.metrics()
            | {"best_return": board.best_return, "best_mean_return": self.reporter.best_score},
        } | self.evaluation.summary()

    def _named_callbacks(self) -> dict[str, Callback]:
        names = [type(callback).__name__ for callback in self.callbacks]
        return {f"{name}.{names[:index].count(name)}": self.callbacks[index] for index, name in enumerate(names)}

    def _state(self) -> dict[str, Any]:
        return {
            "updates": self.updates,
            "learned": list(self._learned),
            "seconds": self.seconds,
            "exact": self._exact,
            "torch": (torch.get_rng_state() if getattr(self, "_training", False) else self._torch_state).numpy().copy(),
            "reporter": self.reporter.state_dict(),
            "callbacks": {name: callback.state_dict() for name, callback in self._named_callbacks().items()},
        }

    def _load_state(self, state: dict[str, Any]) -> None:
        self.updates, self._learned = state["updates"], tuple(state["learned"])
        self.seconds, self._exact, self._torch_state = state["seconds"], state["exact"], torch.tensor(state["torch"])
        self.reporter.load_state_dict(state["reporter"])
        for name, callback in self._named_callbacks().items():
            if name in state["callbacks"]:
                callback.load_state_dict(state["callbacks"][name])

    def _write_config(self) -> None:
        if self.folder is not None:
            self.folder.write_config(self.config.to_data())

    def _require_sound(self) -> None:
        if not self._sound:
            raise UsageError("This trainer is closed or has failed. Go on with Trainer.resume(folder).")

    def _resume_line(self) -> str:
        assert self.path is not None
        path = self.path.relative_to(Path.cwd()) if self.path.is_relative_to(Path.cwd()) else self.path
        return f"rollick resume {shlex.quote(str(path))}"
