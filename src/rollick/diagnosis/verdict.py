"""A run's verdict in words. It reads what the run recorded, and changes nothing."""

import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from rollick.config.variants import OWN, saved_config
from rollick.diagnosis.assessment import assess
from rollick.diagnosis.evidence import AGENT, BASELINE, RANDOM, Trajectories
from rollick.diagnosis.faults import Fault, find_faults
from rollick.diagnosis.record import Record, differ, lead
from rollick.evaluation.evaluator import EvaluationSuite
from rollick.evaluation.play import USUAL_SEED
from rollick.evaluation.statistics import estimate
from rollick.loading.policies import load_all
from rollick.loading.run import PathLike
from rollick.runs import RunFolder, locate, read_metrics
from rollick.settings import supplied_in_python
from rollick.text import counted, number, shown, span

_TRAINING_ONLY = ("callbacks", "dataset", "motivation", "potential", "shaping")
_OTHERS = {BASELINE: "your baseline", RANDOM: "random play"}
_RECENT = 30  # training episodes that are compared with the evaluation
_NOTABLE = 0.1  # of the whole gain


@dataclass(frozen=True)
class Verdict:
    """How good a run's agent is, what held it back, and what to do next. Print it."""

    #: Sentences under labels.
    lines: dict[str, list[str]]
    #: The names of the faults that were found, the most likely cause first.
    faults: list[str]
    #: None if the run is too short to tell.
    improving: bool | None
    #: "better", "worse" or "close", against "random" and any "baseline".
    against: dict[str, str]

    def __str__(self) -> str:
        return "\n".join(f"{label}: {line}" for label, lines in self.lines.items() for line in lines)


def verdict(run: PathLike, *, trust: bool = False) -> Verdict:
    """The verdict on a run. If its latest step has not been assessed, that is played now, and nothing is stored."""
    folder = locate(run)[0]
    summary, assessment = folder.summary(), folder.assessment()
    missing = [name for name in supplied_in_python(folder.config()) if name.partition(".")[0] not in _TRAINING_ONLY]
    if missing and not assessment:
        advice = "For scores, call verdict() on its Trainer."
        warnings.warn(f"The run cannot be played here, as {missing[0]} was a Python object. {advice}", stacklevel=2)
    elif not assessment and ((config := saved_config(folder.path, trust)).run.env or config.run.eval_sets):
        policies, agent = load_all(folder.path, trust=trust), Trajectories()
        with closing(EvaluationSuite(config, policies, config.run.eval_deterministic)) as suite:
            evaluation = suite.run(USUAL_SEED, observers=[agent])
        assessment = assess(config, policies, evaluation, agent, summary.get("steps", 0))
    return recorded_verdict(folder, assessment)


def recorded_verdict(folder: RunFolder, assessment: Mapping[str, Any]) -> Verdict:
    return judge(Record(shown(folder.path), folder.config(), read_metrics(folder.path), folder.summary(), assessment))


def judge(run: Record) -> Verdict:
    faults = find_faults(run)
    against = {name: _side(run.returns, name) for name in (RANDOM, BASELINE) if name in run.returns}
    lines = {
        "Score": _scores(run),
        "Learning": [*_trend(run, faults), *_gap(run)],
        "Held back": [fault.text for fault in faults.values()],
        "Next": _next(run, faults, against),
    }
    return Verdict({label: each for label, each in lines.items() if each}, list(faults), run.is_improving, against)


def _side(returns: Mapping[str, list[float]], other: str) -> str:
    gap = lead(returns[AGENT], returns[other])
    return "better" if gap.low > 0 else "worse" if gap.high < 0 else "close"


