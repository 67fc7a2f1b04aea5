"""Shows a run's reports: as a bar in a terminal, and as plain lines anywhere else."""

import math
import sys
import time
from collections.abc import Iterable

from rollick.cli.output import note
from rollick.tools.progress import Status
from rollick.training.callbacks import Report
from rollick.training.trainer import Trainer

_SECONDS_BETWEEN_LINES = 5


def show_progress(trainer: Trainer, reports: Iterable[Report]) -> None:
    """Drive training to its end."""
    status = Status(trainer)
    if _is_terminal():
        _bar(status, reports)
        return
    printed, unprinted = -math.inf, False
    for report in reports:
        status.take(report)
        unprinted = time.monotonic() - printed < _SECONDS_BETWEEN_LINES
        if not unprinted:
            printed = time.monotonic()
            note(f"{status.share():4.0%}  {status}")
    if unprinted:
        note(f"{status.share():4.0%}  {status}")


def _is_terminal() -> bool:
    return sys.stderr.isatty()


def _bar(status: Status, reports: Iterable[Report]) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    # Drawn from the live counters, so that it moves between reports too.
    def draw() -> Table:
        row = Table.grid(padding=(0, 2))
        row.add_row(ProgressBar(1.0, status.share(), width=20), Text(str(status), no_wrap=True))
        return row

    with Live(console=Console(stderr=True), get_renderable=draw, refresh_per_second=4, redirect_stdout=False):
        for report in reports:
            status.take(report)
