"""Transitions, one per row, grouped into episodes. The rows may stay on disk."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, Literal

import numpy as np

from rollick.errors import UsageError
from rollick.experience.datasets.episode import Episode, Labels, Source, arrays_in, mapped


class Spilled:
    """An array in a temporary file: written as bytes, and then read by rows."""

    def __init__(self, dtype: Any, shape: tuple[int, ...] = (), order: Literal["C", "F"] = "C") -> None:
        self.dtype, self.shape, self._order = np.dtype(dtype), shape, order
        self.file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def __len__(self) -> int:
        return self.shape[0]

    def extend(self, rows: Any) -> None:
        array = np.asarray(rows, self.dtype)
        self.file.write(array.tobytes())
        self.shape = (len(array) + sum(self.shape[:1]), *array.shape[1:])

    def __getitem__(self, rows: Any) -> np.ndarray:
        self.file.flush()
        # A map that lived on would keep every page that it had touched in the process's resident memory.
        return np.array(np.memmap(self.file, self.dtype, "r", shape=self.shape, order=self._order)[rows])


@dataclass(frozen=True)
class Fields:
    """Arrays with a row per transition, in memory or spilled. Observations and actions may be nested."""

    observations: Any
    actions: Any
    next_observations: Any = None
    rewards: Any = None
    terminated: Any = None
    truncated: Any = None
    masks: Any = None
    episode: Any = None
    step: Any = None
    lines: Any = None


class Transitions(Source):
    """Rows with the same `episode` belong together, in the order of `step` or else in their own. With no `episode`,
    one ends at each row that is terminated or truncated. `titles` are what errors call the episodes' numbers.
    """

    def __init__(self, name: str, fields: Fields, titles: Sequence[str] = (), notes: Sequence[str] = ()) -> None:
        self.name, self._fields, self._notes = name, fields, list(notes)
        count = self._count_rows()
        ended = self._flags("terminated", count) | self._flags("truncated", count)
        ids = np.cumsum(ended) - ended if fields.episode is None else self._per_row("episode")
        order = np.lexsort([ids] if fields.step is None else [self._per_row("step"), ids])
        ids = ids[order]
        self._starts = np.flatnonzero(np.r_[True, ids[1:] != ids[:-1], True])
        self._titles = [titles[each] if titles else each for each in ids[self._starts[:-1]].tolist()]
        #: Kept only where episodes are interleaved, since it is as long as the data.
        self._order = order if (np.diff(order) != 1).any() else None
        self.lengths = np.diff(self._starts).tolist()
        self.labels = [Labels()] * len(self.lengths)
        self._refuse_going_on(ended[order], order, "goes on after it is terminated or truncated")
        if fields.step is not None:
            # Two episodes under one id would be shuffled into each other.
            steps = self._per_row("step")[order]
            self._refuse_going_on(np.r_[steps[:-1] == steps[1:], False], order, "repeats the step that it has")

    def read(self, indices: Iterable[int]) -> Iterator[Episode]:
        return map(self._episode, indices)

    def describe(self) -> list[str]:
        return self._notes

    def _episode(self, index: int) -> Episode:
        fields, start, stop = self._fields, self._starts[index], self._starts[index + 1]
        rows = slice(start, stop) if self._order is None else self._order[start:stop]
        last = stop - 1 if self._order is None else self._order[stop - 1]

        def taken(field: Any) -> Any:
            return None if field is None else mapped(lambda array: array[rows], field)

        # Where the log does not say what came after its last action, the last observation stands in for it.
        following = fields.observations if fields.next_observations is None else fields.next_observations

        def closed(own: Any, after: Any) -> np.ndarray:
            return np.concatenate([own[rows], after[[last]]])

        try:
            observations = mapped(closed, fields.observations, following)
        except (KeyError, IndexError, TypeError, ValueError, AttributeError):
            raise UsageError(f"{self.name}: next observations must have the form of the observations.") from None
        terminated = fields.terminated is not None and bool(fields.terminated[last])
        others = taken(fields.rewards), terminated, taken(fields.masks), self._where(index), taken(fields.lines)
        return Episode(observations, taken(fields.actions), *others)

    def _refuse_going_on(self, last: np.ndarray, order: np.ndarray, problem: str) -> None:
        """Refuse a row that can only be the `last` of its episode, and is not. Rows are in the `order` of episodes."""
        last[self._starts[1:] - 1] = False
        if last.any():
            row, lines = order[last.argmax()], self._fields.lines
            place = f"row {row}" if lines is None else f"line {lines[row]}"
            raise UsageError(
                f"{self._where(int(np.searchsorted(self._starts, last.argmax(), 'right')) - 1)} {problem} in {place}. "
                "Give each episode its own id, and its rows in order."
            )

    def _where(self, index: int) -> str:
        return f"{self.name}, episode {self._titles[index]}"

    def _count_rows(self) -> int:
        count = len(arrays_in(self._fields.actions)[0])
        if not count:
            raise UsageError(f"{self.name} holds no steps.")
        for name, field in vars(self._fields).items():
            for array in [] if field is None else arrays_in(field):
                if len(array) != count:
                    raise UsageError(
                        f"{self.name}: {name} has {len(array):,} rows, but actions has {count:,}. "
                        "Give every field one row per step."
                    )
        return count

    def _per_row(self, name: str) -> np.ndarray:
        values = getattr(self._fields, name)[:]
        if values.size != len(values):
            raise UsageError(f"{self.name}: {name} has shape {values.shape}, but needs one value per step.")
        return values.reshape(-1)

    def _flags(self, name: str, count: int) -> np.ndarray:
        if getattr(self._fields, name) is None:
            return np.zeros(count, bool)
        values = self._per_row(name)
        if not (valid := (values == 0) | (values == 1)).all():
            raise UsageError(f"{self.name}: {name} is {values[valid.argmin()]} in row {valid.argmin()}. Use 0 or 1.")
        return values == 1
