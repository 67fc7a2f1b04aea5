"""Settings for competitive games that may hide something, where good play needs chance."""

from collections.abc import Mapping
from typing import Any

from rollick.auto.boards import has_board
from rollick.auto.situation import Situation
from rollick.settings import piecewise

_FEW_INPUTS = 16
_HAND, _SHORT = 8, 20  # decisions of a seat


def needs_chance(situation: Situation) -> bool:
    """Against opponents that the user names, the best response is what is wanted, and that needs none."""
    task, given = situation.task, situation.given
    is_self_play = not (given.get("policies") or given.get("ladder")) and given.get("self_play") is not False
    return task.zero_sum and not task.perfect_information and is_self_play


def mmd(situation: Situation) -> dict[str, Any]:
    task, copies = situation.task, situation.copies(32)
    is_short = task.ending != "cut" and (task.length or _SHORT + 1) <= _SHORT
    is_like_poker = task.inputs > _FEW_INPUTS and (task.length or _HAND + 1) <= _HAND
    rows, settings = (_many_rare_situations if is_like_poker else _usual)(situation)
    network = {"encoder": "board"} if has_board(situation) else {"net_arch": [256 if task.inputs > 64 else 128, 64]}
    return {
        "gamma": 1.0 if is_short else situation.discount(100),
        "gae_lambda": 0.9,
        "n_envs": copies,
        "n_steps": max(rows // (copies * (1 if task.turns else task.seats)), 8),
        "activation": "relu",
        **settings,
        **network,
        **({"log_std_init": -0.5} if task.continuous else {}),
    }


def _usual(situation: Situation) -> tuple[int, dict[str, Any]]:
    """The rows of a rollout, and the settings."""
    return 1024, {
        "learning_rate": situation.learning_rate({0: 2e-3, 500_000: 1e-3, 4_000_000: 3e-4}, 2e-3),
        "barrier_coef": _affordable({0: 0.06, 500_000: 0.03, 3_000_000: 0.015, 20_000_000: 0.008}, situation),
        # In a game of few situations every row pushes the same logits, which then swing and need more damping.
        "magnet_coef": 0.4 if situation.task.inputs <= _FEW_INPUTS else 0.1,
    }


def _many_rare_situations(situation: Situation) -> tuple[int, dict[str, Any]]:
    """They drown in the noise of small batches, and their mix swings slowly unless entropy damps it."""
    barrier = {0: 0.05, 500_000: 0.03, 3_000_000: 0.012, 8_000_000: 0.007, 30_000_000: 0.004}
    return 4096, {
        "batch_size": 512,
        "learning_rate": situation.learning_rate({0: 3e-3, 500_000: 1.5e-3, 4_000_000: 6e-4, 20_000_000: 3e-4}, 3e-3),
        "ent_coef": _affordable({0: 0.06, 2_000_000: 0.04, 6_000_000: 0.025, 30_000_000: 0.015}, situation),
        "barrier_coef": _affordable(barrier, situation),
        "magnet_lag": 0.3,
        **({"normalize_observations": False} if situation.task.unit_range else {}),
    }


def _affordable(weights: Mapping[int, float], situation: Situation) -> Any:
    """Each decision pays for exploring with a few poor moves, which a long game cannot afford as a short one can."""
    share = min(4 / max(situation.task.length or 100, 1), 1) ** 0.5
    return piecewise({step: round(share * weight, 4) for step, weight in weights.items()}).to_data()
