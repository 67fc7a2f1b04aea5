"""Runs a search's trials on Ray Tune. The study still chooses them, and keeps the record."""

import tempfile
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining
from ray.tune.search import Searcher

from rollick.config.resuming import may_change
from rollick.distributed.connection import environment
from rollick.seeds import generator
from rollick.tuning.plan import Plan
from rollick.tuning.study import REDUCTION, Study
from rollick.tuning.trainables import RunTrainable
from rollick.tuning.trial import Trial, explain, progress_of

# Relative paths keep their meaning, and a Ctrl-C ends the search as it does without Ray.
_VARIABLES = {"RAY_CHDIR_TO_TRIAL_DIR": "0", "TUNE_DISABLE_SIGINT_HANDLER": "1"}
_KEPT_CHECKPOINTS = 3  # with fewer, PBT may find that the one to copy has just gone


def run_trials(study: Study, trust: bool) -> None:
    plan, search = study.plan, study.plan.search
    resources: dict[str, float] = {"cpu": plan.cores, "gpu": int(plan.config.run.device == "cuda")}
    options: dict[str, Any] = {"metric": "score", "mode": "max", "reuse_actors": True}
    if search.scheduler == "pbt":
        # A member that has begun may have taken over another's runs since the study last heard of it.
        members = [
            {"number": number, "values": progress_of(study.folder_of(number)).get("values", values)}
            for number, values in iter(study.start, None)
        ]
        if not members:
            return
        param_space = {"trial": tune.grid_search(members)}
        options["scheduler"] = _population_scheduler(plan)
    else:
        param_space = {}
        # Unlimited, Tune would ask for many trials ahead, before the sampler has seen any result.
        jobs = search.jobs or max(int(ray.cluster_resources().get("CPU", 0)) // plan.cores, 1)
        options |= {"search_alg": _Suggester(study), "num_samples": -1, "max_concurrent_trials": jobs}
        if search.scheduler == "asha":
            options["scheduler"] = _Halving("check", max_t=search.checks, reduction_factor=REDUCTION)
    # Tune's own files, which hold pickles, are of no use once it has ended.
    scratch = tempfile.TemporaryDirectory(prefix=".tune-", dir=study.folder, ignore_cleanup_errors=True)
    with scratch as storage, environment(_VARIABLES):
        tune.Tuner(
            tune.with_resources(_trainable(study, trust), resources),
            param_space=param_space,
            tune_config=tune.TuneConfig(
                trial_name_creator=lambda trial: str(trial.config["trial"]["number"]),
                trial_dirname_creator=lambda trial: trial.trial_id,
                **options,
            ),
            run_config=tune.RunConfig(
                name="search",
                storage_path=storage,
                verbose=0,
                callbacks=[_StudyReporter(study)],
                failure_config=tune.FailureConfig(max_failures=1),
                checkpoint_config=tune.CheckpointConfig(num_to_keep=_KEPT_CHECKPOINTS, checkpoint_at_end=False),
            ),
        ).fit()


def _trainable(study: Study, trust: bool) -> type[RunTrainable]:
    folder, settings, search = study.folder_of(0).parent, study.plan.settings, study.plan.search

    class Member(RunTrainable):
        def make_trial(self, config: dict[str, Any]) -> Trial:
            # Its name is its number. The number in its config is that of whichever trial PBT copied last.
            return Trial(folder / self.trial_name, settings, config["trial"]["values"], search, trust)

    return Member


def _population_scheduler(plan: Plan) -> PopulationBasedTraining:
    rng = generator(plan.config.run.seed, "population")
    moving = {name: dimension for name, dimension in plan.space.items() if may_change(plan.config, name)}

    def explore(config: dict[str, Any]) -> dict[str, Any]:
        """Settings that shape what is saved, such as net_arch, come along with the weights as they are."""
        values = config["trial"]["values"]
        for name, dimension in moving.items():
            values[name] = dimension.perturbed(values[name], rng) if name in values else dimension.at(rng.random())
        return config

    return PopulationBasedTraining(
        "check", perturbation_interval=1, custom_explore_fn=explore, log_config=False, synch=True
    )


class _Halving(ASHAScheduler):
    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        """The first trial is what the others are compared with, so it always runs to its end."""
        decision = super().on_trial_result(tune_controller, trial, result)
        return decision if trial.config["trial"]["number"] else self.CONTINUE


class _Unsaved:
    """Tune pickles its searcher and its callbacks now and then. The study is on disk already."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_study"}


class _Suggester(_Unsaved, Searcher):
    def __init__(self, study: Study) -> None:
        super().__init__("score", "max")
        self._study = study

    def suggest(self, trial_id: str) -> Any:
        started = self._study.start()
        return Searcher.FINISHED if started is None else {"trial": {"number": started[0], "values": started[1]}}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_StudyReporter` tells the study."""

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        """The study is on disk already."""


class _StudyReporter(_Unsaved, tune.Callback):
    def __init__(self, study: Study) -> None:
        self._study = study

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: Any, **_: Any) -> None:
        self._study.report(int(trial.custom_trial_name), result, result["config"]["trial"]["values"])

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        self._study.finish(int(trial.custom_trial_name))

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        error = trial.get_error()
        self._study.finish(int(trial.custom_trial_name), explain(getattr(error, "cause", None) or error))