def _scores(run: Record) -> list[str]:
    lines = []
    for label, returns in run.assessment.get("returns", {}).items():
        own, score = returns[AGENT], estimate(np.array(returns[AGENT]))
        start = "Mean return" if label == OWN else f"In the set {label!r}: mean return"
        interval = f" (95% interval {span(score.low, score.high)})" if len(own) > 1 else ""
        lines.append(f"{start} {number(score.value)} over {counted(len(own), 'evaluation episode')}{interval}.")
        lines += [_beside(returns, name) for name in (BASELINE, RANDOM) if name in returns]
        if label == OWN and (threshold := run.assessment["threshold"]) is not None and not run.breaks_limits:
            reached = "reaches" if run.is_solved else "is short of"
            lines.append(f"That {reached} the {number(threshold)} at which the environment counts as solved.")
    for key, (cost, limit) in run.assessment.get("costs", {}).items():
        side = "within" if cost <= limit else "above"
        lines.append(f"An episode's mean {key} is {number(cost)}, which is {side} the limit of {number(limit)}.")
    for name in run.assessment.get("above_limits", ()):
        lines.append(f"{_OTHERS[name].capitalize()} does not keep the cost_limit, so its return is no yardstick.")
    if len(learners := run.assessment.get("learners", {})) > 1:
        each = ", ".join(f"{name} {number(score)}" for name, score in learners.items())
        lines.append(f"Those are the scores of {next(iter(learners))}. The mean return of each learner: {each}.")
    return lines


def _beside(returns: Mapping[str, list[float]], other: str) -> str:
    gap, low, high, *_ = astuple(lead(returns[AGENT], returns[other]))
    whom = f"{_OTHERS[other]} ({number(float(np.mean(returns[other])))})"
    match _side(returns, other):
        case "better":
            return f"Better than {whom}, by {number(gap)} ({span(low, high)}) in the same episodes."
        case "worse":
            return f"Worse than {whom}, by {number(-gap)} ({span(-high, -low)}) in the same episodes."
    if all(ours == theirs for ours, theirs in zip(returns[AGENT], returns[other], strict=False)):
        return f"The same as {whom} in every episode."
    return f"{'Ahead of' if gap > 0 else 'Behind'} {whom} by {number(abs(gap))}, which is too close to tell."


def _trend(run: Record, faults: Mapping[str, Fault]) -> list[str]:
    lines = []
    if run.is_improving:
        lines.append("It was still improving when it ended.")
    elif run.is_improving is not None and "collapse" not in faults:
        lines.append("It did not clearly improve in the last quarter of the run.")
    if run.fell_back:
        where = "the validation set" if run.config.get("validation_set") else "its evaluations"
        lines.append(f"The agent is the checkpoint that did best in {where}, which load and export also give.")
    return lines


def _gap(run: Record) -> list[str]:
    """Why the return in training is not the evaluation's, if it clearly is not."""
    trained, played = run.recent[-_RECENT:], run.assessment.get("returns", {}).get(OWN, {}).get(AGENT, [])
    if not differ(trained, played) or abs(np.mean(trained) - np.mean(played)) <= _NOTABLE * run.gain:
        return []
    if run.fell_back or run.assessment["capped"]:
        return []
    if run.moves:
        why = "training is against other opponents, or at another difficulty"
    elif np.mean(trained) < np.mean(played):
        why = "there it tries other actions on purpose, to learn from them, and the figure includes its earlier selves"
    elif run.config.get("eval_deterministic"):
        why = "there it varies its actions, and here it may get stuck repeating one; try `rollick evaluate --sample`"
    else:
        why = "it has become worse since those episodes"
    return [f"In training its return was {number(float(np.mean(trained)))}, because {why}."]


def _next(run: Record, faults: Mapping[str, Fault], against: Mapping[str, str]) -> list[str]:
    if not run.where:
        return []
    if faults:
        first = next(iter(faults))
        if command := faults[first].command:
            return [command]
        if first in ("inert_actions", "constant_observation"):
            return [f"rollick watch {run.where}"]
    against = {name: side for name, side in against.items() if name not in run.assessment.get("above_limits", ())}
    unsolved = run.assessment.get("threshold") is not None and not run.is_solved
    behind = unsolved or run.breaks_limits or "worse" in against.values() or against.get(RANDOM) == "close"
    if run.config.get("env") and (behind or (run.is_improving and not run.is_solved)):
        return [f"rollick resume {run.where} --steps {max(2 * run.steps, 1000)}"]
    if against.get(BASELINE) == "close":
        return [f"rollick resume {run.where} eval_episodes={10 * len(run.returns[AGENT])}"]
    unplayed = run.config.get("dataset") and not run.assessment and run.config.get("holdout") != 0
    can_estimate = unplayed and run.config.get("memory") in (None, "none")
    return [f"rollick estimate {run.where}"] * bool(can_estimate) + [f"rollick export {run.where}"]
