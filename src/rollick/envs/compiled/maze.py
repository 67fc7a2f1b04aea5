"""Procedural mazes with one reward, at the cell farthest from the start.

The walker counts how often it has tried each side of each cell, and sees those marks. Taking the least marked way
(Tremaux's method) is then a policy that needs no memory, and what small mazes teach holds in large ones.
"""

import math

import numpy as np
from gymnasium import spaces

from rollick.envs.compiled.canvas import BLUE, GOLD, GREEN, INK, PAPER, RED, Canvas
from rollick.envs.compiled.draws import integer
from rollick.envs.compiled.env import CompiledEnv, Parameter, World, checked_size

_FAMILIES = ("winding", "branching", "looped", "rooms", "mixed")
_WINDING, _BRANCHING, _LOOPED, _ROOMS, _MIXED = range(len(_FAMILIES))
# The sides of a cell, clockwise from the top. They are also the actions.
_DOWN = (-1, 0, 1, 0)
_RIGHT = (0, 1, 0, -1)
_SMALLEST = 2
_MOST_MARKS = 8
_MARK = 0.5  # what one mark adds to its entry in the observation


def maze(size: int = 13, view: int = 1) -> CompiledEnv:
    """The hardest maze is `size` cells across, and the walker sees the cells up to `view` away.

    The observation holds, for each side of each of those cells, whether it is a wall and its marks; then the direction
    of the goal (down, right), and 1 over the goal's distance in rows plus columns.
    """
    size, view = checked_size("size", size, _SMALLEST, 128), checked_size("view", view, 0, 128)
    sides = 4 * (2 * view + 1) ** 2
    low, high = [0, 0] * sides + [-1, -1, 0], [1, _MOST_MARKS * _MARK] * sides + [1, 1, 1]
    return CompiledEnv(
        observation_space=spaces.Box(np.array(low, np.float32), np.array(high, np.float32)),
        action_space=spaces.Discrete(4),
        action_names=("up", "right", "down", "left"),
        parameters={
            "difficulty": Parameter(0.2, 0, 1),
            "family": Parameter("winding", choices=_FAMILIES),
            "first_level": Parameter(0, 0, 2**61),
            "levels": Parameter(10**9, 1, 2**53),
            "steps_per_cell": Parameter(3.0, 1, 1e6),
        },
        variables={
            "level": int,
            "width": int,
            "place": (int, 2),
            "goal": (int, 2),
            "open": (bool, (size, size, 4)),
            "marks": (np.uint8, (size, size, 4)),
            "found": (np.uint8, (size, size)),  # the latest sweep that reached a cell: 1 digs, 2 seeks the goal
            "waiting": (np.int16, size * size),  # a sweep's cells, as row * width + column
        },
        reset=_reset,
        step=_step,
        render=_draw,
        text=_write,
        render_fps=15,
    )


