"""Settings for learning a game of turns that hides nothing."""

from typing import Any

from rollick.auto.situation import Situation

ALGORITHMS = ("klent", "alphazero")

_RATES = {0: 2e-3, 3_000_000: 2e-3, 15_000_000: 6e-4, 60_000_000: 2e-4}
_ROWS = 4096  # of a rollout
_SEARCH_COST = 10  # how many of KLENT's steps one of AlphaZero's is worth


def suits(situation: Situation) -> bool:
    """Whether `auto` may take KLENT. It has no memory, no critic of its own, and one choice for each move."""
    task, given = situation.task, situation.given
    apart = situation.remembers or any(given.get(name) for name in ("central_critic", "critic_keys", "critic_arch"))
    return task.rivals and task.open_board and not (apart or given.get("init_from"))


def board_game(algo: str, situation: Situation) -> dict[str, Any]:
    task, searches = situation.task, algo == "alphazero"
    copies = situation.copies(128 if task.compiled else 32)
    rows = _ROWS // 2 if searches or not task.compiled else _ROWS
    rates = {step // (_SEARCH_COST if searches else 1): rate for step, rate in _RATES.items()}
    return {
        "n_envs": copies,
        "n_steps": max(rows // (copies * task.seats), 8),
        "learning_rate": situation.learning_rate(rates, 2e-3),
        # In the time of one step of a convolution, these layers take several.
        "encoder": "flatten",
        "net_arch": [256, 128],
        **({} if task.compiled or searches else {"n_epochs": 3}),
    }
