"""Shows a run's reports: as a bar in a terminal, and as plain lines anywhere else."""

import sys
from collections.abc import Iterable

from rollick.activity import working
from rollick.cli.output import note
from rollick.tools.progress import Status
from rollick.training.callbacks import Report
from rollick.training.trainer import Trainer


def show_progress(trainer: Trainer, reports: Iterable[Report]) -> None:
    """Drive training to its end. What is shown comes from the live counters, so it moves between reports too."""
    status, count = Status(trainer, trainer.session.loop.seconds), 0
    if _is_terminal():
        with working(None), status.live():
            for report in reports:
                status.take(report)
        return
    with working(status.line):
        for count, report in enumerate(reports, start=1):
            status.take(report)
            if count == 1:
                note(status.line())
    if count > 1:
        note(status.line())


def _is_terminal() -> bool:
    return sys.stderr.isatty()
