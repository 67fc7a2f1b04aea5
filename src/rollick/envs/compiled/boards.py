"""Games of stones in a line, with the seats, observations, masks and rewards of PettingZoo's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rollick.envs.compiled.canvas import BLUE, GOLD, GREY, INK, PAPER, RED, Canvas
from rollick.envs.compiled.env import CompiledEnv, Grid, Parameter, World, checked_size
from rollick.envs.compiled.rules import SQUARE, move_places, symmetry

_MARKS = ".XO"


def connect_four(rows: int = 6, columns: int = 7, connect: int = 4) -> CompiledEnv:
    rows, columns = checked_size("rows", rows, 2, 99), checked_size("columns", columns, 2, 99)
    seats = ("player_0", "player_1")
    return _game((rows, columns), columns, connect, seats, _drop, render=_draw_discs, text=_write_columns)


def tic_tac_toe() -> CompiledEnv:
    return _game((3, 3), 9, 3, ("player_1", "player_2"), _mark, render=_draw_marks, text=_write_squares)


def _game(
    shape: tuple[int, int], moves: int, connect: int, seats: tuple[str, str], step: Callable[..., bool], **views: Any
) -> CompiledEnv:
    board, mask = spaces.Box(0, 1, (*shape, 2), np.int8), spaces.Box(0, 1, (moves,), np.int8)
    places = move_places(shape, moves)
    return CompiledEnv(
        observation_space=spaces.Dict({"observation": board, "action_mask": mask}),
        action_space=spaces.Discrete(moves),
        action_names=[str(move + 1) for move in range(moves)],
        seats=seats,
        turn_based=True,
        variables={"last": (int, 2)},  # the row and column of the latest stone
        parameters={"connect": Parameter(checked_size("connect", connect, 2, max(shape)), 2, max(shape))},
        reset=_reset,
        step=step,
        render_fps=2,
        perfect_information=True,
        symmetries=[
            symmetry(transform, board.shape, places) for transform in ([np.fliplr] if step is _drop else SQUARE)
        ],
        grid=Grid(lambda world: world.observation[0, ..., 0] - world.observation[0, ..., 1], places),
        **views,
    )


def _reset(world: World) -> None:
    for move in range(world.action_mask.shape[1]):
        world.action_mask[1, move] = 0


def _drop(world: World, column: int) -> bool:
    row = world.observation.shape[1] - 1
    while row > 0 and (world.observation[0, row, column, 0] or world.observation[0, row, column, 1]):
        row -= 1
    return _place(world, column, row, column, row == 0)


def _mark(world: World, square: int) -> bool:
    return _place(world, square, square // 3, square % 3, np.bool_(True))


def _place(world: World, move: int, row: int, column: int, exhausts: bool | np.bool_) -> bool:
    """Put down the mover's stone, after which the move may be exhausted. Returns whether the game is over."""
    mover, other = world.turn, 1 - world.turn
    masks = world.action_mask
    if not masks[mover, move]:
        world.reward[mover] = -1.0
        return True
    world.observation[mover, row, column, 0] = world.observation[other, row, column, 1] = 1
    world.last[0], world.last[1] = row, column
    masks[mover, move] = not exhausts
    legal = 0
    for index in range(masks.shape[1]):  # only the seat whose turn it is has legal moves
        legal += masks[mover, index]
        masks[other, index], masks[mover, index] = masks[mover, index], 0
    world.turn = other
    if _longest_line(world, mover, row, column) >= world.connect:
        world.reward[mover], world.reward[other] = 1.0, -1.0
        return True
    return legal == 0


def _longest_line(world: World, seat: int, row: int, column: int) -> int:
    _, rows, columns, _ = world.observation.shape
    longest = 0
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
        length = 1
        for sign in (1, -1):
            y, x = row + sign * down, column + sign * right
            while 0 <= y < rows and 0 <= x < columns and world.observation[seat, y, x, 0]:
                y, x, length = y + sign * down, x + sign * right, length + 1
        if length > longest:
            longest = length
    return longest


def _owners(world: World) -> np.ndarray:
    """0 for an empty square, 1 for the first player's and 2 for the second's. [rows, columns]"""
    return world.observation[0, ..., 0] + 2 * world.observation[0, ..., 1]


def _write_columns(world: World) -> str:
    owners = _owners(world)
    lines = [[_MARKS[owner] for owner in row] for row in owners]
    lines.append([str(column + 1) for column in range(owners.shape[1])])
    return "\n".join(" ".join(cell.rjust(len(lines[-1][-1])) for cell in line) for line in lines)


def _write_squares(world: World) -> str:
    cells = [_MARKS[owner] if owner else str(square + 1) for square, owner in enumerate(_owners(world).flat)]
    return "\n---+---+---\n".join(" " + " | ".join(cells[start : start + 3]) for start in (0, 3, 6))


def _draw_discs(world: World) -> np.ndarray:
    owners = _owners(world)
    rows, columns = owners.shape
    canvas = Canvas(-0.9, columns - 0.1, rows - 0.1, -0.9, width=16 * max(round(32 * columns / max(rows, columns)), 4))
    canvas.box(((columns - 1) / 2, (rows - 1) / 2), (columns + 0.3, rows + 0.3), BLUE, rounding=0.4)
    for (row, column), owner in np.ndenumerate(owners):
        canvas.disc((column, row), 0.4, (PAPER, RED, GOLD)[owner])
    if owners.any():
        canvas.disc((world.last[1], world.last[0]), 0.09, INK)
    return canvas.pixels


def _draw_marks(world: World) -> np.ndarray:
    canvas = Canvas(-0.7, 2.7, 2.7, -0.7)
    for between in (0.5, 1.5):
        canvas.line((between, -0.45), (between, 2.45), 0.05, GREY)
        canvas.line((-0.45, between), (2.45, between), 0.05, GREY)
    for (y, x), owner in np.ndenumerate(_owners(world)):
        if owner == 1:
            canvas.line((x - 0.24, y - 0.24), (x + 0.24, y + 0.24), 0.11, RED)
            canvas.line((x - 0.24, y + 0.24), (x + 0.24, y - 0.24), 0.11, RED)
        elif owner == 2:
            canvas.disc((x, y), 0.33, BLUE)
            canvas.disc((x, y), 0.22, PAPER)
    return canvas.pixels
