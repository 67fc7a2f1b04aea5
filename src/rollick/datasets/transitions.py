"""Transitions, one per row, grouped into episodes. The rows may stay on disk."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, Literal

import numpy as np

from rollick.datasets.checks import listed
from rollick.datasets.episode import NUMBERS_AT_ONCE, Dataset, Episode, Joined, Labels, arrays_in, mapped, row_size
from rollick.datasets.grouping import Doubt, Fields, Grouping
from rollick.datasets.roles import ROLES, Roles
from rollick.errors import UsageError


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


class Transitions(Dataset):
    """A log with a transition in each row. `titles` are what it calls the episodes' numbers."""

    def __init__(
        self, name: str, fields: Fields, roles: Roles, doubts: list[Doubt], titles: Sequence[str] = ()
    ) -> None:
        self.name, self._fields, self._unused, self._titles = name, fields, roles.unused, titles
        self._names = names = {role: listed(columns) for role, columns in roles.names.items()}
        self._refuse_uneven()
        if hasattr(fields.mask, "shape") and fields.mask.shape[1:] in ((), (1,)):
            # Some libraries call "not terminated" a mask.
            doubts = [*doubts, Doubt(names["mask"], "ending", fields.mask)]
        found = Grouping(name, fields, doubts, self._where)
        self._starts, self._order, self._ids, self._terminated = found.starts, found.order, found.ids, found.terminated
        self._breaks = found.breaks
        self.lengths = np.diff(self._starts).tolist()
        self.labels = [Labels()] * len(self.lengths)
        self.unclear = found.unclear and unclear_ending(name, names.get(found.unclear, found.unclear))

    def read(self, indices: Iterable[int]) -> Iterator[Episode]:
        return (self._end_to_end(np.array([index])) for index in indices)

    def read_joined(self, indices: Sequence[int]) -> Iterator[Joined]:
        chosen = np.array(indices, np.int64)
        rows = (self._starts[chosen + 1] - self._starts[chosen] + 1).cumsum()
        parts = rows * row_size(self._fields.obs) // NUMBERS_AT_ONCE
        for part in np.split(chosen, np.flatnonzero(np.diff(parts)) + 1) if len(chosen) else ():
            yield Joined(part.tolist(), self._end_to_end(part), self._terminated[part])

    def describe(self) -> list[str]:
        lines = ["; ".join(f"{role} from {self._names[role]}" for role in ROLES if role in self._names)]
        lines += [f"not used: {listed(self._unused)}"] if self._unused else []
        lines += [f"{self._breaks:,} episodes end where the next observation does not follow"] if self._breaks else []
        if self._fields.reward is not None and not self.unclear and not self._terminated.any():
            lines += ["no episode is marked as terminated, so each counts as cut off"]
        return lines

    def _end_to_end(self, indices: np.ndarray) -> Episode:
        fields, starts = self._fields, self._starts[indices]
        lengths = self._starts[indices + 1] - starts
        ends = lengths.cumsum()
        rows = np.arange(ends[-1]) + np.repeat(starts - (ends - lengths), lengths)
        rows = rows if self._order is None else self._order[rows]

        def taken(field: Any) -> Any:
            return None if field is None else mapped(lambda array: array[rows], field)

        def closed(own: Any, after: Any) -> np.ndarray:
            values = own[rows].astype(np.result_type(own.dtype, after.dtype), copy=False)
            return np.insert(values, ends, after[rows[ends - 1]], axis=0)

        # Where the log does not say what came after its last action, the last observation stands in for it.
        observations = mapped(closed, fields.obs, fields.obs if fields.next_obs is None else fields.next_obs)
        terminated, where = bool(self._terminated[indices[-1]]), self._where(self._ids[indices[0]])
        others = taken(fields.reward), terminated, taken(fields.mask), where, taken(fields.lines)
        return Episode(observations, taken(fields.action), *others)

    def _where(self, id: Any) -> str:
        return f"{self.name}, episode {self._titles[id] if self._titles else id}"

    def _refuse_uneven(self) -> None:
        count = len(arrays_in(self._fields.action)[0])
        if not count:
            raise UsageError(f"{self.name} holds no steps.")
        for role, field in vars(self._fields).items():
            for array in [] if field is None else arrays_in(field):
                if len(array) != count:
                    raise UsageError(
                        f"{self.name}: {self._names[role]} has {len(array):,} rows, but {self._names['action']} has "
                        f"{count:,}. Give every field one row per step."
                    )


def unclear_ending(where: str, name: str) -> str:
    return (
        f"{where}: {name!r} does not say how episodes ended. "
        f"Set dataset_columns.terminated={name} for true endings, or .truncated for time limits."
    )
