"""From a task and a budget to an algorithm and its settings. Nothing here sees a name, an environment or a clock."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rollick.auto import boards
from rollick.auto.equilibrium import mmd, needs_chance
from rollick.auto.off_policy import off_policy
from rollick.auto.on_policy import on_policy
from rollick.auto.situation import DEAR, SLOW, Situation
from rollick.auto.task import Task

_ON_POLICY = ["ppo", "trpo", "a2c"]
_EVALUATION_STEPS = 2000
_EPSILON = ("exploration_initial_eps", "exploration_final_eps", "exploration_fraction", "exploration_steps")
#: Chosen settings that would alter what the user means by another, and so are left out if that is given.
_GIVES_WAY_TO = {
    "desired_kl": ("learning_rate", "kl_coef", "target_kl"),
    "normalize_rewards": ("ent_coef",),  # a given temperature is in the rewards' own units
    "min_entropy": ("ent_coef", "curriculum"),
    "center_entropy": ("ent_coef",),
    "target_entropy": ("ent_coef", "target_entropy_share"),
    "train_freq": ("gradient_steps",),
    "gradient_steps": ("train_freq",),
    "tau": ("target_update_interval", "target_network"),
    "target_update_interval": ("tau", "target_network"),
    "double_q": ("target_network",),
    "exploration_initial_eps": _EPSILON,
    "exploration_steps": _EPSILON,
    "critic_arch": ("net_arch",),
    "encoder": ("net_arch", "encoder_weights"),
    "eval_episodes": ("eval_every", "eval_sets", "cases"),
    "head": ("encoder", "init_from", "policies"),
    "self_play": ("policies", "ladder", "hierarchy"),
}
_REASONS = {
    "head": "one network scores every action, as each has a row in the observation",
    "self_play": "self-play, as one seat wins what the other loses",
}


@dataclass(frozen=True)
class Choice:
    algo: str
    settings: dict[str, Any]
    #: Lines for the run's header.
    reasons: list[str]


def choose(
    task: Task, steps: int | None, algorithms: Sequence[str], given: Mapping[str, Any] = {}, *, named: bool = False
) -> Choice:
    """The best of `algorithms` for a budget of `steps` or for none, and the settings that are not `given`.

    A `named` algorithm is the only one. It gets its own settings, but, unless it is made for games, not more copies
    or another kind of play.
    """
    situation = Situation(task, steps, given, named and algorithms[0] not in boards.ALGORITHMS)
    ranked, why = _ranked(situation)
    algo = next((name for name in ranked if name in algorithms), algorithms[0])
    if not named:
        situation.reasons.append(f"{algo}, as {why if algo == ranked[0] else 'the given settings call for it'}")
    recipe = boards.board_game if algo in boards.ALGORITHMS else on_policy if algo in _ON_POLICY else off_policy
    settings = (mmd(situation) if algo == "mmd" else recipe(algo, situation)) | _stopping(algo, situation)
    if situation.has_motors and task.inputs > 40:
        settings["damp_spikes"] = True  # dozens of contact forces would drown the joints' readings
    if task.items and not named:
        settings["head"] = "parametric"
    if algo == "mmd" and needs_chance(situation):
        settings["self_play"] = {"mirror": 1.0}  # earlier snapshots would pull it away from the equilibrium
    elif task.rivals and not situation.named:
        settings["self_play"] = {"mirror": 1.0} if algo in boards.ALGORITHMS else True
    if situation.named or (task.copies or 1) > 1:
        del settings["n_envs"]
    kept = {key: each for key, each in settings.items() if given.keys().isdisjoint([key, *_GIVES_WAY_TO.get(key, ())])}
    return Choice(algo, kept, situation.reasons + [reason for name, reason in _REASONS.items() if name in kept])


def _ranked(situation: Situation) -> tuple[list[str], str]:
    """The algorithms that can do the task, best first, and what speaks for the first."""
    task, steps = situation.task, situation.steps
    by_value = [] if task.continuous else ["dqn", "rainbow"]
    by_actor = [] if not task.bounded else ["sac"] if task.categories else ["sac", "td3", "ddpg"]
    fresh_first, replay_first = _ON_POLICY + by_actor + by_value, by_actor + by_value + _ON_POLICY
    if boards.suits(situation):
        return ["klent", "alphazero", *fresh_first], "two rivals take turns, and nothing is hidden"
    if needs_chance(situation):
        return ["mmd", *fresh_first], "the game may hide something, and then good play needs chance"
    if situation.is_game or situation.given.get("collectors"):
        return fresh_first, "several players or machines need fresh experience"
    if situation.relabels and (by_value or by_actor):
        return by_value + by_actor + _ON_POLICY, "replay can learn from every goal that was reached"
    if task.pictures != "none":
        return fresh_first, "replaying a picture costs more than playing it"
    if task.sets and situation.cost < SLOW:
        return fresh_first, "replaying a set or a text costs more than playing it"
    if situation.remembers or not by_actor:
        return fresh_first, "it trains a memory" if situation.remembers else "the actions have no bounds"
    if situation.cost >= (SLOW if task.items else DEAR):  # every item costs as much to replay as a row
        cost = f"a step takes {situation.cost * 1000:.2g} ms" if steps is None else f"the budget is {steps:,} steps"
        return replay_first, f"{cost}, so each step is learned from many times"
    if task.sparse:
        return by_value + by_actor + _ON_POLICY, "a rare reward must be kept once it is found"
    if situation.is_control and not task.compiled and (steps or 0) <= 5_000_000:
        return replay_first, "many readings and long episodes would take millions of fresh steps"
    return fresh_first, "steps are cheap, so fresh ones are worth more than replayed ones"


def _stopping(algo: str, situation: Situation) -> dict[str, Any]:
    """How long a run with no budget may go on, and how long without improving."""
    task, cost = situation.task, situation.task.cost or 0.0
    if task.pictures == "screen":
        minutes, patience = 60, 2_000_000
    elif task.pictures == "board" or situation.is_game:
        minutes, patience = 10, 2_000_000
    elif situation.is_control:
        minutes, patience = 10, 2_000_000 if algo in _ON_POLICY else 300_000 if task.continuous else 100_000
    elif task.sets:
        minutes, patience = 5, 300_000 if algo in _ON_POLICY else 50_000
    elif algo in _ON_POLICY:
        minutes, patience = 1, 1_000_000 if situation.is_long else 300_000
    else:
        minutes, patience = 2, 50_000
    settings = {}
    if cost >= SLOW:
        minutes = max(minutes, min(max(math.ceil(10_000 * cost / 60), 10), 60))
        patience = min(patience, 50_000 if situation.is_control or situation.is_long else 5000)
        settings["report_every"] = 1000 if cost < 10 * SLOW else 100
    if situation.cost >= SLOW and task.length and not situation.named:
        settings["eval_episodes"] = min(max(400 // task.length, 4), 10)
    elif task.length and situation.given.get("cost_limit") not in (None, {}):
        # The best policy is the nearest to its limit, and among few episodes that would be one which breaks it.
        settings["eval_episodes"] = max(_episodes_in(5 * _EVALUATION_STEPS, situation), 10)
    elif task.length and not (situation.named or situation.is_game):
        # Ten episodes often miss a fall that comes in one of twenty, and ten short ones are mostly luck.
        falls = minutes == 1 and task.ending == "early" and situation.steps is None
        settings["eval_episodes"] = max(_episodes_in(_EVALUATION_STEPS, situation), 30 if falls else 10)
    return settings | {"patience": patience, "max_time": 60 * minutes}


def _episodes_in(steps: int, situation: Situation) -> int:
    """The episodes of good play that fit in these steps, and in a fiftieth of the budget."""
    task = situation.task
    return min(int(min(steps, (situation.steps or math.inf) / 50) / (task.horizon or 4 * (task.length or 1))), 200)
