"""Settings for learning from a replay buffer."""

import math
from typing import Any

from rollick.auto.situation import DEAR, SLOW, Situation

_BATCH, _SEQUENCE = 128, 8
#: By gradient step.
_RATES = {0: 3e-3, 3000: 3e-3, 30_000: 1e-3, 300_000: 3e-4}


def off_policy(algo: str, situation: Situation) -> dict[str, Any]:
    task, horizon = situation.task, _horizon(situation)
    settings: dict[str, Any] = {
        "gamma": situation.discount(horizon),
        "normalize_rewards": True,
        "n_envs": situation.copies(1 if situation.cost >= DEAR else 4),
        **({"ent_coef_init": 0.01} if algo == "sac" else {}),  # 1 would swamp normalised rewards
    }
    # These batches are far dearer than a row of numbers, or are no replay at all.
    if (
        task.pictures != "none"
        or (situation.remembers and algo in ("dqn", "rainbow"))
        or situation.count("buffer_size") == 0
    ):
        return settings
    rows = _rows_per_step(situation)
    period, updates = max(_BATCH // rows, 1), max(rows // _BATCH, 1)
    rates = {count * period // updates: rate for count, rate in _RATES.items()}
    settings |= _warm_up(situation) | {
        "batch_size": _BATCH,
        "train_freq": period,
        "gradient_steps": updates,
        # The later actions in a return are exploratory, which biases it. That pays only where values must travel far.
        "n_steps": 1 if horizon < 100 else 3 if task.continuous >= 3 else min(horizon // 25, 8),
        "learning_rate": situation.learning_rate(rates, 3e-3 if horizon < 100 else 2e-3),
        "net_arch": [128, 128] if task.inputs > 40 else [64, 64],
    }
    if situation.remembers:
        settings |= {"batch_size": _BATCH // _SEQUENCE, "sequence_length": _SEQUENCE, "memory_size": 32}
    if situation.relabels:
        settings |= {"n_steps": 1}
        if task.categories:
            settings |= {"net_arch": [128], "compare_goals": True, "random_actions": "independent"}
    if algo in ("dqn", "rainbow"):
        settings |= {"loss": "mse", "double_q": True, "target_update_interval": period, "tau": 0.02 * updates}
        fall = min(5000 * period // updates, (situation.steps or 10**9) // 3 + 2)
        epsilon = {"exploration_initial_eps": 0.05 if task.sparse else 0.5, "exploration_steps": fall}
        return settings | (epsilon if algo == "dqn" else {})
    if task.inputs + task.continuous > 12:
        settings["critic_arch"] = [256, 256] if task.inputs > 100 else [128, 128]
    return settings | {"tau": 0.02} | ({"policy_delay": 2} if algo == "sac" else {})


def _horizon(situation: Situation) -> int:
    """Shorter than on-policy, as each further step of it is one more bootstrap for errors to grow in."""
    task, length = situation.task, situation.task.horizon or 0
    if situation.relabels:
        return min(max(length // 5, 10), 50)
    if situation.is_long:
        return length // 2
    if not (length or task.length or task.sparse) and situation.cost >= SLOW:
        return 50  # no episode has been seen to end, and few steps teach only what follows soon
    if task.ending == "early" or task.sparse or not length:
        return 100 if task.continuous else min(max(length // 5, 100), 200)
    return min(max(length // 5, min(length, 50) if task.ending == "fixed" else 0, 20), 100)


def _rows_per_step(situation: Situation) -> int:
    """Learning from a row takes about a microsecond, so a dear step gets about as long as it took."""
    return 2 ** round(math.log2(min(situation.cost * 1e6, 256))) if situation.cost >= DEAR else 32


def _warm_up(situation: Situation) -> dict[str, Any]:
    task, motors = situation.task, situation.is_control and situation.task.continuous > 0
    steps = 500 if situation.cost >= SLOW else 5000 if motors else 1000
    if situation.has_head_start and not motors:
        steps = 500 if task.sparse else 100  # a rule finds a rare reward at once
    elif task.sparse and not situation.relabels:
        steps = 2000 if situation.cost >= SLOW else 10_000
        situation.reasons.append("random controllers explore first, as random actions hardly change the reward")
    return {
        "learning_starts": steps if situation.steps is None else min(steps, situation.steps // 4),
        # A body whose motors are held in place only falls over.
        "random_actions": "reactive" if task.sparse and not situation.relabels else "independent" if motors else "held",
    }
