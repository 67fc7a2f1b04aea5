"""Plays random actions and the user's baseline beside a run's agent. A verdict only reads what this returns."""

import math
import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np

from rollick.config.config import Config
from rollick.config.variants import OWN
from rollick.diagnosis.evidence import AGENT, BASELINE, RANDOM, UNINFORMATIVE, Trajectories, weigh
from rollick.diagnosis.record import lead
from rollick.evaluation.entrants import Entrant
from rollick.evaluation.evaluator import EvaluationSuite
from rollick.evaluation.play import USUAL_SEED
from rollick.evaluation.results import Evaluation
from rollick.policies import Policy
from rollick.seeds import generator

# Of random play
_FEWEST_EPISODES = 3
_ENOUGH_STEPS, _MOST_STEPS = 1200, 20_000


def assess(
    config: Config,
    policies: Mapping[str, Policy],
    evaluation: Evaluation,
    followed: Trajectories,
    steps: int,
    in_training: bool = False,
) -> dict[str, Any]:
    """The assessment of a run at `steps`, as JSON values, from its `evaluation` and what was `followed` in it."""
    run = config.run
    playing = [name for name in evaluation.results if name in policies]  # as opposed to opponents
    learners = [name for name in playing if config.players.get(name, config.default_player).settings.learns]
    own = evaluation.results[learners[0]]
    found: dict[str, Any] = {
        "steps": steps,
        "threshold": _threshold(config),
        "length": float(own["length"].mean()),
        "costs": {key: [cost, evaluation.limits[key]] for key, cost in evaluation.costs.items()},
        "above_limits": [],  # of the other players
        "capped": evaluation.capped,
        "learners": {name: float(evaluation.results[name]["return"].mean()) for name in learners},
        "returns": {},
    }
    # Where the others cannot be played here, or have no seat of their own, the agent's scores stand alone.
    rivals = {} if run.remote_evaluation or run.hierarchy else _rivals(config, policies[learners[0]])
    played = {AGENT: followed}

    def play(task: Config, player: Any, label: str, observers: list[Trajectories], **limits: Any) -> Evaluation:
        suite = EvaluationSuite(
            task, policies, run.eval_deterministic, only=[label], in_training=in_training, stand_in=player
        )
        with closing(suite), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* were cut off")
            return suite.run(USUAL_SEED, observers=observers, **limits)

    for label, each in (({OWN: evaluation} if run.env else {}) | evaluation.sets).items():
        results = each.results.get(learners[0], own)
        found["returns"][label] = returns = {AGENT: results["return"].tolist()}
        for name, (task, player) in rivals.items():
            limits = _limits_of_random(results["length"], config, label, steps) if name == RANDOM else {}
            observers = [played.setdefault(name, Trajectories())] if len(found["returns"]) == 1 else []
            theirs = play(task, player, label, observers, **limits)
            returns[name] = theirs.returns.tolist()
            if observers and not theirs.within_limits:
                found["above_limits"].append(name)
    if rivals and all(each.episodes for each in played.values()):
        found["evidence"] = evidence = weigh(followed.seat, {name: each.episodes for name, each in played.items()})
        label, returns = next(iter(found["returns"].items()))
        seems_blind = evidence["predictability"] is not None and evidence["predictability"] <= UNINFORMATIVE
        if seems_blind and not followed.seat.masked and lead(returns[AGENT], returns[RANDOM]).low > 0:
            evidence["blindfolded"] = play(
                config, _blindfolded(followed), label, [], max_steps=config.run.cap(int(own["length"].max()))
            ).returns.tolist()
    return found


def _blindfolded(agent: Trajectories) -> Callable[[Any], Any]:
    """A player that takes the agent's actions as often as it did, but without looking."""
    commands, random = [each for episode in agent.episodes for each in episode.commands], generator(USUAL_SEED)
    return lambda _: agent.seat.action.unpack(commands[random.integers(len(commands))])


def _rivals(config: Config, policy: Policy) -> dict[str, tuple[Config, Any]]:
    """Each player, and the task as it meets it."""
    rivals: dict[str, tuple[Config, Any]] = {RANDOM: (config, "random")}
    if (part := config.run.baseline) is not None:
        with config.guard():
            is_file = not part.options and os.path.exists(os.path.expanduser(part.name))
            baseline = Entrant.of(part.name if is_file else part, trust=config.trust)
        rivals[BASELINE] = baseline.adapt(config, Entrant(AGENT, policy, config), {}), baseline.player
    return rivals


def _threshold(config: Config) -> float | None:
    """The return at which a registered environment counts as solved, unless the run has changed its rules."""
    run = config.run
    if run.env is None or run.env_kwargs or run.wrappers or run.max_episode_steps:
        return None
    spec = gymnasium.registry.get(run.env.name.rpartition(":")[2].removeprefix("rollick/"))
    return None if spec is None else spec.reward_threshold


def _limits_of_random(lengths: np.ndarray, config: Config, label: str, steps: int) -> dict[str, int]:
    """It plays more episodes than the agent where they are short and steps are cheap, and fewer if they are long."""
    limits = {"max_steps": config.run.cap(int(lengths.max()))}
    if label == OWN and not config.run.cases:
        length = max(float(lengths.mean()), 1)
        most, enough = max(int(_MOST_STEPS / length), _FEWEST_EPISODES), min(_ENOUGH_STEPS, steps / 20) / length
        limits["episodes"] = max(min(len(lengths), most), math.ceil(enough))
    return limits
