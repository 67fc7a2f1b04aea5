"""Light cycles: riders move at once and leave walls behind them, and the last one riding wins."""

import numpy as np
from gymnasium import spaces

from rollick.envs.compiled.canvas import BLUE, GOLD, GREEN, INK, PAPER, RED, Canvas
from rollick.envs.compiled.draws import integer
from rollick.envs.compiled.env import CompiledEnv, World, checked_size

# One square's move for each heading, clockwise from up.
_DOWN = (-1, 0, 1, 0)
_RIGHT = (0, 1, 0, -1)
_COLOURS = (RED, BLUE, GOLD, GREEN)


def light_cycles(players: int = 2, size: int = 12, view: int = 5) -> CompiledEnv:
    """A rider sees `view` squares to each side, turned so that it faces up: what is blocked, and where rivals are."""
    players, size = checked_size("players", players, 2, 4), checked_size("size", size, 4, 128)
    window = 2 * checked_size("view", view, 1, 127) + 1
    return CompiledEnv(
        perfect_information=False,
        observation_space=spaces.Box(0, 1, (window, window, 2), np.int8),
        action_space=spaces.Discrete(3),
        action_names=("left", "straight", "right"),
        seats=[f"player_{seat}" for seat in range(players)],
        state_space=spaces.Box(0, 1, (size, size, players + 1), np.int8),  # each rider's place, then all trails
        variables={
            "row": (int, players),
            "column": (int, players),
            "heading": (int, players),
            "crashed": (bool, players),
            "owner": (np.int8, (size, size)),  # 1 plus the seat whose trail is on a square
            "laid": (np.int16, (size, size)),  # the step at which it came there
        },
        reset=_reset,
        step=_step,
        render=_draw,
        text=_write,
        render_fps=8,
    )


def _reset(world: World) -> None:
    """Riders start at turned copies of one random place, dealt so that no seat has an edge."""
    size, players = len(world.owner), len(world.row)
    row, column = 1 + integer(world, size // 2 - 1), 1 + integer(world, size // 2 - 1)
    heading, first = integer(world, 4), integer(world, players)
    for place in range(players):
        seat = (first + place) % players
        world.row[seat], world.column[seat], world.heading[seat] = row, column, heading
        for _ in range(4 // players):
            row, column, heading = column, size - 1 - row, (heading + 1) % 4
    _lay_trails_and_look(world, np.int64(0))


def _step(world: World, actions: np.ndarray) -> bool:
    size, players = len(world.owner), len(world.row)
    for seat in range(players):
        if world.alive[seat]:
            world.state[world.row[seat], world.column[seat], seat] = 0
            heading = world.heading[seat] = (world.heading[seat] + actions[seat] - 1) % 4
            world.row[seat] += _DOWN[heading]
            world.column[seat] += _RIGHT[heading]
    for seat in range(players):
        row, column = world.row[seat], world.column[seat]
        free = 0 <= row < size and 0 <= column < size and world.owner[row, column] == 0
        for rival in range(players):
            if rival != seat and world.alive[rival] and world.row[rival] == row and world.column[rival] == column:
                free = False
        world.crashed[seat] = not (free and world.alive[seat])
    riding = 0
    for seat in range(players):
        # Whoever crashes pays a share to each rider who goes on: the winner ends with 1 and the first out with -1.
        for rival in range(players):
            if world.alive[seat] and world.crashed[seat] and not world.crashed[rival]:
                world.reward[seat] -= 1 / (players - 1)
                world.reward[rival] += 1 / (players - 1)
        world.alive[seat] = not world.crashed[seat]
        riding += world.alive[seat]
    _lay_trails_and_look(world, world.elapsed + 1)
    return riding <= 1


def _lay_trails_and_look(world: World, time: int | np.int64) -> None:
    size, players, window = len(world.owner), len(world.row), world.observation.shape[1]
    view = window // 2
    for seat in range(players):
        if world.alive[seat]:
            row, column = world.row[seat], world.column[seat]
            world.owner[row, column], world.laid[row, column] = seat + 1, time
            world.state[row, column, seat] = world.state[row, column, players] = 1
    for seat in range(players):
        down, right = _DOWN[world.heading[seat]], _RIGHT[world.heading[seat]]
        for y in range(window):
            for x in range(window):
                row = world.row[seat] + (view - y) * down + (x - view) * right
                column = world.column[seat] + (view - y) * right - (x - view) * down
                owner = world.owner[row, column] if 0 <= row < size and 0 <= column < size else -1
                world.observation[seat, y, x, 0] = owner != 0
                world.observation[seat, y, x, 1] = owner > 0 and owner != seat + 1 and world.laid[row, column] == time


def _write(world: World) -> str:
    squares = np.array(list(".abcd"))[world.owner]
    for seat in np.flatnonzero(world.alive):
        squares[world.row[seat], world.column[seat]] = "^>v<"[world.heading[seat]]
    return "\n".join(" ".join(row) for row in squares)


def _draw(world: World) -> np.ndarray:
    size = len(world.owner)
    canvas = Canvas(-1.5, size + 0.5, size + 0.5, -1.5)
    canvas.box(((size - 1) / 2, (size - 1) / 2), (size + 0.2, size + 0.2), INK, rounding=0.4)
    for seat, colour in enumerate(_COLOURS[: len(world.row)]):
        rows, columns = np.nonzero(world.owner == seat + 1)
        order = np.argsort(world.laid[rows, columns])
        trail = [*zip(columns[order], rows[order], strict=True)]
        for start, end in zip(trail, [*trail[1:], trail[-1]], strict=True):
            canvas.line(start, end, 0.45, colour)
        x, y = trail[-1]
        if world.alive[seat]:
            heading = world.heading[seat]
            canvas.disc((x, y), 0.42, colour)
            canvas.disc((x + 0.16 * _RIGHT[heading], y + 0.16 * _DOWN[heading]), 0.16, PAPER)
        else:
            for slope in (-0.25, 0.25):
                canvas.line((x - 0.25, y - slope), (x + 0.25, y + slope), 0.13, PAPER)
    return canvas.pixels
