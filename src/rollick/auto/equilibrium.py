"""Settings for competitive games that may hide something, where good play needs chance."""

from typing import Any

from rollick.auto.boards import has_board
from rollick.auto.situation import Situation
from rollick.settings import piecewise

_ROWS = 1024  # of a rollout
_SHORT = 20  # decisions of a seat


def needs_chance(situation: Situation) -> bool:
    """Against opponents that the user names, the best response is what is wanted, and that needs none."""
    task, given = situation.task, situation.given
    is_self_play = not (given.get("policies") or given.get("ladder")) and given.get("self_play") is not False
    return task.zero_sum and not task.perfect_information and is_self_play


def mmd(situation: Situation) -> dict[str, Any]:
    task, copies = situation.task, situation.copies(32)
    is_short = task.ending != "cut" and (task.length or _SHORT + 1) <= _SHORT
    # Each decision pays for the barrier with a few poor moves, which a long game cannot afford as a short one can.
    share = min(4 / max(task.length or 100, 1), 1) ** 0.5
    barrier = {0: 0.06, 500_000: 0.03, 3_000_000: 0.015, 20_000_000: 0.008}
    return {
        "gamma": 1.0 if is_short else situation.discount(100),
        "n_envs": copies,
        "n_steps": max(_ROWS // (copies * (1 if task.turns else task.seats)), 8),
        "gae_lambda": 0.9,
        "learning_rate": situation.learning_rate({0: 2e-3, 500_000: 1e-3, 4_000_000: 3e-4}, 2e-3),
        "barrier_coef": piecewise({step: round(share * coef, 4) for step, coef in barrier.items()}).to_data(),
        # In a game of few situations every row pushes the same logits, which then swing and need more damping.
        "magnet_coef": 0.4 if task.inputs <= 16 else 0.1,
        "activation": "relu",
        **({"encoder": "board"} if has_board(situation) else {"net_arch": [256 if task.inputs > 64 else 128, 64]}),
        **({"log_std_init": -0.5} if task.continuous else {}),
    }
