"""The board that the page draws, and the clicks on it that make each move."""

from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np

from rollick.envs.adapters.local import LocalWorlds
from rollick.envs.base import Worlds
from rollick.envs.compiled import CompiledWorlds
from rollick.envs.layers import find_attribute
from rollick.envs.simulator import OVER
from rollick.errors import RollickError
from rollick.spaces import MASK
from rollick.tools.moves import Moves

_NOW, _NEXT = 0, 1  # slots
_SAMPLED_MOVES = 400
_MOST_KINDS = 2  # of pieces, as in draughts; more would need names


class Board:
    """A compiled game says what lies on its squares. Of another that hides nothing, random play shows it.

    In `cells`, 0 is an empty square, above 0 the first player's kind of piece, and below 0 the second's.
    """

    def __init__(self, worlds: Worlds, moves: Moves) -> None:
        """The worlds are at the start of a game."""
        self._worlds, self._moves = worlds, moves
        self._grid = None if moves.board is None else moves.board.grid
        self._simulator: Any = None
        self._pieces: dict[bytes, int] = {}
        self._rows = slice(None)
        if len(worlds.seats) == 2 and (self._grid is None or self._grid.moves is None):
            with suppress(RollickError):
                self._simulator = worlds.simulator(1, 2)
                if isinstance(worlds, LocalWorlds) and self._has_one_grid():
                    self._learn_pieces()

    @property
    def is_inferred(self) -> bool:
        return self._grid is None

    def view(self, viewer: int, ended: bool, legal: list[int]) -> dict[str, Any] | None:
        """`places` has the move that a click on each square makes, and `slides` the moves between two squares."""
        game, grid, worlds = self._moves.board, self._grid, self._worlds
        if game is not None and grid is not None:
            cells, hexagonal = game.cells(self._moves.position(viewer, ended)), grid.hexagonal
        elif self._pieces and isinstance(worlds, LocalWorlds):
            (key,) = worlds.seats[0].pictures
            self._copy()
            cells = self._decoded(self._planes(worlds.final_observation[0][key][0])) if ended else self._cells(_NOW)
            hexagonal = (find_attribute(worlds.worlds[0].env, "metadata") or {}).get("name") == "hex"
        else:
            return None
        if cells is None:
            return None
        places, slides = (grid.moves, []) if grid and grid.moves is not None else self._clicks(cells, legal)
        return {"cells": cells.tolist(), "places": places.tolist(), "slides": slides, "hexagonal": hexagonal}

    def _clicks(self, cells: np.ndarray, legal: list[int]) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """Try each move. One that shares its squares with another, or has none, is left to a button."""
        places, slides, found = np.full(cells.shape, -1), [], {}
        for move in legal if self._simulator else ():
            sign = 1 - 2 * self._copy()
            self._step(_NOW, move, _NEXT)
            if (after := self._cells(_NEXT)) is not None:
                was, has = cells * sign > 0, after * sign > 0
                filled = has & (cells == 0)
                left, reached = np.argwhere(was & ~has), np.argwhere(filled if filled.any() else has & ~was)
                if len(left) <= len(reached) == 1:
                    found[move] = tuple(map(tuple, [*left.tolist(), *reached.tolist()]))
        shared = Counter(found.values())
        for move, squares in found.items():
            if shared[squares] == 1 == len(squares):
                places[squares[0]] = move
            elif shared[squares] == 1:
                slides.append({"index": move, "from": squares[0], "to": squares[1]})
        return places, slides

    def _has_one_grid(self) -> bool:
        seat = self._worlds.seats[0]
        if len(seat.pictures) != 1 or "S" in next(iter(seat.pictures.values())):
            return False
        sides = self._planes(seat.columns(1)[next(iter(seat.pictures))][0]).shape[:2]
        return max(sides) <= 2 * min(sides)

    def _learn_pieces(self) -> None:
        """What only one player's moves bring about on a square is that player's piece."""
        simulator, random, moves = self._simulator, np.random.default_rng(0), []
        turn = self._copy()
        for _ in range(_SAMPLED_MOVES):
            mask = simulator.observation.get(MASK, np.ones((1, simulator.seat.action.mask_size)))
            before = self._seen(_NOW)
            self._step(_NOW, random.choice(np.flatnonzero(mask[0])), _NOW)
            moves.append((turn, before, self._seen(_NOW)))
            turn = self._copy() if simulator.turn[0] == OVER else simulator.turn[0]
        boards = np.array([after for *_, after in moves])
        # A plane that is the same all over the board says whose turn it is, or the like.
        self._kept = np.ptp(boards.astype(float), axis=(1, 2)).any(0)
        made: list[Counter[bytes]] = [Counter(), Counter()]
        for turn, before, after in moves:
            changed = (before != after)[..., self._kept].any(2)
            made[turn].update(square.tobytes() for square in after[changed][:, self._kept])
        pieces = dict.fromkeys(
            (square.tobytes() for square in boards[..., self._kept].reshape(-1, self._kept.sum())), 0
        )
        kinds = [[code for code, _ in own.most_common() if code not in other] for own, other in (made, made[::-1])]
        # Where no piece ever leaves, further kinds are only notes on a stone, such as the edges that it touches.
        only_places = made[0].keys().isdisjoint(made[1])
        if not all(kinds) or (max(map(len, kinds)) > _MOST_KINDS and not only_places):
            return
        for sign, own in zip((1, -1), kinds, strict=True):
            pieces |= {code: sign * (1 if only_places else kind) for kind, code in enumerate(own, 1)}
        self._pieces = pieces
        # Pieces that pile up from the first row on would hang from the top of the page.
        stones = np.array([self._decoded(after) != 0 for *_, after in moves])
        self._rows = slice(None, None, -1 if (stones[:, :-1] >= stones[:, 1:]).all() else 1)

    def _planes(self, observation: np.ndarray) -> np.ndarray:
        """[rows, columns, planes]"""
        (axes,) = self._worlds.seats[0].pictures.values()
        return np.moveaxis(observation, 0, -1) if axes == "CHW" else np.atleast_3d(observation)

    def _decoded(self, planes: np.ndarray) -> np.ndarray | None:
        """None if it holds what random play never showed."""
        planes = planes[self._rows][..., self._kept]
        cells = [[self._pieces.get(square.tobytes()) for square in row] for row in planes]
        return None if any(None in row for row in cells) else np.array(cells)

    def _cells(self, slot: int) -> np.ndarray | None:
        if isinstance(self._worlds, CompiledWorlds):
            return self._worlds.definition.cells(self._simulator.positions[slot])
        return self._decoded(self._seen(slot))

    def _seen(self, slot: int) -> np.ndarray:
        """The first seat's planes of a position."""
        seat = self._worlds.seats[0]
        (leaf,) = (leaf for leaf in seat.observation.leaves if leaf.key in seat.pictures)
        return self._planes(leaf.fit(leaf.read(self._simulator.seen_by(slot, 0))))

    def _copy(self) -> int:
        """Take the position as it stands. Returns the seat to move."""
        self._simulator.copy(np.array([0]), np.array([_NOW]))
        return int(self._simulator.turn[0])

    def _step(self, slot: int, move: int, target: int) -> None:
        self._simulator.step(*np.array([[slot], [move], [target], [0]]))
