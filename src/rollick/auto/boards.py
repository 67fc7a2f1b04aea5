"""Settings for learning a game of turns that hides nothing."""

import math
from typing import Any

from rollick.auto.situation import Situation

ALGORITHMS = ("klent", "alphazero")

_RATES = {0: 2e-3, 3_000_000: 2e-3, 15_000_000: 6e-4, 60_000_000: 2e-4}
_ROWS = 4096  # of a rollout
# How many steps of KLENT with an MLP one step is worth: with a search, and with the board network.
_SEARCH_WORTH, _BOARD_WORTH = 10, 4
_SMALLEST_BOARD = 25  # numbers; an MLP learns tic-tac-toe by heart sooner


def suits(situation: Situation) -> bool:
    """Whether `auto` may take KLENT. It has no memory, no critic of its own, and one choice for each move."""
    task, given = situation.task, situation.given
    apart = situation.remembers or any(given.get(name) for name in ("central_critic", "critic_keys", "critic_arch"))
    return task.rivals and task.open_board and not (apart or given.get("init_from"))


def has_board(situation: Situation) -> bool:
    """Whether the board network is to read the observation. Layers that the user gives are meant for another."""
    task = situation.task
    is_own = situation.remembers or not situation.given.keys().isdisjoint(("net_arch", "encoder", "encoder_weights"))
    is_grid = task.pictures == "board" and task.inputs >= _SMALLEST_BOARD and not task.sets
    return task.turns and is_grid and not is_own


def board_game(algo: str, situation: Situation) -> dict[str, Any]:
    task, searches, on_board = situation.task, algo == "alphazero", has_board(situation)
    copies = situation.copies(32 if not task.compiled else 64 if on_board else 128)
    rows = _ROWS // 2 if searches or on_board or not task.compiled else _ROWS
    worth = (_SEARCH_WORTH if searches else 1) * (_BOARD_WORTH if on_board else 1)
    settings = {
        "n_envs": copies,
        "n_steps": max(rows // (copies * task.seats), 8),
        "learning_rate": situation.learning_rate({step // worth: rate for step, rate in _RATES.items()}, 2e-3),
        **({"encoder": "board", "batch_size": 128} if on_board else {"encoder": "flatten", "net_arch": [256, 128]}),
    }
    if searches:
        return settings
    # With few moves, the same weight would leave self-play too few different games.
    entropy_weight = min(max(0.3 / math.log(max(task.categories, 2)), 0.1), 0.15)
    reuse = {} if task.compiled else {"n_epochs": 2 if on_board else 3}
    return settings | {"dueling": True, "entropy_weight": round(entropy_weight, 2)} | reuse