def _reset(world: World) -> None:
    """Everything about a maze follows from its level, family and width."""
    world.level = world.first_level + integer(world, world.levels)
    stream, world._stream = world._stream, world.level
    width = world.width = _SMALLEST + int(world.difficulty * (len(world.found) - _SMALLEST) + 0.5)
    family = integer(world, _MIXED)
    if world.family != _MIXED:
        family = world.family
    _dig(world, family == _BRANCHING)
    if family >= _LOOPED:
        # A loop is a clearing of two cells by two, and a room one of three by three.
        span = 2 if family == _LOOPED else 3
        for _ in range(width * width // (6 * span * span)):
            top, left = integer(world, width - span + 1), integer(world, width - span + 1)
            for along in range(span):
                for across in range(span - 1):
                    _join(world, top + along, left + across, np.int64(1))
                    _join(world, top + across, left + along, np.int64(2))
    world.place[0], world.place[1] = integer(world, width), integer(world, width)
    _put_goal_farthest(world)
    world._stream = stream
    world.time_limit = int(world.steps_per_cell * width * width)
    world.success = 0.0
    _look(world)


def _join(world: World, row: int, column: int, side: int | np.int64) -> None:
    world.open[row, column, side] = world.open[row + _DOWN[side], column + _RIGHT[side], side ^ 2] = 1


def _dig(world: World, branching: bool) -> None:
    """Grow a tree over all cells. Its newest cell gives long corridors, and a random one short dead ends."""
    width, count = world.width, 1
    cell = world.waiting[0] = integer(world, width * width)
    world.found[cell // width, cell % width] = 1
    while count:
        index = integer(world, count) if branching else count - 1
        row, column = world.waiting[index] // width, world.waiting[index] % width
        chosen, choices = -1, 0
        for side in range(4):
            y, x = row + _DOWN[side], column + _RIGHT[side]
            if 0 <= y < width and 0 <= x < width and not world.found[y, x]:
                choices += 1
                if integer(world, choices) == 0:
                    chosen = side
        if choices:
            _join(world, row, column, chosen)
            y, x = row + _DOWN[chosen], column + _RIGHT[chosen]
            world.found[y, x], world.waiting[count] = 1, y * width + x
            count += 1
        else:
            count -= 1
            world.waiting[index] = world.waiting[count]


def _put_goal_farthest(world: World) -> None:
    """The last cell of a breadth-first sweep is as far from the first as any."""
    width, count = world.width, 1
    world.waiting[0] = world.place[0] * width + world.place[1]
    world.found[world.place[0], world.place[1]] = 2
    for index in range(width * width):
        row, column = world.waiting[index] // width, world.waiting[index] % width
        world.goal[0], world.goal[1] = row, column
        for side in range(4):
            y, x = row + _DOWN[side], column + _RIGHT[side]
            if world.open[row, column, side] and world.found[y, x] != 2:
                world.found[y, x], world.waiting[count] = 2, y * width + x
                count += 1


def _step(world: World, side: int) -> tuple[float, bool]:
    """Walls take marks too, so that a policy without noise does not see the same thing after each bump."""
    row, column = world.place[0], world.place[1]
    if world.marks[row, column, side] < _MOST_MARKS:
        world.marks[row, column, side] += 1
    if world.open[row, column, side]:
        y, x = row + _DOWN[side], column + _RIGHT[side]
        world.marks[y, x, side ^ 2] = world.marks[row, column, side]
        world.place[0], world.place[1] = y, x
        world.success = y == world.goal[0] and x == world.goal[1]
    _look(world)
    return world.success, world.success > 0


def _look(world: World) -> None:
    observation, index = world.observation, 0
    view = int(math.sqrt(len(observation) // 8)) // 2
    for row in range(world.place[0] - view, world.place[0] + view + 1):
        for column in range(world.place[1] - view, world.place[1] + view + 1):
            inside = 0 <= row < world.width and 0 <= column < world.width
            for side in range(4):
                observation[index] = 1.0 - world.open[row, column, side] if inside else 1.0
                observation[index + 1] = _MARK * world.marks[row, column, side] if inside else 0.0
                index += 2
    down, right = world.goal[0] - world.place[0], world.goal[1] - world.place[1]
    nearness = 1 / (abs(down) + abs(right)) if down or right else 1.0
    observation[index], observation[index + 1], observation[index + 2] = down * nearness, right * nearness, nearness


def _write(world: World) -> str:
    tiles = np.full((2 * world.width + 1,) * 2, "##")
    tiles[1::2, 1::2] = "  "
    for row, column, side in np.argwhere(world.open):
        tiles[2 * row + 1 + _DOWN[side], 2 * column + 1 + _RIGHT[side]] = "  "
    tiles[tuple(2 * world.goal + 1)] = "<>"
    tiles[tuple(2 * world.place + 1)] = "()"
    return "\n".join("".join(row) for row in tiles)


def _draw(world: World) -> np.ndarray:
    width = world.width
    edge = 0.5 + width / 20
    canvas = Canvas(-edge, width - 1 + edge, width - 1 + edge, -edge)
    for (row, column, side), is_open in np.ndenumerate(world.open[:width, :width]):
        down, right, marks = _DOWN[side] / 2, _RIGHT[side] / 2, world.marks[row, column, side]
        x, y = column + right, row + down
        if not is_open:
            canvas.line((x - down, y - right), (x + down, y + right), 0.12, INK)
        elif marks:
            canvas.line((column, row), (x, y), 0.16, BLUE if marks == 1 else GOLD)
    canvas.box((world.goal[1], world.goal[0]), (0.64, 0.64), GREEN, rounding=0.14)
    canvas.disc((world.place[1], world.place[0]), 0.3, RED)
    canvas.disc((world.place[1], world.place[0]), 0.1, PAPER)
    return canvas.pixels
