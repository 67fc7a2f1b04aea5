"""The usual reasons why an agent is not better, each recognised in what its run recorded."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rollick.diagnosis.evidence import AGENT, BASELINE, RANDOM, UNINFORMATIVE
from rollick.diagnosis.record import Record, lead
from rollick.processes import quoted
from rollick.text import number

_HORIZONS = 3  # after which a reward counts for a twentieth
_COLLAPSE = 0.3  # of the whole gain
_OVERFIT = 0.5  # of the lead over random play


@dataclass(frozen=True)
class Fault:
    """What was seen and what to do, with the command for that if there is one."""

    text: str
    command: str | None = None


def find_faults(run: Record) -> dict[str, Fault]:
    """By name, the most basic first. A task that is solved has nothing holding it back."""
    found = {}
    for name, look in _CHECKS.items():
        if (name in ("collapse", "overfitting") or not run.is_solved) and (fault := look(run)):
            found[name] = fault
    for cause, symptoms in _EXPLAINS.items():
        found = {name: fault for name, fault in found.items() if cause not in found or name not in symptoms}
    return found


def _again(run: Record, settings: str) -> str:
    return f"rollick train {quoted(f'{run.folder}/config.yaml')} {settings}"


def _endless(run: Record) -> Fault | None:
    capped, played = run.assessment.get("capped", 0), len(run.returns.get(AGENT, ()))
    if not capped or 2 * capped < played:
        return None
    return Fault(
        f"Episodes do not end: {capped} of {played} were cut off after {run.config['eval_max_steps']:,} steps, so the "
        "score depends on that limit, and the agent seldom sees a fresh start. Give episodes a length.",
        _again(run, "max_episode_steps=1000"),
    )


def _no_reward(run: Record) -> Fault | None:
    trained = run.series("mean_return")[1]
    best = run.summary.get("results", {}).get("best_return")
    if not run.evidence.get("constant_reward") or (len(trained) and best is not None and best > trained.min() + 1e-9):
        return None
    return Fault(
        "The reward never changed, in training or here, so nothing told the agent what is good. If there is a goal, "
        "it was never reached: pay for progress towards it, start nearer to it, or add curiosity.",
        _again(run, "motivation=rnd"),
    )


def _inert_actions(run: Record) -> Fault | None:
    if not run.evidence.get("inert_actions"):
        return None
    return Fault(
        "The actions change nothing: the agent and random play met the very same observations and rewards. "
        "See that the environment's step uses the action that it is given."
    )


def _constant_observation(run: Record) -> Fault | None:
    if not run.evidence.get("constant_observation"):
        return None
    return Fault(
        "The observation never changes, so the agent can only do the same thing at every step. "
        "See that the environment returns its current state."
    )


def _blind(run: Record) -> Fault | None:
    share, explained = run.evidence.get("predictability"), run.series("explained_variance")[1][-3:]
    remembers = run.config.get("memory") not in (None, "none")
    if share is None or share > UNINFORMATIVE or (len(explained) and explained.mean() > 0.3):
        return None
    # Noisy rewards hide from a regression what the agent has found in far more steps.
    blindfolded = run.evidence.get("blindfolded")
    if run.beats_random and (blindfolded is None or lead(run.returns[AGENT], blindfolded).low > 0):
        return None
    return Fault(
        "The observations do not seem to predict the rewards that follow. Add the readings that a person would need "
        "for this task" + ("." if remembers else ", or give the agent a memory if earlier ones matter."),
        None if remembers else _again(run, "memory=gru"),
    )


def _short_horizon(run: Record) -> Fault | None:
    gamma, evidence, length = run.config.get("gamma"), run.evidence, run.assessment.get("length", 0)
    if not evidence or not isinstance(gamma, int | float) or length * (1 - gamma) <= _HORIZONS:
        return None
    horizon, early, late = 1 / (1 - gamma), evidence["early"], evidence["late"]
    hasty = [
        name
        for name in (BASELINE, RANDOM)
        if name in early and lead(early[AGENT], early[name]).low > 0 > lead(late[AGENT], late[name]).high
    ]
    if (evidence["wait"] or 0) > _HORIZONS * horizon:
        seen = f"a reward comes about {evidence['wait']:,.0f} steps after a decision"
    elif hasty and lead(run.returns[AGENT], run.returns[hasty[0]]).value < 0.5 * run.gain:
        seen = f"it starts episodes better than {hasty[0].replace(RANDOM, 'random play')} and ends them worse"
    else:
        return None
    return Fault(
        f"The agent looks only about {horizon:,.0f} steps ahead (gamma={gamma:g}), and {seen}. Let it look further.",
        _again(run, f"gamma={round(1 - 1 / length, 5):g}"),
    )


def _stuck_actions(run: Record) -> Fault | None:
    if not (stuck := run.evidence.get("stuck_actions")):
        return None
    named = ", ".join(f"{name} at {number(bound)}" for name, bound in stuck[:3]) + " and others" * (len(stuck) > 3)
    return Fault(
        f"An action stays at its limit whatever happens: {named}. Either more of it always pays, and the range is too "
        "narrow or the reward lacks its cost, or the agent has stopped trying anything else."
    )


def _collapse(run: Record) -> Fault | None:
    steps, scores = run.curve
    if run.config.get("validation_set"):
        return None  # it is there to choose an earlier checkpoint
    if len(scores) < 4:
        return None
    # One high point may be luck, so the peak is a mean of neighbours.
    peaks, last = np.convolve(scores, np.ones(2) / 2, "valid"), scores[-2:].mean()
    if peaks.max() - last <= max(_COLLAPSE * run.gain, 5 * run.noise):
        return None
    text = (
        f"It got worse: the return was {number(peaks.max())} at step {steps[peaks.argmax() + 1]:,}, and "
        f"{number(last)} at the end. A lower learning_rate makes this rarer."
    )
    if run.fell_back:
        return Fault(text)
    return Fault(f"{text} Try the best checkpoint.", f"rollick evaluate {run.where} --checkpoint best")


def _overfitting(run: Record) -> Fault | None:
    held_out = run.series("held_out_loss")[1]
    lowest = held_out.min(initial=np.inf)
    clones = not run.config.get("beta")  # one that prefers the better actions is meant to depart from its log
    if clones and len(held_out) > 3 and held_out[-1] - lowest > 0.5 * max(held_out[0] - lowest, abs(lowest)):
        return Fault(
            "It has learned its data set by heart: its error on episodes that were held out fell to "
            f"{number(lowest)} and then rose to {number(held_out[-1])}. Use more data, or fewer steps."
        )
    if not run.beats_random:
        return None
    own = lead(run.returns[AGENT], run.returns[RANDOM])
    for name, returns in list(run.assessment["returns"].items())[1:]:
        other = lead(returns[AGENT], returns[RANDOM])
        if other.value < _OVERFIT * own.value and other.high < own.low:
            return Fault(
                f"What it learned does not carry over: it gains {number(own.value)} over random play where it trained, "
                f"and {number(other.value)} in the set {name!r}. Train on more, and more varied, cases."
            )
    return None


_CHECKS: dict[str, Callable[[Record], Fault | None]] = {
    "inert_actions": _inert_actions,
    "endless_episodes": _endless,
    "no_reward": _no_reward,
    "constant_observation": _constant_observation,
    "short_horizon": _short_horizon,
    "uninformative_observation": _blind,
    "collapse": _collapse,
    "overfitting": _overfitting,
    "stuck_actions": _stuck_actions,
}
#: A fault that accounts for others is named in their place.
_EXPLAINS = {
    "inert_actions": ("uninformative_observation", "stuck_actions", "short_horizon"),
    "no_reward": ("stuck_actions",),
    "constant_observation": ("uninformative_observation",),
    "stuck_actions": ("uninformative_observation",),
    "short_horizon": ("uninformative_observation", "stuck_actions"),
}
