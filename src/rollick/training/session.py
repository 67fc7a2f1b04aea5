"""The working parts of a run, made from its config and wired together, and their joint state."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from rollick.collector.episodes import Episodes
from rollick.config.compatibility import refuse_incompatible
from rollick.config.config import Config
from rollick.engine import Engine, compile_kernels
from rollick.errors import StorageError
from rollick.loading.run import FELL_BACK
from rollick.notebook import in_notebook
from rollick.policies import Policy
from rollick.runs import RunFolder
from rollick.seeds import derive
from rollick.settings import Part
from rollick.training.callbacks import Callback, Report, TrainerView, by_key, make_callback
from rollick.training.checks import Checks
from rollick.training.curriculum import curriculum_callbacks
from rollick.training.footprint import make_roster, refuse_by_settings
from rollick.training.head_start import head_start
from rollick.training.loop import TrainingLoop
from rollick.training.matchmaking import MatchmakingCallback
from rollick.training.periodic_evaluation import PeriodicEvaluation
from rollick.training.plugins import REMOTE_STAGE
from rollick.training.reporting import Reporter
from rollick.training.roster import Roster
from rollick.training.sharing import CoreSharing
from rollick.training.stages.outside_stage import OutsideStage
from rollick.training.stages.stage import EnvStage, Stage
from rollick.training.team_spirit import TeamSpirit
from rollick.training.validation import Validation, is_validated

Announce = Callable[[str], None] | None


class Session:
    """`saved` holds the parts of a checkpoint to go on from. `policies` take its weights, in place of new ones."""

    def __init__(
        self,
        trainer: TrainerView,
        folder: RunFolder | None,
        saved: Mapping[str, Any] | None,
        announce: Announce = None,
        policies: Mapping[str, Policy] | None = None,
    ) -> None:
        config, run = trainer.config, trainer.config.run
        self._trainer, self._folder = trainer, folder
        self.latest: Report | None = None
        #: The metrics of every report, if there is no folder to hold them.
        self.history: list[dict[str, float]] = []
        #: Lines for the header.
        self.notes: list[str] = []
        #: Whether every resume so far has brought everything back to where it was.
        self.exact = True
        refuse_incompatible(config)
        refuse_by_settings(config)
        with ExitStack() as resources:
            self.stage = _make_stage(config, announce)
            resources.callback(self.stage.close)
            if run.engine != "eager":
                compile_kernels(announce)
            self.cores = CoreSharing(run, self.stage)
            resources.callback(self.cores.close)
            self.engine = Engine(run.engine, derive(run.seed, "dropout"))
            self.roster = make_roster(config, self.stage, self.engine, saved, policies)
            self.reporter = Reporter(self.roster, folder)
            self.evaluation = PeriodicEvaluation(config, self.stage, self.roster.policies, self.reporter)
            self._built_in: list[Callback] = [
                self.evaluation,
                *([MatchmakingCallback(self.roster.matchmaker)] if self.roster.matchmaker else []),
                *([] if run.team_spirit.is_constant else [TeamSpirit(run.team_spirit, self.roster)]),
                *curriculum_callbacks(run, self.stage, self.roster),
                *_beside_replay(config, self.roster),
            ]
            self.validation = Validation(config, self.evaluation, self.reporter) if is_validated(config) else None
            self.callbacks = self._built_in + head_start(config, self.stage, self.roster.learning[0], self.notes)
            self.callbacks += [self.validation] if self.validation else []
            self.callbacks += [make_callback(part) for part in _with_progress(run.callbacks)]
            self._listening = [each for each in self.callbacks if type(each).on_episodes is not Callback.on_episodes]
            self.loop = TrainingLoop(self.stage, self.roster, self.cores, self._hear, derive(run.seed, "torch"))
            self.stage.seat(self.roster, prompt=any(callback.prompt for callback in self.callbacks))
            if saved is not None:
                self._load(saved)
            self.checks = Checks(self.engine, self.loop)
            self._resources = resources.pop_all()

    @property
    def fell_back(self) -> bool:
        """Whether the policy has become clearly worse than the best, which is then the one to load."""
        return self.validation is not None and self.validation.fell_back

    def start(self, saved: Mapping[str, Any] | None) -> None:
        """Start the callbacks, which reach these parts through the trainer, and then the environments."""
        for callback in self.callbacks:
            callback.on_start(self._trainer)
            self._resources.callback(callback.on_close, self._trainer)
        restarted = self.stage.begin(None if saved is None else saved["stage"])
        if saved is not None:
            flaws = [f"{len(restarted)} of {self.stage.count} environments restarted episodes"] if restarted else []
            flaws += [f"{name} may have lost state" for name in self.roster.lost_state()]
            self.exact &= not flaws
            self.notes.append(f"resumed at step {self.stage.steps:,}: {'; '.join(flaws) or 'exact'}")

    def report(self) -> Report:
        more = self.stage.metrics()
        for callback in self.callbacks:
            more |= {name: each if isinstance(each, int) else float(each) for name, each in callback.metrics().items()}
        self.latest = report = self.reporter.report(self.stage.steps, self.stage.episodes, self.loop.seconds, more)
        if not self.evaluation.every:
            self.reporter.rate_training(report, ranks=not (self.validation and self.validation.has_scores))
        if self._folder is not None:
            self._folder.metrics.write(report.metrics)
        else:
            self.history.append(report.metrics)
        for callback in self.callbacks:
            callback.on_report(self._trainer, report)
        return report

    def parts(self, failed: bool = False) -> dict[str, Any]:
        """What a checkpoint holds. If an environment has `failed`, a state from which all begin new episodes."""
        own = {
            "exact": self.exact,
            "learning": self.loop.state_dict(),
            "reporter": self.reporter.state_dict(),
            "dropout": self.engine.dropout.state_dict(),
            "callbacks": {key: callback.state_dict() for key, callback in by_key(self.callbacks).items()},
        }
        mark: dict[str, Any] = {FELL_BACK: {}} if self.fell_back else {}
        return {"trainer": own, "stage": self.stage.state_dict(failed), **self.roster.parts(), **mark}

    def close(self) -> None:
        self._resources.close()

    def _load(self, saved: Mapping[str, Any]) -> None:
        own = saved["trainer"]
        self.exact = own["exact"]
        self.loop.load_state_dict(own["learning"])
        self.reporter.load_state_dict(own["reporter"])
        self.engine.dropout.load_state_dict(own.get("dropout") or self.engine.dropout.state_dict())
        for key, callback in by_key(self.callbacks).items():
            if key in own["callbacks"]:
                callback.load_state_dict(own["callbacks"][key])
            elif callback in self._built_in and callback is not self.validation:  # any other may be new
                raise StorageError(f"The checkpoint has no state for {key}, which the run's settings call for.")
        self.stage.load_state_dict(saved["stage"])

    def _hear(self, episodes: Episodes) -> None:
        self.reporter.hear(episodes, settled=all(callback.is_settled() for callback in self.callbacks))
        for callback in self._listening:
            callback.on_episodes(self._trainer, episodes)
        # A user's callback, which comes last, may have changed what a recorded function reads.
        if self._listening and self._listening[-1] not in self._built_in:
            self.engine.check()


def _beside_replay(config: Config, roster: Roster) -> list[Callback]:
    if config.offline or not config.run.dataset:
        return []
    from rollick.training.recorded_replay import HalfRecorded

    return [HalfRecorded(config, roster)]


def _make_stage(config: Config, announce: Announce) -> Stage:
    if config.offline:
        from rollick.training.stages.dataset_stage import DatasetStage

        return DatasetStage(config, announce)
    kind = (
        pkgutil.resolve_name(REMOTE_STAGE)
        if config.run.collectors
        else OutsideStage
        if config.run.outside
        else EnvStage
    )
    return kind(config, announce)


def _with_progress(callbacks: Sequence[Part]) -> Sequence[Part]:
    """A notebook shows a bar unasked."""
    bar = Part("progress")
    return [*callbacks, bar] if in_notebook() and bar not in callbacks else callbacks
