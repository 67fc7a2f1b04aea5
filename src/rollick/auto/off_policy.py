"""Settings for learning from a replay buffer."""

import math
from typing import Any

from rollick.auto.situation import DEAR, SLOW, Situation

_BATCH, _SEQUENCE, _NARROW = 128, 8, 64
#: By gradient step.
_RATES = {0: 3e-3, 3000: 3e-3, 30_000: 1e-3, 300_000: 3e-4}


def off_policy(algo: str, situation: Situation) -> dict[str, Any]:
    task, horizon = situation.task, _horizon(situation)
    settings: dict[str, Any] = {
        "gamma": situation.discount(horizon),
        "normalize_rewards": True,
        "n_envs": situation.copies(1 if situation.cost >= (SLOW if situation.has_motors else DEAR) else 4),
        **({"ent_coef_init": 0.01} if algo == "sac" else {}),  # 1 would swamp normalised rewards
    }
    # These batches are far dearer than a row of numbers, or are no replay at all.
    if (
        task.pictures != "none"
        or (situation.remembers and algo in ("dqn", "rainbow"))
        or situation.count("buffer_size") == 0
    ):
        return settings
    rows, tau = _rows_per_step(situation), 0.02
    if task.categories and (situation.steps or 0) >= 4000 and rows > 64 and not (task.sparse or situation.relabels):
        # Each category's value rests on its own few rewards, whose noise more updates would learn by heart.
        rows, tau = 64, tau * rows / 64  # values must still travel as far
    wide = situation.has_motors and _critic_width(situation) > _NARROW
    period, updates = max(_BATCH // rows, 1), max(rows // _BATCH, 1)
    rates = {count * period // updates: rate for count, rate in _RATES.items()}
    settings |= _warm_up(situation) | {
        "batch_size": _BATCH,
        "train_freq": period,
        "gradient_steps": updates,
        "n_steps": _return_steps(situation, horizon),
        "learning_rate": situation.learning_rate(rates, 1e-3 if wide else 3e-3 if horizon < 100 else 2e-3),
        "net_arch": [128, 128] if task.inputs > 40 or (wide and task.continuous >= 6) else [64, 64],
    }
    if situation.remembers:
        settings |= {"batch_size": _BATCH // _SEQUENCE, "sequence_length": _SEQUENCE, "memory_size": 32}
    if situation.relabels:
        settings |= {"n_steps": 1}
        if task.categories:
            settings |= {"net_arch": [128], "compare_goals": True, "random_actions": "independent"}
    if algo in ("dqn", "rainbow"):
        settings |= {"loss": "mse", "double_q": True, "target_update_interval": period, "tau": tau * updates}
        if not situation.relabels:
            settings["dueling"] = True  # with a long horizon, the actions differ by far less than the states
        fall = min(5000 * period // updates, (situation.steps or 10**9) // 3 + 2)
        epsilon = {"exploration_initial_eps": 0.05 if task.sparse else 0.5, "exploration_steps": fall}
        return settings | (epsilon if algo == "dqn" else {})
    if (width := _critic_width(situation)) > _NARROW:
        settings["critic_arch"] = [width, width]
    if algo != "sac":
        return settings | {"tau": tau}
    settings |= {"tau": tau, "policy_delay": 2, "center_entropy": True}
    if situation.has_motors and not (task.categories or situation.is_game):
        # A body that narrows its noise early keeps the first gait that it finds.
        start = 0.01 if task.ending == "early" else 0.05
        settings |= {"target_entropy": -task.continuous / 2, "ent_coef_init": start}
    return settings


def _critic_width(situation: Situation) -> int:
    task = situation.task
    if task.inputs > 100 and situation.cost >= SLOW:
        return 256
    return 128 if task.inputs + task.continuous > 12 else _NARROW


def _return_steps(situation: Situation, horizon: int) -> int:
    """The later actions in a return are exploratory, which biases it. That pays only where values must travel far."""
    task, falls = situation.task, situation.task.ending == "early"
    if horizon < 100 or (situation.has_motors and not falls):
        return 1
    if falls and situation.cost >= SLOW and not (task.limit or task.sparse or situation.is_control):
        return 1  # each further reward adds its noise, which few steps cannot average out
    # Where one careless action can end an episode, long returns blame the careful ones before it.
    return 3 if task.continuous >= 3 or (falls and not task.sparse) else min(horizon // 25, 8)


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
    """A step is learned from for about as long as it took. In narrow networks, a row takes a microsecond."""
    task, width = situation.task, _critic_width(situation)
    if situation.steps is None and width > _NARROW and situation.has_motors:
        row = 1e-6 * width * (width + task.inputs) / _NARROW**2
        return 2 ** int(math.log2(min(max(situation.cost / row, 16), 256)))
    return 2 ** int(math.log2(min(situation.cost * 1e6, 256))) if situation.cost >= DEAR else 32


def _warm_up(situation: Situation) -> dict[str, Any]:
    task, motors = situation.task, situation.has_motors
    slow, quick = (500, 5000) if motors else (200, 1000)
    steps = max(slow, (situation.steps or 0) // 16) if situation.cost >= SLOW else quick
    if situation.has_head_start and not motors:
        steps = 500 if task.sparse else 100  # a rule finds a rare reward at once
    elif task.sparse and not situation.relabels:
        steps = 2000 if situation.cost >= SLOW else 5000 if (task.cost or 0) >= DEAR / 3 else 10_000
        situation.reasons.append("random controllers explore first, as random actions hardly change the reward")
    return {
        "learning_starts": steps if situation.steps is None else min(steps, situation.steps // 4),
        # A body whose motors are held in place only falls over.
        "random_actions": "reactive" if task.sparse and not situation.relabels else "independent" if motors else "held",
    }
