"""Figures and tables for people. It imports little, since the command line's help loads it."""

import csv
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rollick.errors import UsageError

_FORMULA_STARTS = ("=", "+", "-", "@")


def number(value: float | None) -> str:
    """A figure at the precision that people read."""
    if value is None or value != value:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 or value == int(value) else f"{value:.4g}"


def counted(count: int, noun: str) -> str:
    """Such as "1 episode" or "2,000 episodes"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(low: float | None, high: float | None) -> str:
    """An interval, or a dash where there was too little data for one."""
    return "-" if "-" in (number(low), number(high)) else f"{number(low)} to {number(high)}"


def suffix_of(path: str | os.PathLike[str], what: str, known: Sequence[str]) -> str:
    """The ending of a file that is to be written, which chooses its format."""
    suffix = Path(path).suffix.lower()
    if suffix not in known or Path(path).is_dir():
        raise UsageError(f"Cannot write {what} to {path}. Name a file that ends in {' or '.join(known)}.")
    return suffix


@contextmanager
def csv_rows(path: str | os.PathLike[str], columns: Sequence[str]) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """A function that adds a row to a CSV file. The file appears when the block succeeds."""
    from rollick.runs import atomic_write

    with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        yield lambda row: writer.writerow(_cell(row.get(column)) for column in columns)


def write_csv(path: str | os.PathLike[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Rows under every column that any of them has."""
    rows = list(rows)
    with csv_rows(path, list(dict.fromkeys(column for row in rows for column in row))) as add:
        for row in rows:
            add(row)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet would run it. Numbers are not text here, so a negative one stays a number.
        return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value
    return None if value != value else value
