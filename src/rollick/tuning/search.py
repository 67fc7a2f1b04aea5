"""A search for settings, from its config to its results."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from rollick.activity import working
from rollick.config.machines import MachineSettings
from rollick.distributed.connection import connected
from rollick.errors import UsageError, require
from rollick.runs import atomic_write, check_output
from rollick.runs.disk import storage_errors
from rollick.runs.folder import new_folder
from rollick.settings import dump_yaml, read_config, to_data
from rollick.training.trainer import Trainer
from rollick.tuning.plan import Plan, Scoring, make_plan
from rollick.tuning.trial import score_of

if TYPE_CHECKING:
    from rollick.tuning.study import Outcome

_CONFIG = "search.yaml"
_CHANGEABLE = {"search.trials", "search.time", "search.jobs", *MachineSettings.model_fields}


@dataclass(frozen=True)
class Search:
    """What a search found."""

    path: Path
    #: The complete trials, best first, and then the others.
    trials: "list[Outcome]"

    @property
    def best(self) -> "Outcome | None":
        """The complete trial with the highest score, if there is one."""
        return next((trial for trial in self.trials if trial.state == "complete"), None)


def tune(
    settings: Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    trust: bool = False,
    announce: Callable[[str], None] = lambda message: None,
) -> Search:
    """Search as the `search` section of these settings says, in the folder `out` or in a new one under runs/.

    With `resume`, a search that is already there goes on. `announce` hears of each trial's end.
    """
    plan = make_plan(settings, trust)
    require("optuna", extra="cluster", purpose="A search")
    from rollick.tuning.study import Study

    if resume and out is None:
        raise UsageError("To start or continue a search with one command, say where it is kept with --out.")
    if out is not None:
        _require_fitting(Path(out).expanduser(), plan, resume)
    with _runner(plan) as run_trials:
        _rehearse(plan, trust, announce)
        with _claimed(out, plan) as folder, closing(Study(plan, folder, announce)) as study:
            announce(f"Searching {', '.join(plan.space)} in {folder}")
            try:
                with working(study.status):
                    run_trials(study, trust)
            except KeyboardInterrupt:
                announce(f"The search is saved. To go on, repeat the command with --out {folder} --resume.")
                raise
            finally:
                study.write()
            return Search(folder, study.outcomes())


def trainable(
    settings: Mapping[str, Any], *, checks: int = 10, seeds: int = 1, metric: str = "mean_return", trust: bool = False
) -> type:
    """A trainable for `ray.tune.Tuner`, whose config holds settings that go over these.

    It reports `score`, `check` and `steps` at each of `checks` evaluations, evenly spaced over the run's `steps`.
    """
    require("ray.tune", extra="cluster", purpose="A trainable")
    from rollick.tuning.trainables import RunTrainable

    fields = {"settings": dict(settings), "scoring": Scoring(checks=checks, seeds=seeds, metric=metric), "trust": trust}
    return type("Rollick", (RunTrainable,), fields)


@contextmanager
def _runner(plan: Plan) -> Iterator[Callable[..., None]]:
    if plan.config.run.ray is None:
        from rollick.tuning import local_search

        yield local_search.run_trials
        return
    with connected(plan.config, cores=plan.cores * (plan.search.jobs or 1)):
        from rollick.tuning import ray_search

        yield ray_search.run_trials


def _rehearse(plan: Plan, trust: bool, announce: Callable[[str], None]) -> None:
    """Refuse now what would fail every trial. This also compiles the kernels once, rather than in every job."""
    # The machine that directs a cluster need not have the device that its trials use.
    here = {} if plan.config.run.ray in (None, "local") else {"device": "cpu"}
    with (
        tempfile.TemporaryDirectory() as folder,  # which some callbacks insist on
        Trainer.from_settings(plan.settings | here, out=folder, trust=trust, announce=announce) as trainer,
    ):
        if plan.search.metric != "mean_return":
            score_of(trainer, plan.search.metric)


def _require_fitting(folder: Path, plan: Plan, resume: bool) -> None:
    if not (folder / _CONFIG).exists():
        if folder.exists() and (not folder.is_dir() or any(not name.startswith(".") for name in os.listdir(folder))):
            raise UsageError(f"{folder} exists and is not an empty folder. Choose another --out.")
        return
    if not resume:
        raise UsageError(f"{folder} already holds a search. Go on with it by adding --resume, or choose another --out.")
    before, now = (_flat(data) for data in (read_config(folder / _CONFIG), to_data(plan.to_data())))
    for name in {**before, **now}:
        if name not in _CHANGEABLE and (old := before.get(name)) != (new := now.get(name)):
            raise UsageError(f"{name} cannot change when a search goes on: it was {old!r}, and is now {new!r}.")


def _flat(data: dict[str, Any]) -> dict[str, Any]:
    return {f"search.{name}": value for name, value in data.pop("search", {}).items()} | data


@contextmanager
def _claimed(out: str | os.PathLike[str] | None, plan: Plan) -> Iterator[Path]:
    with storage_errors(f"create a search in {out or 'runs'}", "Choose another place with --out."):
        folder = (new_folder(f"{plan.config.run.name}-search") if out is None else Path(out).expanduser()).absolute()
        check_output(folder)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UsageError(f"Another search is using {folder}. Stop it first, or choose another --out.") from None
    with lock:
        with atomic_write(folder / _CONFIG) as path:
            path.write_text(dump_yaml(plan.to_data()), encoding="utf-8")
        yield folder
