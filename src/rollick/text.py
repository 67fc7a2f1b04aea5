"""Figures for people. It imports little, since the command line's help loads it."""

import os
from collections.abc import Sequence
from pathlib import Path

from rollick.errors import UsageError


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
    """The ending of a file that is to be written, which chooses its format. A bad name is refused before any work."""
    from rollick.runs import check_output

    suffix = Path(path).suffix.lower()
    if suffix not in known or Path(path).is_dir():
        raise UsageError(f"Cannot write {what} to {path}. Name a file that ends in {' or '.join(known)}.")
    check_output(path)
    return suffix


def shown(path: Path) -> str:
    """A path as short as it can be written from the working directory."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
