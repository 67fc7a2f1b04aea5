"""Which rows of a log make an episode, by all that the log says about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rollick.datasets.episode import NUMBERS_AT_ONCE, arrays_in, mapped, row_size
from rollick.errors import UsageError

FLAGS = ("terminated", "truncated", "done", "first")
_MOST_STATES = 8  # a column with more distinct values is a measurement, such as terminal_voltage, and marks no ending


@dataclass(frozen=True)
class Fields:
    """Arrays by role, with a row per transition, in memory or spilled. Observations and actions may be nested."""

    obs: Any
    action: Any
    next_obs: Any = None
    reward: Any = None
    terminated: Any = None
    truncated: Any = None
    done: Any = None
    first: Any = None
    mask: Any = None
    episode: Any = None
    env: Any = None
    step: Any = None
    lines: Any = None


class Doubt(NamedTuple):
    """An unused column whose name suggests an "ending", a "group" of rows or a "clock". Only equality is looked at."""

    name: str
    kind: str
    values: Any


class Grouping:
    """Rows with the same `env` and `episode` belong together, in the order of `step` or else in their own.

    With no `episode`, the flags and a `step` that starts again tell episodes apart. In any case one breaks off where
    its next observation is not the observation that follows. `where` names an episode by its id, for errors.
    """

    def __init__(self, name: str, fields: Fields, doubts: Sequence[Doubt], where: Callable[[Any], str]) -> None:
        self._name, self._fields, self._where = name, fields, where
        self._count = len(arrays_in(fields.action)[0])
        terminated, truncated, done, first = map(self._flags, FLAGS)
        ended = terminated | truncated | done
        if fields.terminated is None and fields.truncated is not None:
            terminated = done & ~truncated
        #: A column that may mark true endings or time limits: its name, or "done" for that role's.
        self.unclear = "done" if fields.terminated is None and fields.truncated is None and done.any() else None
        env = np.zeros(self._count, np.int8) if fields.env is None else self._per_row("env")
        step = None if fields.step is None else self._per_row("step")
        ids = self._per_row("episode") if fields.episode is not None else _numbered(env, ended, first, step)
        self._order = order = np.lexsort([ids, env] if step is None else [step, ids, env])
        self._ids = ids[order]
        #: Of each row in `order`, whether its episode goes on in the next.
        goes_on = np.r_[_same(self._ids) & _same(env[order]), False]
        advice = "Give each episode its own id, and its rows in order."
        self._refuse(goes_on & ended[order], "goes on after it is terminated or truncated", advice)
        self._refuse(np.r_[False, goes_on[:-1]] & first[order], "starts again", advice)
        if step is not None:
            # Two episodes under one id would be shuffled into each other.
            self._refuse(goes_on & np.r_[_same(step[order]), False], "repeats the step that it has", advice)
        breaks = goes_on & self._jumps()
        goes_on &= ~breaks
        #: How many episodes only the next observations show the end of.
        self.breaks = int(breaks.sum())
        #: Where each episode starts in `order`, and after them the number of rows.
        self.starts = np.flatnonzero(np.r_[True, ~goes_on])
        for doubt in doubts:
            self._weigh(doubt, goes_on, ended[order])
        self.ids, self.terminated = self._ids[self.starts[:-1]], terminated[order[self.starts[1:] - 1]]
        #: The rows, episode by episode. None if that is the order that they are in.
        self.order = order if (np.diff(order) != 1).any() else None

    def _jumps(self) -> np.ndarray:
        """Of each row in `order`, whether its next observation differs from the next row's by more than rounding."""
        fields, order, jumps = self._fields, self._order, np.zeros(self._count, bool)
        if fields.next_obs is None:
            return jumps
        size = max(NUMBERS_AT_ONCE // row_size(fields.obs), 1)

        def compare(own: Any, after: Any) -> None:
            if own.shape != after.shape:
                raise ValueError
            for start in range(0, self._count - 1, size):
                rows = order[start : start + size + 1]
                pair = after[rows[:-1]], own[rows[1:]]
                same = np.isclose(*pair, 1e-6, 1e-9, equal_nan=True) if own.dtype.kind == "f" else np.equal(*pair)
                jumps[start : start + len(same)] |= ~same.reshape(len(same), -1).all(1)

        try:
            mapped(compare, fields.obs, fields.next_obs)
        except (KeyError, IndexError, TypeError, ValueError, AttributeError):
            raise UsageError(f"{self._name}: next observations must have the form of the observations.") from None
        return jumps

    def _weigh(self, doubt: Doubt, goes_on: np.ndarray, ended: np.ndarray) -> None:
        """Refuse a column whose values suggest other episodes than those that were found."""
        name, values = doubt.name, doubt.values[:].reshape(-1)[self._order]
        changed = np.r_[False, goes_on[:-1] & ~_same(values)]
        ignore = f"or set dataset_columns.ignore={name}."
        if doubt.kind == "group":
            advice = f"Set dataset_columns.episode={name}, or dataset_columns.env={name} if each has episodes, {ignore}"
            # An id that never repeats is the row's own.
            changed &= len(np.unique(values)) < len(values)
            self._refuse(changed, f"has another {name}", advice)
        elif doubt.kind == "clock":
            start = np.repeat(self.starts[:-1], np.diff(self.starts))
            again = changed & (values == values[start]) & np.r_[changed[1:], False]
            again &= np.roll(values, -1) == values.take(start + 1, mode="clip")
            self._refuse(again, f"has a {name} that starts again", f"Set dataset_columns.step={name}, {ignore}")
        elif len(np.unique(values)) <= _MOST_STATES:
            changed &= ~ended
            # A mark of the first row changes in the second.
            inside = goes_on & np.r_[False, False, goes_on[:-2]][: self._count]
            advice = f"Set dataset_columns.terminated={name} (or .truncated, or .first for starts), {ignore}"
            self._refuse(changed & inside, f"goes on, but {name} looks like an ending", advice)
            self.unclear = self.unclear or (name if (changed & ~goes_on).any() else None)

    def _refuse(self, faulty: np.ndarray, problem: str, advice: str) -> None:
        if faulty.any():
            row, lines = self._order[faulty.argmax()], self._fields.lines
            place = f"row {row}" if lines is None else f"line {lines[row]}"
            raise UsageError(f"{self._where(self._ids[faulty.argmax()])} {problem} in {place}. {advice}")

    def _per_row(self, role: str) -> np.ndarray:
        values = getattr(self._fields, role)[:]
        if not isinstance(values, np.ndarray) or values.size != len(values):
            raise UsageError(f"{self._name}: {role} has shape {np.shape(values)}, but needs one value per step.")
        return values.reshape(-1)

    def _flags(self, role: str) -> np.ndarray:
        if getattr(self._fields, role) is None:
            return np.zeros(self._count, bool)
        values = self._per_row(role)
        if not (valid := (values == 0) | (values == 1)).all():
            raise UsageError(f"{self._name}: {role} is {values[valid.argmin()]} in row {valid.argmin()}. Use 0 or 1.")
        return values == 1


def _same(values: np.ndarray) -> np.ndarray:
    return values[1:] == values[:-1]


def _numbered(env: np.ndarray, ended: np.ndarray, first: np.ndarray, step: np.ndarray | None) -> np.ndarray:
    """An episode's number for each row of a log that has none."""
    order = np.argsort(env, kind="stable")
    starts = np.r_[True, ended[order][:-1] | ~_same(env[order])] | first[order]
    if step is not None:
        step = step[order]
        falls = np.r_[False, step[1:] <= step[:-1]] & ~starts
        # Steps that fall to anything but their start are rows out of order, and a constant one may be a duration.
        if (step[falls] == step.min()).all() and (step.min() < step.max() or not step.any()):
            starts |= falls
    ids = np.empty(len(env), np.int64)
    ids[order] = starts.cumsum() - 1
    return ids
