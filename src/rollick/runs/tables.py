"""Writing CSV files in which text stays text."""

import csv
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rollick.runs.outputs import atomic_write

_FORMULA_STARTS = ("=", "+", "-", "@")


@contextmanager
def csv_rows(path: str | os.PathLike[str], columns: Sequence[str]) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """A function that adds a row to a CSV file. The file appears when the block succeeds."""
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
