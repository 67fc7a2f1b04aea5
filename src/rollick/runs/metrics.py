"""A run's metrics: one line of JSON per report, and the same numbers for TensorBoard."""

import json
import math
import operator
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rollick.errors import UsageError
from rollick.runs import tensorboard
from rollick.runs.disk import DamagedError, inside, read_file, storage_errors, write_file
from rollick.runs.layout import METRICS, TENSORBOARD


class Metrics:
    def __init__(self, run: Path, require_writer: Callable[[], None]) -> None:
        self._run, self._require_writer = run, require_writer
        self._events: Path | None = None

    def write(self, row: Mapping[str, Any]) -> None:
        """Record one report, which has "steps". It is with the operating system when this returns."""
        self._require_writer()
        steps, data = operator.index(row["steps"]), _plain(row)
        numbers = {name: value for name, value in _numbers(data) if name != "steps"}
        with storage_errors(f"write the metrics of {self._run}", "Its checkpoints are intact."):
            events = self._events or self._begin()
            _append(inside(self._run, METRICS), json.dumps(data).encode() + b"\n")
            _append(events, tensorboard.scalars(steps, numbers))

    def split(self, step: int) -> tuple[bytes, bytes]:
        """The lines of reports up to `step`, and all the other lines."""
        early: list[bytes] = []
        late: list[bytes] = []
        for line in self._content().splitlines(keepends=True):
            row = _parse(line) if line.endswith(b"\n") else None
            (early if row and row["steps"] <= step else late).append(line)
        return b"".join(early), b"".join(late)

    def cut_back(self, step: int, lines: bytes) -> None:
        """Leave only `lines`, and TensorBoard's events up to `step`."""
        if lines != self._content():
            write_file(self._run / METRICS, lines)
        tensorboard.cut_back(inside(self._run, TENSORBOARD), step)
        self._events = None

    def _content(self) -> bytes:
        return read_file(self._run, METRICS) if inside(self._run, METRICS).exists() else b""

    def _begin(self) -> Path:
        """Drop a line that a killed writer left unfinished, and start an event file."""
        content = self._content()
        if content and not content.endswith(b"\n"):
            os.truncate(self._run / METRICS, content.rfind(b"\n") + 1)
        folder = inside(self._run, TENSORBOARD)
        folder.mkdir(exist_ok=True)
        events = tensorboard.new_file(folder)
        _append(events, tensorboard.opening())
        self._events = events
        return events


def read_metrics(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The reports in a run folder or a metrics.jsonl. A last line that is still being written is left out."""
    path = Path(os.path.expanduser(path))
    if path.is_dir():
        path = inside(path, METRICS)
        if not path.exists():
            return []
    elif not path.exists():
        raise UsageError(f"There is no run or metrics file at {path}.")
    with storage_errors(f"read {path}"):
        lines = path.read_bytes().split(b"\n")
    rows = []
    for number, line in enumerate(lines, start=1):
        if row := _parse(line):
            rows.append(row)
        elif line.strip() and number < len(lines):
            raise DamagedError(path, f"line {number} is not a report; remove that line")
    return rows


def strict_json(data: Any, indent: int | None = None) -> str:
    """JSON that any parser accepts: NumPy's values become plain ones, and NaN and infinity become null."""
    return json.dumps(_plain(data), indent=indent)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else str(value)


def _numbers(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in data.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}/")
        elif isinstance(value, int | float):
            yield prefix + name, value


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) and isinstance(row.get("steps"), int) else None


def _append(path: Path, content: bytes) -> None:
    """Add all of `content` or, if the disk fills up, none of it."""
    size = None
    try:
        with path.open("ab") as file:
            size = file.tell()
            file.write(content)
    except OSError:
        if size is not None:
            with suppress(OSError):
                os.truncate(path, size)
        raise
