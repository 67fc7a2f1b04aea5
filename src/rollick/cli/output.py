"""Printing. Results go to standard output and all else to standard error. Users' text is never read as markup."""

import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rollick.activity import current, working
from rollick.errors import EnvError
from rollick.text import number

_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}
_SECONDS_OF_SILENCE = 5.0
_spoke = threading.Event()


def plain(text: object) -> str:
    """Text that a terminal shows rather than obeys."""
    return str(text).translate(_CONTROLS)


def say(text: object) -> None:
    """A result."""
    _spoke.set()
    print(plain(text), flush=True)


def note(text: object) -> None:
    """Progress, or anything else that is not a result."""
    _spoke.set()
    print(plain(text), file=sys.stderr, flush=True)


@contextmanager
def signs_of_life(activity: str) -> Iterator[None]:
    """Inside, a silence is broken by a line about the work that is going on, which at the least is `activity`."""
    done, looks = threading.Event(), 5

    def watch() -> None:
        silent = 0
        while not done.wait(_SECONDS_OF_SILENCE / looks):
            silent = 0 if _spoke.is_set() else silent + 1
            _spoke.clear()
            if silent >= looks - 1 and (text := current()):
                note(text)

    thread = threading.Thread(target=watch, daemon=True)
    with working(activity):
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def complain(error: BaseException) -> None:
    """An error without our own traceback. That of a failing environment is the user's, so it is shown."""
    if isinstance(error, EnvError) and error.__cause__ is not None:
        note("".join(traceback.format_exception(error.__cause__)).rstrip())
    for line in (f"Error: {error}", *getattr(error, "__notes__", ())):
        note(line)


def say_json(data: Mapping[str, Any]) -> None:
    from rollick.runs import strict_json

    print(strict_json(data), flush=True)


def say_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Columns of text to the left and of numbers to the right."""
    rows = list(rows)
    numeric = [all(not isinstance(row[column], str) for row in rows) for column in range(len(headings))]
    cells = ([cell if isinstance(cell, str) else number(cell) for cell in row] for row in rows)
    say(_aligned([headings, *cells], numeric))


def labelled(lines: Mapping[str, Sequence[str]]) -> str:
    """Groups of lines, each beside its label."""
    return _aligned([(label, "\n".join(group)) for label, group in lines.items() if group], (False, False))


def _aligned(rows: Iterable[Sequence[str]], to_the_right: Sequence[bool]) -> str:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table.grid(*(Column(justify="right" if right else "left") for right in to_the_right), padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    # So wide that no path or figure is ever wrapped or cut.
    lines = Console(width=1_000_000).render_lines(table, pad=False)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)
