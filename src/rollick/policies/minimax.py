"""A scripted player that searches a fixed number of moves ahead, with alpha-beta pruning (Knuth and Moore 1975)."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

from rollick import native, seeds
from rollick.errors import UsageError
from rollick.native import at, next_below, record_at
from rollick.spaces import Seat
from rollick.spaces.layout import MASK_KEY

_SEARCH = native.record(
    "boards masks commands count depth stream rows columns connect drops moves squares order shuffled frames"
)
# One level of the search: the moves tried there, the square of the latest, the best so far, and the window.
_FRAME = native.record("tried square best alpha beta")
_WIN = 1 << 30  # less the number of moves before it, so that wins are hurried and losses put off
_EDGE = 3  # `squares` holds 0 for empty, 1 and 2 for stones, and this all around the board
_HASTE = 1e-9  # the same for a `Game`, whose scores have any scale


class Game(Protocol):
    """The rules of a zero-sum game for two, with nothing hidden and no chance. A position is any value."""

    def position(self, observation: Any) -> Any:
        """The position that the player to move sees."""

    def player(self, position: Any) -> Any:
        """Who is to move. One player may move several times running."""

    def moves(self, position: Any) -> Sequence[int]:
        """The legal actions; none when the game is over."""

    def after(self, position: Any, move: int) -> Any:
        """The next position. The one given must not change."""

    def score(self, position: Any) -> float:
        """For the player to move: the result of a game that is over, or else a guess at it, such as 0."""


@native.helper
def _landing(search: Any, move: int) -> int:
    """The square on which a move puts its stone, or -1 if it is illegal."""
    squares, stride = at(search.squares, np.int8), search.columns + 2
    square = (1 + move // search.columns) * stride + 1 + move % search.columns
    if squares[square]:
        return -1
    while search.drops and not squares[square + stride]:
        square += stride
    return square


@native.helper
def _completes_line(search: Any, square: int, stone: int) -> bool:
    squares, stride = at(search.squares, np.int8), search.columns + 2
    for direction in range(4):
        step = stride + direction - 2 if direction else 1
        ahead = behind = 1
        while squares[square + ahead * step] == stone:
            ahead += 1
        while squares[square - behind * step] == stone:
            behind += 1
        if ahead + behind > search.connect:
            return True
    return False


@native.helper
def _best_move(search: Any, row: int, horizon: int) -> int:
    """Negamax on a stack of frames. The first best of the shuffled moves is a fair draw from all the best."""
    squares, shuffled = at(search.squares, np.int8), at(search.shuffled, np.int64)
    frame, ply = record_at(search.frames, _FRAME, 0), 0
    frame.tried, frame.best, frame.alpha, frame.beta = 0, -1, -_WIN, _WIN
    while True:
        if frame.tried < search.moves and frame.alpha < frame.beta:
            move = at(search.order, np.int64)[frame.tried] if ply else shuffled[frame.tried]
            frame.tried += 1
            masked = ply == 0 and search.masks and not at(search.masks, np.uint8)[row * search.moves + move]
            frame.square = -1 if masked else _landing(search, move)
            if frame.square < 0:
                continue
            if _completes_line(search, frame.square, 1 + ply % 2):
                value = _WIN - ply
            elif ply + 1 == horizon:
                value = 0
            else:
                squares[frame.square] = 1 + ply % 2
                ply += 1
                parent, frame = frame, record_at(search.frames, _FRAME, ply)
                frame.tried, frame.alpha, frame.beta = 0, -parent.beta, min(-parent.alpha, _WIN - ply)
                continue
        elif ply:
            value, ply = -frame.alpha, ply - 1
            frame = record_at(search.frames, _FRAME, ply)
            squares[frame.square] = 0
        else:
            return shuffled[frame.best] if frame.best >= 0 else -1
        if value > frame.alpha:
            frame.alpha, frame.best = value, frame.tried - 1


@native.Kernel
def _decide(context: int) -> int:
    """Returns 0, or -1 if a row has no legal move."""
    search = record_at(context, _SEARCH, 0)
    squares, shuffled = at(search.squares, np.int8), at(search.shuffled, np.int64)
    size = search.rows * search.columns
    for row in range(at(search.count, np.int64)[0]):
        board, empty = at(search.boards + 2 * size * row, np.uint8), 0
        for index in range(size):
            stone = 1 if board[2 * index] else 2 if board[2 * index + 1] else 0
            squares[(1 + index // search.columns) * (search.columns + 2) + 1 + index % search.columns] = stone
            empty += stone == 0
        for move in range(search.moves):
            place = next_below(search.stream, move + 1)
            shuffled[move] = shuffled[place]
            shuffled[place] = move
        best = _best_move(search, row, min(at(search.depth, np.int64)[0], empty))
        if best < 0:
            return -1
        at(search.commands, np.float32)[row] = best
    return 0


class Minimax:
    """Looks `depth` moves ahead, counting both players', and draws evenly from the best. Only wins and losses count.

    Connect Four of any size and tic-tac-toe are recognised from the seat and searched in compiled code; `connect` is
    the length of a winning line, if not the usual one. Any other `game` is searched in Python.
    """

    def __init__(self, seat: Seat, depth: int, seed: int, connect: int | None = None, game: Game | None = None) -> None:
        self.seat = seat
        self.game = game
        self._depth = np.zeros(1, np.int64)
        self._stream = np.zeros(1, np.uint64)
        self.reseed(seed)
        self.depth = depth
        if not isinstance(seat.action.space, spaces.Discrete) or seat.action.table is not None:
            raise UsageError("minimax needs a Discrete action space with all of its actions allowed.")
        if game is None:
            self._rules = _recognise(seat, connect)
            self._board = np.zeros((1, *seat.observation.leaves[0].shape), np.int8)
            self._mask = np.ones((1, seat.action.mask_size), np.uint8)
            self._command = np.zeros((1, 1), np.float32)
            self._once = self.bind(self._board, self._mask, self._command, np.ones(1, np.int64))

    def __getstate__(self) -> dict[str, Any]:
        """A routine holds addresses, so a copy binds its own."""
        return {name: value for name, value in vars(self).items() if name != "_once"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.compiled:
            self._once = self.bind(self._board, self._mask, self._command, np.ones(1, np.int64))

    @property
    def depth(self) -> int:
        """Setting it also reaches the routines that are already bound."""
        return int(self._depth[0])

    @depth.setter
    def depth(self, depth: int) -> None:
        if not isinstance(depth, numbers.Integral) or not 0 < depth < 2**31:
            raise UsageError(f"The depth of minimax must be a whole number from 1 up, as in minimax:4, not {depth!r}.")
        self._depth[0] = depth

    @property
    def compiled(self) -> bool:
        """Whether `bind` can be used."""
        return self.game is None

    def reseed(self, seed: int) -> None:
        self._stream[0] = seeds.derive(seed, "minimax")

    def act(self, observation: Any, mask: Any = None) -> int:
        """The move for one of the environment's observations. A mask, given or inside it, narrows the choice."""
        if mask is None and isinstance(observation, Mapping):
            mask = observation.get(MASK_KEY)
        legal = np.ones(self.seat.action.mask_size, np.uint8) if mask is None else self.seat.action.read_mask(mask)
        move = self._search_board(observation, legal) if self.game is None else self._search(observation, legal)
        if move is None:
            raise UsageError("minimax was asked to move in a position that has no legal move.")
        return move

    def bind(
        self, boards: np.ndarray, masks: np.ndarray | None, commands: np.ndarray, count: np.ndarray
    ) -> native.Routine:
        """A routine that writes a move to `commands` for each of the first `count[0]` rows of `boards` and `masks`.

        It returns 0, or -1 if a row has no legal move.
        """
        if not self.compiled:
            raise UsageError("minimax searches a game of your own in Python. Call `act`, not `bind`.")
        rows, columns, moves = (self._rules[name] for name in ("rows", "columns", "moves"))
        fits = boards.shape[1:] == (rows, columns, 2) and boards.itemsize == 1 and count.dtype == np.int64
        fits &= commands.dtype == np.float32 and commands.size == len(boards)
        if not fits or (masks is not None and (masks.itemsize != 1 or masks.shape != (len(boards), moves))):
            raise ValueError("The arrays must be the seat's columns and float32 commands, with equally many rows.")
        row, column = np.divmod(np.arange(moves), columns)
        search = {
            "boards": boards,
            "masks": 0 if masks is None else masks,
            "commands": commands,
            "count": count,
            "depth": self._depth,
            "stream": self._stream,
            "squares": np.full((rows + 2, columns + 2), _EDGE, np.int8),
            # Central moves are the likeliest to be good, and trying good moves first prunes the most.
            "order": np.argsort(np.hypot(row - (rows - 1) / 2, column - (columns - 1) / 2)).astype(np.int64),
            "shuffled": np.zeros(moves, np.int64),
            "frames": np.zeros(rows * columns, _FRAME),
        }
        return _decide.bind(native.Records(_SEARCH, [search | self._rules]))

    def state_dict(self) -> dict[str, Any]:
        return {"depth": self.depth, "stream": self._stream.copy()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.depth = state["depth"]
        self._stream[:] = state["stream"]

    def _search_board(self, observation: Any, legal: np.ndarray) -> int | None:
        leaf = self.seat.observation.leaves[0]
        self._board[0] = leaf.fit(observation if isinstance(observation, np.ndarray) else leaf.read(observation))
        self._mask[0] = legal
        return None if self._once.run() else int(self._command[0, 0])

    def _search(self, observation: Any, legal: np.ndarray) -> int | None:
        assert self.game is not None
        position, first = self.game.position(observation), int(self.seat.action.leaves[0].low)
        moves = [move for move in self.game.moves(position) if legal[move - first]]
        seeds.generator(int(self._stream[0])).shuffle(moves)
        self._stream += np.uint64(1)
        return _negamax(self.game, position, moves, self.depth, -math.inf, math.inf)[1]


def _negamax(
    game: Game, position: Any, moves: Sequence[int], depth: int, alpha: float, beta: float
) -> tuple[float, int | None]:
    """A position's value for the player to move, exact between `alpha` and `beta`, and the first move that gives it."""
    if depth == 0 or len(moves) == 0:
        return game.score(position) * (1 + _HASTE * depth), None
    best = moves[0]
    for move in moves:
        after = game.after(position, move)
        replies = game.moves(after) if depth > 1 else ()
        if game.player(after) == game.player(position):
            value = _negamax(game, after, replies, depth - 1, alpha, beta)[0]
        else:
            value = -_negamax(game, after, replies, depth - 1, -beta, -alpha)[0]
        if value > alpha:
            alpha, best = value, move
        if alpha >= beta:
            break
    return alpha, best


def _recognise(seat: Seat, connect: int | None) -> dict[str, int]:
    """The rules of a game of lines: a board with a plane for each player, and a move for each column or square."""
    leaves, moves = seat.observation.leaves, seat.action.mask_size
    board = leaves[0]
    rows, columns = board.shape[:2] if board.shape[2:] == (2,) else (0, 0)
    planes = len(leaves) == 1 and board.stored.itemsize == 1 and (board.low == 0).all() and (board.high == 1).all()
    plain = seat.masked and not seat.stacks and seat.preprocessing is None and seat.action.leaves[0].low == 0
    drops = moves == columns
    if connect is None:
        connect = 4 if drops else 3 if (rows, columns) == (3, 3) else None
    if not (planes and plain and moves in (columns, rows * columns)) or connect is None:
        raise UsageError(
            "minimax knows Connect Four and tic-tac-toe, with their observations unchanged, and this game is neither. "
            "For another, give Minimax its rules as `game`."
        )
    if not isinstance(connect, numbers.Integral) or not 2 <= connect <= max(rows, columns):
        raise UsageError(
            f"A board of {rows} by {columns} has no lines of {connect!r}. Give minimax the right `connect`."
        )
    return {"rows": rows, "columns": columns, "connect": connect, "drops": drops, "moves": moves}
