"""Logs with a transition in each line, as CSV or JSON Lines."""

import csv
import fnmatch
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from rollick.errors import UsageError, unknown
from rollick.experience.datasets.cells import BadCell, Cells
from rollick.experience.datasets.checks import listed
from rollick.experience.datasets.episode import Flat
from rollick.experience.datasets.transitions import Fields, Spilled, Transitions

JSON_SUFFIXES = (".jsonl", ".ndjson")
CSV_SUFFIXES = (".csv", ".tsv", ".txt")
#: The patterns of each role's columns. A column goes to the first role that matches it.
ROLES = {
    "episode": ["episode", "episode_id"],
    "step": ["step"],
    "mask": ["mask*", "action_mask*", "obs*.action_mask"],
    "next_obs": ["next_obs*"],
    "obs": ["obs*"],
    "action": ["action*"],
    "reward": ["reward", "rewards"],
    "terminated": ["terminated"],
    "truncated": ["truncated"],
}
_TABLES = {"obs": "observations", "action": "actions", "next_obs": "next_observations"}
_FIELDS = _TABLES | {"reward": "rewards", "mask": "masks"}
_SINGLE = ("episode", "step", "reward", "terminated", "truncated")
_LINES_BEFORE_HEADER = 30
_ROWS_AT_ONCE = 4096

Patterns = Mapping[str, str | Sequence[str]]
Lines = Iterator[tuple[int, list[Any]]]


def from_table(path: Path, columns: Patterns) -> Transitions:
    """Parse a log once, into temporary files. `columns` replaces the patterns of some ROLES."""
    for role in columns:
        if role not in ROLES:
            raise unknown("role in dataset_columns", role, ROLES)
    # Text in another encoding can only be in columns that are not read, or it is refused as a number.
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            is_json = path.suffix.lower() in JSON_SUFFIXES
            header, lines = _json_lines(path, file) if is_json else _csv_lines(path, file, columns)
            return _Parser(path, header, columns).parse(lines)
        except csv.Error as error:
            raise UsageError(f"{path} is not a CSV file that can be read: {error}") from None


def _csv_lines(path: Path, file: TextIO, columns: Patterns) -> tuple[list[str], Lines]:
    """The header is the first line that names observations and actions, and the delimiter is what makes it do so."""
    start = list(itertools.islice(file, _LINES_BEFORE_HEADER))
    if any("\0" in line for line in start):
        raise UsageError(f'{path} is not UTF-8 text; it may be UTF-16 or a workbook. Save it as "CSV UTF-8".')
    splits = [_split(line) for line in start]
    found = (index for index, (names, _) in enumerate(splits) if {"obs", "action"} <= _claim(names, columns).keys())
    index = next(found, None)
    if index is None:
        return max((names for names, _ in splits), key=len, default=[]), iter(())
    header, delimiter = splits[index]

    def lines() -> Lines:
        reader = csv.reader(itertools.chain(start[index + 1 :], file), delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            line = index + 1 + reader.line_num
            is_header = cells[:1] == header[:1] and [cell.strip() for cell in cells] == header
            if is_header or not "".join(cells).strip():
                continue
            if "".join(cells[len(header) :]).strip():
                raise UsageError(
                    f"{path}: line {line} has {len(cells)} cells, but the header has {len(header)}. "
                    "Quote any cell that holds the delimiter."
                )
            yield line, cells + [""] * (len(header) - len(cells))

    return header, lines()


def _split(line: str) -> tuple[list[str], str]:
    """A line's cells under the delimiter that gives the most, and that delimiter."""
    splits = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in ",;\t|"}
    delimiter = max(splits, key=lambda mark: len(splits[mark]))
    return [cell.strip() for cell in splits[delimiter]], delimiter


def _json_lines(path: Path, file: TextIO) -> tuple[list[str], Lines]:
    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        file.seek(0)
        for line, text in enumerate(file, 1):
            try:
                if text.strip():
                    yield line, dict(_dotted(json.loads(text)))
            except (ValueError, AttributeError, RecursionError):
                raise UsageError(f"{path}: line {line} is not a JSON object. Write one per line, in UTF-8.") from None

    # A key such as "terminated" may be written only where it is true, so all lines are searched for keys.
    header = list(dict.fromkeys(key for _, record in records() for key in record))
    return header, ((line, [record.get(key) for key in header]) for line, record in records())


