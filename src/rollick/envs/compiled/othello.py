"""Othello. A player who cannot move is passed over, and whoever has more discs at the end wins."""

import numpy as np

from rollick.envs.compiled.env import CompiledEnv, checked_size
from rollick.envs.compiled.rules import NEXT, SQUARE, board_game

_DIRECTIONS = ((-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1))


def othello(size: int = 8) -> CompiledEnv:
    size = checked_size("size", size, 4, 26)
    return board_game(
        (size, size), _legal, _play, start=_start, score=_lead, passes=True, sided=False, symmetries=SQUARE
    )


def _start(board: np.ndarray) -> None:
    middle = len(board) // 2
    board[middle - 1, middle] = board[middle, middle - 1] = 1
    board[middle - 1, middle - 1] = board[middle, middle] = -1


def _enclosed(board: np.ndarray, player: int, row: int, column: int, down: int, right: int) -> int:
    """How many of the other's discs lie in a line between this square and one of the player's own."""
    y, x, count = row + down, column + right, 0
    while 0 <= y < len(board) and 0 <= x < len(board) and board[y, x]:
        if board[y, x] == player:
            return count
        y, x, count = y + down, x + right, count + 1
    return 0


def _legal(board: np.ndarray, player: int, move: int) -> bool:
    row, column = divmod(move, len(board))
    if board[row, column] == 0:
        for down, right in _DIRECTIONS:
            if _enclosed(board, player, row, column, down, right):
                return True
    return False


def _play(board: np.ndarray, player: int, move: int) -> int:
    row, column = divmod(move, len(board))
    for down, right in _DIRECTIONS:
        for distance in range(_enclosed(board, player, row, column, down, right) + 1):
            board[row + distance * down, column + distance * right] = player
    return NEXT


def _lead(board: np.ndarray, player: int) -> int:
    return player * board.sum()
