"""A run's progress in figures, and as a bar that works in a notebook."""

import html
import math
import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rollick.text import number
from rollick.training.callbacks import Callback, Report, TrainerView

if TYPE_CHECKING:
    from rich.live import Live


_SHOWN = {"mean_return": "return", "eval/mean_return": "evaluation", "held_out_loss": "held-out loss"}
_SECONDS_BETWEEN_LINES = 5


class Status:
    """How far a call of `train` has come. Its text is one line of figures."""

    def __init__(self, trainer: TrainerView, seconds: float, speed: float = 0.0) -> None:
        """`seconds` of training have passed. `speed` is shown until it can be measured."""
        self._trainer = trainer
        self._figures: dict[str, float] = {}
        self._seconds, self._first_speed = seconds, speed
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

    def line(self) -> str:
        return f"{self.share():4.0%}  {self}"

    def live(self, auto_refresh: bool = True) -> "Live":
        """A bar with the figures beside it, for a terminal."""
        from rich import console, live, progress_bar, table, text

        def draw() -> table.Table:
            row = table.Table.grid(padding=(0, 2))
            row.add_row(progress_bar.ProgressBar(1.0, self.share(), width=20), text.Text(str(self), no_wrap=True))
            return row

        terminal = console.Console(stderr=True)
        return live.Live(console=terminal, get_renderable=draw, auto_refresh=auto_refresh, redirect_stdout=False)

    def __str__(self) -> str:
        started, steps, share = self._start
        elapsed, gained = max(time.monotonic() - started, 1e-9), self.share() - share
        parts = [
            f"{self._trainer.steps:,} steps",
            *(f"{name} {number(value)}" for name, value in self._figures.items()),
        ]
        parts.append(f"{(self._trainer.steps - steps) / elapsed or self._first_speed:,.0f} steps/s")
        if gained > 0:
            parts.append(f"{timedelta(seconds=round(elapsed * (1 - self.share()) / gained))} left")
        return "  ".join(parts)


class ProgressBar(Callback):
    """A bar that is redrawn at each report: as HTML in a notebook, which needs no widgets. A file gets lines."""

    def __init__(self) -> None:
        self._status: Status | None = None
        self._budget: object = None
        self._display: Any = None
        self._live: Live | None = None
        self._printed = -math.inf

    def on_report(self, trainer: TrainerView, report: Report) -> None:
        if self._status is None or trainer.budget is not self._budget:
            self._end_bar()
            self._status = Status(trainer, report.seconds, report.steps_per_second)
            self._budget, self._display = trainer.budget, None
        self._status.take(report)
        share = self._status.share()
        if _in_notebook():
            figures = html.escape(str(self._status))
            self._draw_html(f'<progress value="{share:.3f}"></progress> {share:.0%} <samp>{figures}</samp>')
        elif sys.stderr.isatty():
            self._live = self._live or self._status.live(auto_refresh=False)
            self._live.start()
            self._live.refresh()
        elif share == 1 or time.monotonic() - self._printed >= _SECONDS_BETWEEN_LINES:
            self._printed = time.monotonic()
            print(self._status.line(), file=sys.stderr, flush=True)
        if share == 1:
            self._end_bar()

    def on_close(self, trainer: TrainerView) -> None:
        self._end_bar()

    def _draw_html(self, markup: str) -> None:
        from IPython.display import display

        data = {"text/html": f'<div style="white-space: pre">{markup}</div>', "text/plain": str(self._status)}
        if self._display is None:
            self._display = display(data, raw=True, display_id=True)
        else:
            self._display.update(data, raw=True)

    def _end_bar(self) -> None:
        if self._live is not None:
            self._live.stop()
        self._live, self._printed = None, -math.inf


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