def _dotted(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _claim(header: list[str], columns: Patterns) -> dict[str, list[int]]:
    """The columns of each role that has any. Roles that the user named choose first."""
    free = {index: _folded(name) for index, name in enumerate(header)}
    claimed: dict[str, list[int]] = {}
    for role, patterns in (dict(columns) | {role: ROLES[role] for role in ROLES if role not in columns}).items():
        for pattern in map(_folded, [patterns] if isinstance(patterns, str) else patterns):
            found = [index for index, name in free.items() if name == pattern or fnmatch.fnmatchcase(name, pattern)]
            if len({re.sub(r"\d+", "0", free[index]) for index in found}) == 1:
                found.sort(key=lambda index: [int(digits) for digits in re.findall(r"\d+", free[index])])
            for index in found:
                claimed.setdefault(role, []).append(index)
                del free[index]
    return claimed


def _folded(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


class _Parser:
    def __init__(self, path: Path, header: list[str], columns: Patterns) -> None:
        self._path, self._header = path, header
        self._roles = _claim(header, columns)
        self._refuse_gaps(columns)
        self._cells = Cells()
        self._ids: dict[str, int] = {}
        #: How many numbers each column holds, which the first line decides.
        self._widths: dict[int, int] = {}

    def parse(self, lines: Lines) -> Transitions:
        spilled = {role: Spilled(np.int64 if role == "episode" else np.float64) for role in self._roles}
        numbers = Spilled(np.int64)
        while chunk := list(itertools.islice(lines, _ROWS_AT_ONCE)):
            numbers.extend([line for line, _ in chunk])
            for role, array in spilled.items():
                rows = np.array([self._read(role, line, cells) for line, cells in chunk])
                array.extend(rows[:, 0] if role in _SINGLE else rows)
        if not numbers.shape:
            raise UsageError(f"{self._path} has a header but no steps.")
        if doubt := self._cells.doubt():
            raise UsageError(f"{self._path}: {doubt}")
        fields: dict[str, Any] = dict(spilled)
        fields |= {role: Flat(fields[role], self._names(role)) for role in _TABLES if role in fields}
        fields = {_FIELDS.get(role, role): field for role, field in fields.items()}
        notes = [f"{role} from {listed(self._names(role))}" for role in ("obs", "action")]
        return Transitions(str(self._path), Fields(**fields, lines=numbers), list(self._ids), ["; ".join(notes)])

    def _read(self, role: str, line: int, cells: list[Any]) -> list[float]:
        indices = self._roles[role]
        index = indices[0]
        try:
            if role == "episode":
                title = "" if cells[index] is None else str(cells[index]).strip()
                if not title:
                    raise BadCell("is empty. Name the episode in every line.")
                if title.lower() in ("total", "sum", "average", "mean"):
                    raise BadCell("marks a summary, not a step. Remove that line.")
                return [self._ids.setdefault(title, len(self._ids))]
            if role in ("terminated", "truncated"):
                return [self._cells.flag(cells[index], line)]
            values = self._cells.plain([cells[each] for each in indices], line)
            if values is not None and all(self._widths.get(each) == 1 for each in indices):
                return values
            values = []
            for index in indices:
                found = self._cells.numbers(cells[index], line)
                width = self._widths.setdefault(index, 1 if role in _SINGLE else max(len(found), 1))
                if len(found) != width:
                    raise BadCell(f"holds {len(found)} numbers, but needs {width}.")
                values += found
            return values
        except BadCell as problem:
            title = str(cells[self._roles["episode"][0]] or "").strip() if "episode" in self._roles else ""
            where = f"{self._path}, episode {title}" if title else self._path
            raise UsageError(f"{where}: {self._header[index]} in line {line} {problem}") from None

    def _names(self, role: str) -> tuple[str, ...]:
        return tuple(
            self._header[index] + (f"[{element}]" if self._widths[index] > 1 else "")
            for index in self._roles[role]
            for element in range(self._widths[index])
        )

    def _refuse_gaps(self, columns: Patterns) -> None:
        path, header = self._path, self._header
        if not any(header):
            raise UsageError(f"{path} is empty.")
        for role in ("obs", "action", *columns):
            patterns = columns.get(role, ROLES[role])
            for pattern in [patterns] if isinstance(patterns, str) else patterns:
                if role not in self._roles or not _claim(header, {role: pattern}).get(role):
                    raise UsageError(
                        f"{path} has no column {pattern!r}; it has {listed(header)}. "
                        f"Name the columns with a setting such as dataset_columns.{role}=NAME."
                    )
        for role, indices in self._roles.items():
            names = [header[index] for index in indices]
            if len(set(names)) < len(names) or (role in _SINGLE and len(names) > 1):
                raise UsageError(f"{path} has {role} more than once: {listed(names)}. Rename or remove a column.")
        used = {index for indices in self._roles.values() for index in indices}
        for index, name in enumerate(header):
            if _folded(name) in ("done", "terminal") and index not in used and "terminated" not in self._roles:
                raise UsageError(
                    f"{path}: the column {name!r} does not say how episodes ended. "
                    f"Set dataset_columns.terminated={name} for true endings, or .truncated for time limits."
                )
