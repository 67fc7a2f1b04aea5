"""Buffers of recorded episodes: a window that is handed to a learner a slice at a time, and one for replay."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from rollick.datasets.checks import Rows
from rollick.experience.columns import ACTION, FIRST, MEMORY, RETURN, REWARD
from rollick.experience.lanes import Lanes, LaneSpec
from rollick.experience.replay import ReplayBuffer
from rollick.experience.rollout import RolloutBuffer
from rollick.experience.rows import COMPLETE, CUT, NONE, TERMINAL
from rollick.spaces import Columns


def _write(lanes: Lanes, episodes: Iterable[Rows], rows: int) -> np.ndarray:
    """Put episodes into the first `rows` rows. Returns where each starts, and then where the last ends."""
    columns, bounds, clip = lanes.columns, [0], lanes.spec.clip_rewards
    columns["kind"][:rows], columns[FIRST][:rows], columns[REWARD][:rows] = COMPLETE, 0, 0
    columns["next"][:rows] = np.arange(1, rows + 1, dtype=np.int32)
    for some in episodes:
        start, taken = bounds[-1], bounds[-1] + some.decisions
        closing = start + (some.lengths + 1).cumsum() - 1
        for key, values in some.columns.items():
            columns[key][start : closing[-1] + 1] = values
        columns[ACTION][taken] = some.actions
        columns[ACTION][closing] = columns[ACTION][closing - 1]
        if some.rewards is not None:
            columns[REWARD][taken] = some.rewards
        columns["kind"][closing], columns["next"][closing] = np.where(some.terminated, TERMINAL, CUT), NONE
        columns[FIRST][closing - some.lengths] = 1
        bounds += (closing + 1).tolist()
    if clip is not None:
        columns[REWARD][:] = np.sign(columns[REWARD]) if clip == "sign" else columns[REWARD].clip(-clip, clip)
    return np.array(bounds)


class RecordedReplay(ReplayBuffer):
    """Recorded episodes as a second replay buffer, which never changes. Its rewards are scaled as those `beside` it."""

    ring = False

    def __init__(self, beside: ReplayBuffer, episodes: Iterable[Rows], rows: int, seed: int) -> None:
        super().__init__(beside.spec, rows, 1, seed)
        self.reward_scale = beside.reward_scale
        _write(self, episodes, rows)
        self.shared["written"][0] = rows


class DatasetBuffer(RolloutBuffer):
    """Whole episodes, one after another, each with its closing row.

    A pass goes through all of it once. For that its rows are laid out as `grid` [chunks, sequence_length, width]: each
    of `width` strips holds whole episodes end to end, padded with -1, so a memory can be carried down it. A sequence
    is one chunk of one strip.
    """

    def __init__(
        self, spec: LaneSpec, quota: int, seed: int, sequence_length: int, width: int, normalize_rewards: bool = False
    ) -> None:
        super().__init__(spec, quota, seed, sequence_length=sequence_length, normalize_rewards=normalize_rewards)
        self.width = width
        self.grid = np.zeros((0, sequence_length, width), np.int32)
        #: The rows of the pass's sequences [sequences, sequence_length], in the order of learning, padded with -1.
        self._deck = np.zeros((0, sequence_length), np.int32)
        #: How many of those sequences have been handed out.
        self.dealt = 0
        self._bounds = np.zeros(1, np.int64)

    @property
    def exhausted(self) -> bool:
        return self.dealt == len(self._deck)

    def fill(self, episodes: Iterable[Rows], rows: int) -> None:
        """Replace the contents with episodes that have this many rows in all."""
        self.shared["head"][0] = 0
        if rows > self.capacity:
            self._allocate(rows)
        self.shared["head"][0], self._bounds = rows, _write(self, episodes, rows)

    def begin_pass(self, generator: np.random.Generator) -> None:
        length, rows = self.sequence_length, int(self._bounds[-1])
        if self.spec.memory_size:
            strips = self._strips(generator)
            self.grid = strips.reshape(self.width, -1, length).transpose(1, 2, 0)
            sequences = strips.reshape(-1, length)
            sequences = np.where((sequences >= 0) & (self.columns["kind"][sequences] == COMPLETE), sequences, -1)
            self._deck = sequences[generator.permutation(np.flatnonzero(sequences.max(1) >= 0))]
        else:
            self.grid = np.pad(np.arange(rows, dtype=np.int32), (0, -rows % self.width), constant_values=-1)
            self.grid = self.grid.reshape(-1, 1, self.width)
            self._deck = generator.permutation(self.decisions())[:, None]
        self.dealt = 0

    def decisions(self) -> np.ndarray:
        """The rows that hold an action."""
        return np.flatnonzero(self.columns["kind"][: self._bounds[-1]] == COMPLETE).astype(np.int32)

    def scan(self, program: Callable[[], Mapping[str, np.ndarray]], inputs: Columns) -> None:
        """Run a program down the grid, and store its outputs in the columns of the same names.

        MEMORY goes from each call to the next, and is stored where a sequence starts.
        """
        columns = self.columns
        if MEMORY in inputs:
            inputs[MEMORY][:] = 0
        for chunk in self.grid:
            rows = chunk.reshape(-1)
            real = rows >= 0
            for name, target in inputs.items():
                if name != MEMORY:
                    columns[name].take(rows, 0, out=target, mode="clip")
            if MEMORY in inputs:
                columns[MEMORY][chunk[0, chunk[0] >= 0]] = inputs[MEMORY][chunk[0] >= 0]
            for name, values in program().items():
                if name == MEMORY:
                    inputs[MEMORY][:] = values
                else:
                    columns[name][rows[real]] = values[real]

    def deal(self) -> int:
        """Make the next slice of the pass ready, and return its rows. Slices are even, and at most the quota."""
        left = len(self._deck) - self.dealt
        slices = -(-left // max(self.quota // self.sequence_length, 1))
        self._slice = self._deck[self.dealt : self.dealt + -(-left // slices)]
        self.dealt += len(self._slice)
        self.shared["ready"][0] = self.quota
        return int((self._slice >= 0).sum())

    @property
    def is_new(self) -> bool:
        """Whether the slice that is ready is the first of its pass."""
        return self.dealt == len(self._slice)

    def choose_slice(self) -> None:
        """Make the slice what minibatches are dealt from, in place of all that `select_complete_rows` chose."""
        real = self._slice >= 0
        ends = real.sum(1).cumsum()
        self._lists["order"][: ends[-1]] = self._slice[real]
        self._lists["starts"][0], self._lists["starts"][1 : len(ends) + 1] = 0, ends
        self._plan["count"][0], self._plan["sequences"][0] = int(ends[-1]), len(ends)

    def release(self) -> None:
        self.shared["ready"][0] = 0

    def state_dict(self) -> dict[str, Any]:
        """What the rest of the pass needs that the data does not hold."""
        left = {name: self.columns[name][rows] for name, rows in self._derived().items()}
        return {"dealt": self.dealt, "left": left} | {name: array.copy() for name, array in self._saved.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Follows `fill` and `begin_pass`, as they were called before."""
        self.dealt = state["dealt"]
        for name, rows in self._derived().items():
            self.columns[name][rows] = state["left"][name]
        for name, array in self._saved.items():
            array[:] = state[name]

    def _derived(self) -> dict[str, np.ndarray]:
        """The columns that depend on the weights at the start of the pass, and their rows that are still needed."""
        left = self._deck[self.dealt :]
        firsts = left[np.arange(len(left)), (left >= 0).argmax(1)]
        return {RETURN: left[left >= 0]} | ({MEMORY: firsts} if self.spec.memory_size else {})

    def _strips(self, generator: np.random.Generator) -> np.ndarray:
        """The episodes in a new order, each added to the strip that is shortest so far. [width, rows]"""
        places, ends = [], np.zeros(self.width, np.int64)
        for episode in generator.permutation(len(self._bounds) - 1):
            strip, rows = ends.argmin(), np.arange(self._bounds[episode], self._bounds[episode + 1])
            places.append((strip, ends[strip], rows))
            ends[strip] += len(rows)
        strips = np.full((self.width, ends.max() + -ends.max() % self.sequence_length), -1, np.int32)
        for strip, start, rows in places:
            strips[strip, start : start + len(rows)] = rows
        return strips
