"""Hex, without the swap rule. The first player joins the top to the bottom, and the second the left to the right."""

from functools import partial

import numpy as np

from rollick.envs.compiled.env import CompiledEnv, checked_size
from rollick.envs.compiled.rules import NEXT, WIN, board_game, draw_board

_NEIGHBOURS = ((-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0))


def hex_game(size: int = 7) -> CompiledEnv:
    size = checked_size("size", size, 2, 26)
    symmetries = [lambda board: np.rot90(board, 2), lambda board: -board.T, lambda board: -np.rot90(board, 2).T]
    draw = partial(draw_board, hexagonal=True, edges=True)
    return board_game((size, size), _is_free, _place, symmetries=symmetries, hexagonal=True, render=draw)


def _is_free(board: np.ndarray, player: int, move: int) -> bool:
    return board[move // len(board), move % len(board)] == 0


def _place(board: np.ndarray, player: int, move: int) -> int:
    """Only the group of the new stone can have come to touch both edges."""
    size = len(board)
    board[move // size, move % size] = player
    found, waiting = np.zeros(size * size, np.bool_), [move]
    found[move], first, last = True, size, -1
    while waiting:
        row, column = divmod(waiting.pop(), size)
        across = row if player > 0 else column
        first, last = min(first, across), max(last, across)
        for down, right in _NEIGHBOURS:
            y, x = row + down, column + right
            if 0 <= y < size and 0 <= x < size and board[y, x] == player and not found[y * size + x]:
                found[y * size + x] = True
                waiting.append(y * size + x)
    return WIN if last - first == size - 1 else NEXT
