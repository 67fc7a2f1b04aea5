"""Logs with a transition in each line, as CSV or JSON Lines."""

import csv
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from rollick.datasets.cells import BadCell, Cells
from rollick.datasets.checks import listed
from rollick.datasets.episode import NUMBERS_AT_ONCE, Flat
from rollick.datasets.grouping import FLAGS, Doubt, Fields
from rollick.datasets.roles import WIDE, Patterns, Roles
from rollick.datasets.transitions import Spilled, Transitions
from rollick.errors import UsageError
from rollick.settings.files import without_repeats

JSON_SUFFIXES = (".jsonl", ".ndjson")
CSV_SUFFIXES = (".csv", ".tsv", ".txt")
_IDS = ("episode", "env")
_SUMMARY = re.compile(r"\s*((grand |sub)?totals?|sum|average|mean):?\s*", re.IGNORECASE)
_LINES_BEFORE_HEADER = 30
_LINES_AT_ONCE = 256  # more would live long enough to keep the garbage collector busy
_LONGEST_CELL = 2**26  # characters, since one cell may hold a whole picture as a list

Lines = Iterator[tuple[int, list[Any]]]


def from_table(path: Path, columns: Patterns) -> Transitions:
    """Parse a log once, into temporary files."""
    limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        # Text in another encoding can only be in columns that are not read or in ids, or it is refused as a number.
        with path.open(encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
            is_json = path.suffix.lower() in JSON_SUFFIXES
            header, lines = _json_lines(path, file) if is_json else _csv_lines(path, file, columns)
            return _Parser(path, header, columns).parse(lines)
    finally:
        csv.field_size_limit(limit)


def _csv_lines(path: Path, file: TextIO, columns: Patterns) -> tuple[list[str], Lines]:
    """The header is the first line that names observations and actions, and the delimiter is what makes it do so."""
    start = list(itertools.islice(file, _LINES_BEFORE_HEADER))
    if any("\0" in line for line in start):
        raise UsageError(f'{path} is not UTF-8 text; it may be UTF-16 or a workbook. Save it as "CSV UTF-8".')
    longest: list[str] = []
    for marks, (index, line) in itertools.product((",;\t|", " "), enumerate(start)):
        delimiter = max(marks, key=line.count)
        # NumPy's savetxt writes the header as a comment.
        text = re.sub(r"^# *(?=[\w\"])", "", line)[:_LONGEST_CELL]
        header = [name.strip() for name in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])]
        if {"obs", "action"} <= Roles(header, columns).columns.keys():
            return header, _records(path, itertools.chain(start[index:], file), index, header, delimiter)
        longest = header if len(header) > len(longest) else longest
    return longest, iter(())


def _records(path: Path, text: Iterator[str], skipped: int, header: list[str], delimiter: str) -> Lines:
    """The cells of each line after the header, which `text` begins with."""
    # With one more line end, a quote that is still open at the end of the file holds a line end too.
    reader = csv.reader(itertools.chain(text, ["\n"]), delimiter=delimiter, skipinitialspace=True)
    as_written, end, width = next(reader), skipped + 1, len(header)
    short, first_short, numbered = 0, 0, 0
    try:
        for cells in reader:
            line, end = end + 1, skipped + reader.line_num
            if end > line and _runs_on(cells, width, delimiter):
                raise _open_quote(path, line)
            if cells == as_written or not "".join(cells).strip():
                continue
            if "".join(cells[width:]).strip():
                raise UsageError(
                    f"{path}: line {line} has {len(cells)} cells, but the header has {width}. "
                    "Quote any cell that holds the delimiter."
                )
            if len(cells) < width:
                short, first_short = short + 1, first_short or line
            else:
                numbered += cells[width - 1].strip().lower().endswith((*"0123456789", "false"))
            yield line, cells + [""] * (width - len(cells))
    except csv.Error:
        raise _open_quote(path, end + 1) from None
    # Some programs leave out empty cells at a line's end. Where that cell is mostly filled, any could be missing.
    if 0 < short < numbered:
        raise UsageError(f"{path}: line {first_short} has fewer cells than the header. Complete it, or remove it.")


def _open_quote(path: Path, line: int) -> UsageError:
    return UsageError(f"{path}: a quote in line {line} is not closed, and takes in what follows. Close or remove it.")


def _runs_on(cells: list[str], width: int, delimiter: str) -> bool:
    """Whether a record of several lines is the work of a stray quote, and not a note or a list with line breaks."""
    for first, *middle, last in (re.split(r"\r\n?|\n", cell) for cell in cells if "\n" in cell or "\r" in cell):
        for text in (last + first, *middle):
            parts = next(csv.reader([text], delimiter=delimiter, quoting=csv.QUOTE_NONE, skipinitialspace=True), [])
            if len(parts) == width and first[:1] != "[" and any(re.match(r"-?\d", part) for part in parts[1:]):
                return True
    return len(cells) < width and cells[-1].endswith("\n")


