"""Loads a data set epoch after epoch, with no more of it in memory than one window of episodes."""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from rollick import seeds
from rollick.datasets.buffer import DatasetBuffer
from rollick.datasets.checks import Rows, checked
from rollick.datasets.episode import Dataset, Flat, Joined
from rollick.errors import UsageError
from rollick.spaces import Seat


class Entry(NamedTuple):
    """Where an episode is: which source, and which of its episodes."""

    source: int
    episode: int


class Selection:
    """Some episodes of some sources, as one seat's rows."""

    def __init__(
        self,
        sources: Sequence[Dataset],
        entries: Sequence[Entry],
        seat: Seat,
        to_actions: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self.sources, self.entries = sources, entries
        self.lengths = np.array([sources[source].lengths[episode] for source, episode in entries], np.int64)
        self._seat, self._to_actions = seat, to_actions
        self._columns: dict[frozenset[str], tuple[str, ...]] = {}
        self._places: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.entries)

    def read(self, chosen: Sequence[int] | None = None) -> Iterator[tuple[str, Rows]]:
        """The chosen episodes, or all, some at a time, with what an error would call the first."""
        entries = self.entries if chosen is None else [self.entries[index] for index in chosen]
        for number, group in groupby(entries, key=lambda entry: entry.source):
            source = self.sources[number]
            for joined in source.read_joined([entry.episode for entry in group]):
                for table in (joined.steps.observations, joined.steps.actions):
                    self._refuse_other_order(source, table)
                yield joined.steps.where, self._checked(source, joined)

    def load(self, buffer: DatasetBuffer, chosen: Sequence[int]) -> None:
        buffer.fill((rows for _, rows in self.read(chosen)), int(self.lengths[chosen].sum()) + len(chosen))

    def _checked(self, source: Dataset, joined: Joined) -> Rows:
        indices, seat = joined.indices, self._seat
        if seat.masked and source.mask_space is not None:
            seat = seat.declared_as(source.mask_space)
        try:
            return checked(joined, np.array([source.lengths[each] for each in indices]), seat, self._to_actions)
        except UsageError as error:
            if len(indices) == 1:
                raise
            fault = error
        # Halve them until the faulty episode is alone, and can be named.
        for half in (indices[: len(indices) // 2], indices[len(indices) // 2 :]):
            for part in source.read_joined(half):
                self._checked(source, part)
        raise fault

    def _refuse_other_order(self, source: Dataset, table: Any) -> None:
        names = tuple(re.sub(r"[\W_]", "", name.lower()) for name in table.names) if isinstance(table, Flat) else ()
        # Numbered columns may count from 0 in one file and from 1 in the next.
        named = ((name, place) for place, name in enumerate(names) if not name[-1:].isdigit())
        moved = any(self._places.setdefault(name, place) != place for name, place in named)
        if moved or self._columns.setdefault(frozenset(names), names) != names:
            raise UsageError(
                f"{source.name} has its columns in another order than the file before it. "
                "List them in dataset_columns, which then sets the order for all."
            )


def checksum(rows: Rows, so_far: int) -> int:
    """Episode by episode, and in float32, so that it does not depend on how they are read or held."""
    steps = np.r_[0, rows.lengths.cumsum()]
    episodes = np.arange(len(steps))
    observed = (values.astype(np.float32) if values.itemsize > 4 else values for values in rows.columns.values())
    arrays = [(values, steps + episodes) for values in observed]
    arrays += [(rows.actions, steps), *([] if rows.rewards is None else [(rows.rewards, steps)])]
    arrays += [(rows.terminated, episodes)]
    parts = [(memoryview(array.tobytes()), (bounds * array[:1].nbytes).tolist()) for array, bounds in arrays]
    for episode in range(len(rows.lengths)):
        for content, bounds in parts:
            so_far = zlib.crc32(content[bounds[episode] : bounds[episode + 1]], so_far)
    return so_far


class DatasetLoader:
    """Each epoch splits the episodes at random into even windows of about `rows` rows at most."""

    def __init__(self, episodes: Selection, buffer: DatasetBuffer, rows: int, seed: int) -> None:
        self.episodes, self.buffer, self._seed = episodes, buffer, seed
        self._total = int(episodes.lengths.sum()) + len(episodes)
        self.windows = -(-self._total // rows)
        #: The steps handed out, the episodes whose pass is complete, and the epoch and window under way.
        self.steps = self.finished = self._epoch = 0
        self._part = -1
        self._parts = self._split()

    @property
    def epochs(self) -> float:
        return self.steps / int(self.episodes.lengths.sum())

    def advance(self) -> None:
        """Make the next slice ready."""
        if self.buffer.exhausted:
            self._part += 1
            if self._part == len(self._parts):
                self._epoch, self._part = self._epoch + 1, 0
                self._parts = self._split() if self.windows > 1 else self._parts
            self._begin_pass(load=self.windows > 1 or not self.steps)
        self.steps += self.buffer.deal()
        self.finished += len(self._parts[self._part]) * self.buffer.exhausted

    def state_dict(self) -> dict[str, Any]:
        position = {"steps": self.steps, "finished": self.finished, "epoch": self._epoch, "part": self._part}
        return position | {"windows": self.windows, "window": self.buffer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.finished, self.windows = state["steps"], state["finished"], state["windows"]
        self._epoch, self._part = state["epoch"], state["part"]
        self._parts = self._split()
        if self._part >= 0:
            self._begin_pass(load=True)
            self.buffer.load_state_dict(state["window"])

    def _split(self) -> list[list[int]]:
        order = seeds.generator(self._seed, "epoch", self._epoch).permutation(len(self.episodes))
        rows = self.episodes.lengths[order] + 1
        parts = (rows.cumsum() - rows) * self.windows // self._total
        # In the order of the files, which are then each opened once and read from front to back.
        return [np.sort(part).tolist() for part in np.split(order, np.flatnonzero(np.diff(parts)) + 1)]

    def _begin_pass(self, load: bool) -> None:
        if load:
            self.episodes.load(self.buffer, self._parts[self._part])
        self.buffer.begin_pass(seeds.generator(self._seed, "pass", self._epoch, self._part))
