"""Positions of a compiled turn-based game, copied and played in compiled code."""

import dataclasses
from typing import Any

import numpy as np

from rollick import native
from rollick.capacity import require_memory
from rollick.envs.compiled.compiler import compile_env, failure
from rollick.envs.compiled.env import HEADER, CompiledEnv
from rollick.envs.simulator import LONGEST_PLAY_OUT, OVER, Simulator
from rollick.errors import UsageError
from rollick.native import at, call, copy_bytes, next_below, record_at
from rollick.spaces.layout import MASK_KEY

_COPY, _STEP, _PLAY_OUT = range(3)

_BATCH = native.record(
    "task play worlds positions spare size n_rows n_seats n_moves first_move limit columns n_columns sources slots "
    "moves seeds turn reward by_chance returns was_alive commands_offset reward_offset alive_offset mask_offset"
)
# Where the first seat's part of a column lies in a record, and the array that it is copied to.
_COLUMN = native.record("offset size array")


@native.helper
def _move(batch: Any, record: int, move: int, returns: int) -> bool:
    """Play a move, and add its rewards to the numbers at `returns`. Returns False if the game's code raised."""
    header, alive = record_at(record, HEADER, 0), at(record + batch.alive_offset, np.uint8)
    copy_bytes(batch.was_alive, record + batch.alive_offset, batch.n_seats)
    at(record + batch.commands_offset, np.float32)[header.turn] = batch.first_move + move
    if not call(batch.play, record):
        return False
    left = 0
    for seat in range(batch.n_seats):
        left += alive[seat]
        if at(batch.was_alive, np.uint8)[seat]:
            at(returns, np.float64)[seat] += at(record + batch.reward_offset, np.float64)[seat]
    if not left or header.elapsed == batch.limit or 0 < header.time_limit <= header.elapsed:
        header._terminated = 1
    return True


@native.helper
def _random_move(batch: Any, record: int) -> int:
    """Drawn from the record's own stream, or -1 if none is legal."""
    if batch.mask_offset < 0:
        return next_below(record, batch.n_moves)
    mask = at(record + batch.mask_offset + record_at(record, HEADER, 0).turn * batch.n_moves, np.uint8)
    legal = 0
    for move in range(batch.n_moves):
        legal += mask[move] != 0
    chosen = next_below(record, legal)
    for move in range(batch.n_moves):
        chosen -= mask[move] != 0
        if chosen < 0:
            return move
    return -1


@native.helper
def _show(batch: Any, row: int, record: int) -> None:
    header = record_at(record, HEADER, 0)
    at(batch.turn, np.int64)[row] = OVER if header._terminated else header.turn
    for index in range(0 if header._terminated else batch.n_columns):
        column = record_at(batch.columns, _COLUMN, index)
        copy_bytes(column.array + row * column.size, record + column.offset + header.turn * column.size, column.size)


@native.Kernel
def _simulate(context: int) -> int:
    """Returns 0, or 1 if the game's code raised."""
    batch = record_at(context, _BATCH, 0)
    for row in range(batch.n_rows):
        source, slot = at(batch.sources, np.int64)[row], at(batch.slots, np.int64)[row]
        if source < 0 or slot < 0:
            continue
        origin = (batch.worlds if batch.task == _COPY else batch.positions) + source * batch.size
        record = batch.spare if batch.task == _PLAY_OUT else batch.positions + slot * batch.size
        if record != origin:
            copy_bytes(record, origin, batch.size)
        header, seed = record_at(record, HEADER, 0), at(batch.seeds, np.int64)[row]
        header._stream = seed
        if batch.task == _PLAY_OUT:
            for _ in range(LONGEST_PLAY_OUT):
                move = -1 if header._terminated else _random_move(batch, record)
                if move < 0:
                    break
                if not _move(batch, record, move, batch.returns + 8 * row * batch.n_seats):
                    return 1
            continue
        if batch.task == _STEP:
            for seat in range(batch.n_seats):
                at(batch.reward, np.float64)[row * batch.n_seats + seat] = 0.0
            if not _move(batch, record, at(batch.moves, np.int64)[row], batch.reward + 8 * row * batch.n_seats):
                return 1
            at(batch.by_chance, np.uint8)[row] = header._stream != seed
        _show(batch, row, record)
    return 0


class CompiledSimulator(Simulator):
    """`worlds` are the records of the real games."""

    def __init__(self, definition: CompiledEnv, worlds: np.ndarray, n_rows: int, n_slots: int) -> None:
        if not definition.turn_based:
            raise UsageError(f"Search needs a game of turns, which {definition.name} is not. Play without search.")
        seat, n_seats = dataclasses.replace(definition.seat, state=None), len(definition.seats)
        super().__init__(definition.name, seat, n_seats, n_rows, n_slots)
        require_memory(n_slots * definition.dtype.itemsize, f"{n_slots:,} positions of {definition.name}")
        self._play = compile_env(definition)
        self._given = {name: np.zeros(n_rows, np.int64) for name in ("sources", "slots", "moves", "seeds")}
        #: The record in each slot.
        self.positions = np.zeros(n_slots, definition.dtype)
        self._returns = np.zeros((n_rows, n_seats))
        offsets = {name: field[1] for name, field in (definition.dtype.fields or {}).items()}
        columns = [
            {"offset": offsets[definition.fields[key]], "size": array[0].nbytes, "array": array}
            for key, array in self.observation.items()
        ]
        batch = self._given | {
            "play": self._play.address,
            "worlds": worlds,
            "positions": self.positions,
            "spare": definition.blank(1),
            "size": definition.dtype.itemsize,
            "n_rows": n_rows,
            "n_seats": n_seats,
            "n_moves": seat.action.mask_size,
            "first_move": self.first_move,
            "limit": definition.max_episode_steps or 0,
            "columns": native.Records(_COLUMN, columns),
            "n_columns": len(columns),
            "turn": self.turn,
            "reward": self.reward,
            "by_chance": self.by_chance,
            "returns": self._returns,
            "was_alive": np.zeros(n_seats, np.uint8),
            "commands_offset": offsets["_commands"],
            "reward_offset": offsets["reward"],
            "alive_offset": offsets["alive"],
            "mask_offset": offsets[MASK_KEY] if seat.masked else -1,
        }
        tasks = (_COPY, _STEP, _PLAY_OUT)
        self._routines = [_simulate.bind(native.Records(_BATCH, [batch | {"task": task}])) for task in tasks]

    def copy(self, worlds: np.ndarray, slots: np.ndarray) -> None:
        self._run(_COPY, sources=worlds, slots=slots)

    def step(self, slots: np.ndarray, moves: np.ndarray, targets: np.ndarray, seeds: np.ndarray) -> None:
        self._run(_STEP, sources=slots, slots=targets, moves=moves, seeds=seeds)

    def play_out(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        self._returns.fill(0)
        self._run(_PLAY_OUT, sources=slots, slots=slots, seeds=seeds)
        return self._returns.copy()

    def _run(self, task: int, **given: np.ndarray) -> None:
        for name, values in given.items():
            self._given[name][:] = values
        if self._routines[task].run():
            raise failure(f"{self.name}, in a search,")