def _json_lines(path: Path, file: TextIO) -> tuple[list[str], Lines]:
    decoder = json.JSONDecoder(object_pairs_hook=without_repeats)

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        file.seek(0)
        for line, text in enumerate(file, 1):
            try:
                if text.strip():
                    yield line, dict(_dotted(decoder.decode(text)))
            except (json.JSONDecodeError, AttributeError, RecursionError):
                raise UsageError(f"{path}: line {line} is not a JSON object. Write one per line, in UTF-8.") from None
            except ValueError as error:
                raise UsageError(f"{path}, line {line}: {error}.") from None

    # A key such as "terminated" may be written only where it is true, so all lines are searched for keys.
    header = list(dict.fromkeys(key for _, record in records() for key in record))
    return header, ((line, [record.get(key) for key in header]) for line, record in records())


def _dotted(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


class _Parser:
    def __init__(self, path: Path, header: list[str], columns: Patterns) -> None:
        if not any(header):
            raise UsageError(f"{path} is empty.")
        self._path, self._header, self._roles = path, header, Roles(header, columns)
        self._columns = self._roles.columns
        absent = [(role, role) for role in ("obs", "action") if role not in self._columns]
        for role, pattern in (*self._roles.missing, *absent):
            raise UsageError(
                f"{path} has no column {pattern!r}; it has {listed(header)}. "
                f"Name the columns with a setting such as dataset_columns.{role}=NAME."
            )
        self._roles.refuse_doubts(str(path))
        self._cells = Cells()
        self._ids: dict[str, dict[str, int]] = {role: {} for role in _IDS}
        #: How many numbers each column holds, which the first line decides.
        self._widths: dict[int, int] = {}

    def parse(self, lines: Lines) -> Transitions:
        header, doubtful = self._header, self._roles.doubtful
        spilled = {role: Spilled(np.int64 if role in _IDS else np.float64) for role in self._columns}
        numbers, codes, count = Spilled(np.int64), {index: Spilled(np.int64) for index in doubtful}, 1
        while chunk := list(itertools.islice(lines, count)):
            numbers.extend([line for line, _ in chunk])
            for role, array in spilled.items():
                rows = self._read_all(role, chunk)
                array.extend(rows if role in WIDE else rows[:, 0])
            for index, array in codes.items():
                array.extend([hash(str(cells[index]).strip()) for _, cells in chunk])
            count = min(NUMBERS_AT_ONCE // 4 // (len(header) + sum(self._widths.values())) + 1, _LINES_AT_ONCE)
            line, cells = chunk[-1]
        if not numbers.shape:
            raise UsageError(f"{self._path} has a header but no steps.")
        if _SUMMARY.fullmatch(str(cells[0])):
            raise UsageError(f"{self._path}: line {line} marks a summary, not a step. Remove that line.")
        if doubt := self._cells.doubt():
            raise UsageError(f"{self._path}: {doubt}")
        fields: dict[str, Any] = dict(spilled)
        fields |= {role: Flat(fields[role], self._names(role)) for role in WIDE if role in fields and role != "mask"}
        doubts = [Doubt(header[index], kind, codes[index]) for index, kind in doubtful.items()]
        titles = list(self._ids["episode"])
        return Transitions(str(self._path), Fields(**fields, lines=numbers), self._roles, doubts, titles)

    def _read_all(self, role: str, chunk: list[tuple[int, list[Any]]]) -> np.ndarray:
        """[lines, numbers]"""
        indices = self._columns[role]
        widths = [self._widths.get(index) for index in indices]
        if role not in _IDS and None not in widths:
            rows = self._cells.plain([(line, [cells[index] for index in indices]) for line, cells in chunk])
            fits = rows is not None and {rows[0, 0].size} == set(widths)
            if rows is not None and fits and (role not in FLAGS or np.isin(rows, (0, 1)).all()):
                return rows.reshape(len(chunk), -1)
        return np.array([self._read(role, line, cells) for line, cells in chunk])

    def _read(self, role: str, line: int, cells: list[Any]) -> list[float]:
        values: list[float] = []
        for index in self._columns[role]:
            try:
                found = self._cell(role, cells[index], line)
                width = self._widths.setdefault(index, max(len(found), 1) if role in WIDE else 1)
                if len(found) != width:
                    raise BadCell(f"holds {len(found)} numbers, but needs {width}.")
            except BadCell as problem:
                title = _title(cells[self._columns["episode"][0]]) if "episode" in self._columns else ""
                where = f"{self._path}, episode {title}" if title else self._path
                raise UsageError(f"{where}: {self._header[index]} in line {line} {problem}") from None
            values += found
        return values

    def _cell(self, role: str, cell: Any, line: int) -> list[float]:
        if role not in _IDS:
            return [self._cells.flag(cell, line)] if role in FLAGS else self._cells.numbers(cell, line)
        ids, title = self._ids[role], _title(cell)
        if not title:
            raise BadCell(f"is empty. Name the {role} in every line.")
        if title not in ids and _SUMMARY.fullmatch(title):
            raise BadCell("marks a summary, not a step. Remove that line.")
        return [ids.setdefault(title, len(ids))]

    def _names(self, role: str) -> tuple[str, ...]:
        return tuple(
            self._header[index] + (f"[{element}]" if self._widths[index] > 1 else "")
            for index in self._columns[role]
            for element in range(self._widths[index])
        )


def _title(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()
