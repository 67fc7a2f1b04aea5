"""A board game for two, from a few rules."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from string import ascii_lowercase
from typing import Any

import numpy as np
from gymnasium import spaces

from rollick.envs.compiled.canvas import BLUE, GREY, PAPER, RED, Canvas
from rollick.envs.compiled.env import CompiledEnv, Grid, World, checked_size
from rollick.errors import UsageError

#: What `play` returns: the other's turn, the same player's turn again, or the end of the game for the one who moved.
NEXT, AGAIN, WIN, LOSS, DRAW = range(5)

Transform = Callable[[np.ndarray], np.ndarray]

#: The seven ways to turn or mirror a square board.
SQUARE: tuple[Transform, ...] = (
    *(partial(np.rot90, k=quarters) for quarters in (1, 2, 3)),
    *(np.fliplr, np.flipud, np.transpose, lambda board: np.rot90(board, 2).T),
)

_ROW_HEIGHT = math.sqrt(3) / 2  # of hexagons that are 1 apart


def _empty(board: np.ndarray) -> None:
    pass


def _drawn(board: np.ndarray, player: int) -> int:
    return 0


def board_game(
    shape: tuple[int, int],
    legal: Callable[[np.ndarray, int, int], Any],
    play: Callable[[np.ndarray, int, int], int],
    *,
    start: Callable[[np.ndarray], None] = _empty,
    score: Callable[[np.ndarray, int], Any] = _drawn,
    moves: int | None = None,
    pieces: int = 1,
    passes: bool = False,
    sided: bool = True,
    symmetries: Sequence[Transform] = (),
    hexagonal: bool = False,
    **options: Any,
) -> CompiledEnv:
    """A game whose whole position is a board and whose turn it is. A win pays 1, and a loss -1.

    The first player is 1 and the second -1. A square of `board` holds 0, or its owner times the kind of piece, from 1
    to `pieces`. `legal(board, player, move)` says whether a move is allowed, and `play(board, player, move)` makes it
    and returns NEXT, AGAIN, WIN, LOSS or DRAW. There is a move for each square, row by row, unless `moves` gives
    another number. `start(board)` sets the pieces up.

    The game also ends when a player has no legal move or, with `passes`, when neither has. The sign of
    `score(board, player)` then says whether that player has won. A game is not `sided` if a position means the same to
    either player once the colours are swapped. `symmetries` are functions such as `np.fliplr` that give an equal board;
    one that negates it swaps the players. `options` are further arguments of `CompiledEnv`.
    """
    rows, columns = (checked_size("A side of the board", side, 1, 99) for side in shape)
    pieces = checked_size("pieces", pieces, 1, 127)
    n_moves = rows * columns if moves is None else checked_size("moves", moves, 1, 2**20)
    planes = 2 * pieces + 2 * sided

    def list_moves(world: World) -> int:
        player, count = 1 - 2 * world.turn, 0
        for move in range(n_moves):
            world.action_mask[1 - world.turn, move] = 0
            world.action_mask[world.turn, move] = 1 if legal(world.board, player, move) else 0
            count += world.action_mask[world.turn, move]
        return count

    def show(world: World) -> None:
        """Each seat sees its own pieces in the first planes, then the other's, then which side it is."""
        for seat in range(2):
            for row in range(rows):
                for column in range(columns):
                    piece = world.board[row, column] * (1 - 2 * seat)
                    for kind in range(pieces):
                        world.observation[seat, row, column, kind] = piece == kind + 1
                        world.observation[seat, row, column, pieces + kind] = -piece == kind + 1
                    if abs(piece) > pieces:
                        raise ValueError("A square holds a kind of piece beyond `pieces`.")
                    if sided:
                        world.observation[seat, row, column, planes - 2 + seat] = 1

    def reset(world: World) -> None:
        start(world.board)
        show(world)
        if not list_moves(world):
            raise ValueError("The first player has no legal move.")

    def step(world: World, move: int) -> bool:
        mover = world.turn
        if not world.action_mask[mover, move]:
            world.reward[mover] = -1.0
            return True
        outcome = play(world.board, 1 - 2 * mover, move)
        if not NEXT <= outcome <= DRAW:
            raise ValueError("`play` must return NEXT, AGAIN, WIN, LOSS or DRAW.")
        show(world)
        result = 1.0 if outcome == WIN else -1.0 if outcome == LOSS else 0.0
        if outcome <= AGAIN:
            world.turn = mover if outcome == AGAIN else 1 - mover
            for _ in range(2 if passes else 1):
                if list_moves(world):
                    return False
                world.turn = 1 - world.turn if passes else world.turn
            result = np.sign(score(world.board, 1 - 2 * world.turn)) * (1.0 if world.turn == mover else -1.0)
        world.reward[mover], world.reward[1 - mover] = result, 0.0 - result
        return True

    places = move_places((rows, columns), n_moves)
    board, mask = spaces.Box(0, 1, (rows, columns, planes), np.int8), spaces.Box(0, 1, (n_moves,), np.int8)
    usual: dict[str, Any] = {
        "seats": ("player_0", "player_1"),
        "action_names": _move_names(rows, columns, n_moves),
        "render": partial(draw_board, hexagonal=hexagonal),
        "text": partial(_write, hexagonal=hexagonal),
        "render_fps": 2,
        "name": "BoardGame",
    }
    return CompiledEnv(
        observation_space=spaces.Dict({"observation": board, "action_mask": mask}),
        action_space=spaces.Discrete(n_moves),
        variables={"board": (np.int8, (rows, columns))},
        reset=reset,
        step=step,
        turn_based=True,
        perfect_information=True,
        symmetries=[symmetry(transform, board.shape, places, sided) for transform in symmetries],
        grid=Grid(lambda world: world.board, places, hexagonal),
        **usual | options,
    )


