"""Settings for competitive games that may hide something, where good play needs chance."""

from collections.abc import Mapping
from typing import Any

from rollick.auto.boards import has_board
from rollick.auto.situation import Situation
from rollick.settings import piecewise

_FEW_INPUTS = 16
_SHORT = 20  # decisions of a seat


def needs_chance(situation: Situation) -> bool:
    """Against opponents that the user names, the best response is what is wanted, and that needs none."""
    task, given = situation.task, situation.given
    is_self_play = not (given.get("policies") or given.get("ladder")) and given.get("self_play") is not False
    return task.zero_sum and not task.perfect_information and is_self_play


def mmd(situation: Situation) -> dict[str, Any]:
    task, copies = situation.task, situation.copies(32)
    is_short = task.ending != "cut" and (task.length or _SHORT + 1) <= _SHORT
    # Each decision pays for exploring with a few poor moves, which a long game cannot afford as a short one can.
    share = min(4 / max(task.length or 100, 1), 1) ** 0.5
    rows, rates = 1024, {0: 2e-3, 500_000: 1e-3, 4_000_000: 3e-4}
    settings: dict[str, Any] = {
        "barrier_coef": _scaled({0: 0.06, 500_000: 0.03, 3_000_000: 0.015, 20_000_000: 0.008}, share)
    }
    if has_board(situation):
        settings["encoder"] = "board"
    elif task.inputs <= _FEW_INPUTS:
        # In a game of few situations every row pushes the same logits, which then swing and need more damping.
        settings |= {"net_arch": [128, 64], "magnet_coef": 0.4}
    else:
        # In one of many, the rare ones drown in the noise of small batches, and swing slowly unless entropy damps them.
        rows, rates = 4096, {0: 3e-3, 500_000: 1.5e-3, 4_000_000: 6e-4, 20_000_000: 3e-4}
        settings = {
            "net_arch": [256 if task.inputs > 64 else 128, 64],
            "batch_size": 512,
            "magnet_lag": 0.3,
            "ent_coef": _scaled({0: 0.06, 2_000_000: 0.04, 6_000_000: 0.025, 30_000_000: 0.015}, share),
            "barrier_coef": _scaled(
                {0: 0.05, 500_000: 0.03, 3_000_000: 0.012, 8_000_000: 0.007, 30_000_000: 0.004}, share
            ),
            **({"normalize_observations": False} if task.unit_range else {}),
        }
    return settings | {
        "gamma": 1.0 if is_short else situation.discount(100),
        "n_envs": copies,
        "n_steps": max(rows // (copies * (1 if task.turns else task.seats)), 8),
        "gae_lambda": 0.9,
        "learning_rate": situation.learning_rate(rates, rates[0]),
        "activation": "relu",
        **({"log_std_init": -0.5} if task.continuous else {}),
    }


def _scaled(points: Mapping[int, float], share: float) -> Any:
    return piecewise({step: round(share * value, 4) for step, value in points.items()}).to_data()
