"""Shows a run's reports: as a bar in a terminal, and as plain lines anywhere else."""

import math
import sys
import time
from collections.abc import Iterable
from datetime import timedelta

from rollick.cli.output import note, number
from rollick.training.callbacks import Report
from rollick.training.trainer import Trainer

_SECONDS_BETWEEN_LINES = 5
_SHOWN = {"mean_return": "return", "eval/mean_return": "evaluation", "held_out_loss": "held-out loss"}


def show_progress(trainer: Trainer, reports: Iterable[Report]) -> None:
    """Drive training to its end."""
    status = _Status(trainer)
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


class _Status:
    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._figures: dict[str, float] = {}
        self._seconds = trainer.learning.seconds
        self._start = (time.monotonic(), trainer.steps, self.share())

    def take(self, report: Report) -> None:
        self._seconds = report.seconds
        self._figures |= {label: report.metrics[name] for name, label in _SHOWN.items() if name in report.metrics}

    def share(self) -> float:
        """How much of the nearest limit is used."""
        trainer, budget = self._trainer, self._trainer.budget
        assert budget is not None
        used = ((trainer.steps, budget.steps), (trainer.stage.episodes, budget.episodes), (self._seconds, budget.time))
        return min(max(amount / limit if limit else 1.0 for amount, limit in used), 1.0)

    def __str__(self) -> str:
        started, steps, share = self._start
        elapsed, gained = max(time.monotonic() - started, 1e-9), self.share() - share
        parts = [
            f"{self._trainer.steps:,} steps",
            *(f"{name} {number(value)}" for name, value in self._figures.items()),
        ]
        parts.append(f"{(self._trainer.steps - steps) / elapsed:,.0f} steps/s")
        if gained > 0:
            parts.append(f"{timedelta(seconds=round(elapsed * (1 - self.share()) / gained))} left")
        return "  ".join(parts)


def _bar(status: _Status, reports: Iterable[Report]) -> None:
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
