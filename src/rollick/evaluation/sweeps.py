"""A run's evaluations as tables: over its sets, its checkpoints and its episodes."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

from rollick.config.config import Config
from rollick.config.variants import OWN
from rollick.errors import RollickError, UsageError
from rollick.evaluation.evaluator import EvaluationSuite
from rollick.evaluation.results import Evaluation
from rollick.loading.policies import load_all
from rollick.loading.run import PathLike
from rollick.runs import atomic_write, locate, strict_json
from rollick.runs.tables import write_csv
from rollick.text import suffix_of

Row = dict[str, Any]


def by_set(evaluation: Evaluation) -> dict[str, Evaluation]:
    """The evaluation in each environment that was played."""
    repeated = any(each.results is evaluation.results for each in evaluation.sets.values())
    return ({} if repeated else {OWN: evaluation}) | evaluation.sets


def summary_rows(evaluation: Evaluation) -> list[Row]:
    """A row for each set and policy."""
    return [
        {"set": name, "policy": policy, "episodes": len(results["return"]), **each.describe(policy)}
        for name, each in by_set(evaluation).items()
        for policy, results in each.results.items()
    ]


def episode_rows(evaluation: Evaluation) -> list[Row]:
    """A row for each set, policy and episode that it played."""
    return [
        {"set": name, "policy": policy, "episode": episode, **dict(zip(results, map(float, values), strict=True))}
        | {f"info.{key}": value for key, value in _info(each, results, episode).items()}
        for name, each in by_set(evaluation).items()
        for policy, results in each.results.items()
        for episode, values in enumerate(zip(*results.values(), strict=True))
    ]


def _info(evaluation: Evaluation, results: Mapping[str, Any], episode: int) -> Mapping[str, Any]:
    """An opponent who sat out some episodes numbers its own differently."""
    return evaluation.infos[episode] if len(evaluation.infos) == len(results["return"]) else {}


def table_format(path: str | os.PathLike[str]) -> str:
    return suffix_of(path, "a table", (".csv", ".json"))


def write_rows(path: str | os.PathLike[str], rows: Sequence[Mapping[str, Any]]) -> None:
    if table_format(path) == ".csv":
        write_csv(path, rows)
        return
    with atomic_write(path) as temporary:
        temporary.write_text(strict_json(rows, indent=2) + "\n")


def chosen_steps(run: PathLike, which: str) -> list[int]:
    """The steps of "all" the kept checkpoints, or of every Nth, counted back from the latest."""
    stride = "1" if which.lower() == "all" else which
    if not (stride.isascii() and stride.isdecimal() and int(stride)):
        raise UsageError(f"--checkpoints takes 'all', or N for every Nth, not {which!r}.")
    checkpoints = locate(run)[0].checkpoints
    checkpoints.load("latest", [])  # which explains if there is none
    return checkpoints.steps()[:: -int(stride)][::-1]


def sweep(
    run: PathLike,
    config: Config,
    steps: Sequence[int],
    *,
    sets: Sequence[str] = (),
    deterministic: bool | None = None,
    trust: bool = False,
    **options: Any,
) -> Iterator[Row]:
    """Summary rows for each checkpoint, all on the same episodes. `options` are those of `EvaluationSuite.run`."""
    policies = load_all(run, "latest", trust=trust)
    with closing(EvaluationSuite(config, policies, deterministic, only=sets)) as evaluation_suite:
        for step in steps:
            try:
                saved = load_all(run, step, trust=trust)
            except RollickError as error:
                # It is damaged, or a run that is still going has dropped it.
                warnings.warn(f"The checkpoint at step {step:,} is left out. {error}", stacklevel=2)
                continue
            for name, policy in policies.items():
                policy.load_state_dict(saved[name].state_dict())
            yield from ({"steps": step, **row} for row in summary_rows(evaluation_suite.run(**options)))