def move_places(shape: tuple[int, int], n_moves: int) -> np.ndarray | None:
    """The move that belongs to each square, if there is one for each square or for each column."""
    if n_moves not in (math.prod(shape), shape[1]):
        return None
    return np.broadcast_to(np.arange(n_moves).reshape(-1, shape[1]), shape)


def symmetry(
    transform: Transform, shape: tuple[int, ...], places: np.ndarray | None, sided: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """What a transform of the board does to the flat observation, whose planes come last, and to the moves."""
    rows, columns, planes = shape
    moved = np.asarray(transform(np.arange(1, rows * columns + 1).reshape(rows, columns)))
    squares = np.abs(moved).ravel() - 1
    if places is None or moved.shape != (rows, columns) or sorted(squares) != list(range(rows * columns)):
        raise UsageError("A symmetry must rearrange the squares of a board that has a move for each square or column.")
    order = np.arange(planes)
    if sided and moved.min() < 0:
        order[-2:] = order[-1], order[-2]
    return (squares[:, None] * planes + order).ravel(), places.ravel()[squares][: places.max() + 1]


def _column_name(column: int) -> str:
    return ("", *ascii_lowercase)[column // 26] + ascii_lowercase[column % 26]


def _move_names(rows: int, columns: int, n_moves: int) -> list[str]:
    if n_moves == columns:
        return [_column_name(column) for column in range(columns)]
    if n_moves == rows * columns:
        return [f"{_column_name(column)}{row + 1}" for row in range(rows) for column in range(columns)]
    return [str(move + 1) for move in range(n_moves)]


def _write(world: World, hexagonal: bool) -> str:
    def mark(piece: int) -> str:
        return "." if not piece else "XO"[piece < 0] + (str(abs(piece)) if abs(piece) > 1 else "")

    names = [_column_name(column) for column in range(world.board.shape[1])]
    lines = [["", *names], *([str(row + 1), *map(mark, line)] for row, line in enumerate(world.board.tolist()))]
    width = max(len(cell) for line in lines for cell in line[1:]) + 1
    return "\n".join(
        " " * (hexagonal * max(row - 1, 0) * width // 2) + line[0].rjust(2) + "".join(c.rjust(width) for c in line[1:])
        for row, line in enumerate(lines)
    )


def draw_board(world: World, hexagonal: bool, edges: bool = False) -> np.ndarray:
    """With `edges`, the top and the bottom have the first player's colour, and the sides the second's."""
    rows, columns = world.board.shape
    shear, height = (0.5, _ROW_HEIGHT) if hexagonal else (0.0, 1.0)
    canvas = Canvas(-0.8 - shear, columns - 0.2 + shear * rows, height * (rows - 1) + 0.8, -0.8)
    corners = [(x + shear * y, height * y) for y in (-0.7, rows - 0.3) for x in (-0.7, columns - 0.3)]
    for start, end, colour in ((0, 1, RED), (2, 3, RED), (0, 2, BLUE), (1, 3, BLUE)) if edges else ():
        canvas.line(corners[start], corners[end], 0.1, colour)
    for (row, column), piece in np.ndenumerate(world.board):
        centre = column + shear * row, height * row
        canvas.box(centre, (0.94, 0.94), GREY, rounding=0.47 if hexagonal else 0.08)
        if piece:
            canvas.disc(centre, 0.38, RED if piece > 0 else BLUE)
        for dot in range(min(abs(int(piece)), 7) if abs(piece) > 1 else 0):
            angle = 2 * math.pi * dot / min(abs(int(piece)), 7)
            canvas.disc((centre[0] + 0.2 * math.cos(angle), centre[1] + 0.2 * math.sin(angle)), 0.06, PAPER)
    return canvas.pixels
