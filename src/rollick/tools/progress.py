"""A run's progress in figures, and as a bar that works in a notebook."""

import html
import math
import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rollick.notebook import in_notebook, show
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
    """A bar that is redrawn at each report: in a notebook as HTML with a curve. A file gets lines."""

    def __init__(self) -> None:
        self._status: Status | None = None
        self._budget: object = None
        self._display: Any = None
        self._returns: list[tuple[int, float]] = []
        self._live: Live | None = None
        self._printed = -math.inf

    def on_report(self, trainer: TrainerView, report: Report) -> None:
        if self._status is None or trainer.budget is not self._budget:
            self._end_bar()
            self._status = Status(trainer, report.seconds, report.steps_per_second)
            self._budget, self._display = trainer.budget, None
        self._status.take(report)
        share = self._status.share()
        if in_notebook():
            if math.isfinite(mean := report.metrics.get("mean_return", math.nan)):
                self._returns.append((report.steps, mean))
            figures = html.escape(str(self._status))
            bar = f'<progress value="{share:.3f}"></progress> {share:.0%} <samp>{figures}</samp>'
            markup = f'<div style="white-space: pre">{bar}</div>{_curve(self._returns)}'
            self._display = show(markup, str(self._status), self._display)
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

    def _end_bar(self) -> None:
        if self._live is not None:
            self._live.stop()
        self._live, self._printed = None, -math.inf


def _curve(points: list[tuple[int, float]]) -> str:
    """The mean return over the steps, as SVG, which takes far less time to redraw than a figure."""
    if len(points) < 2:
        return ""
    steps, returns = zip(*points, strict=True)
    low, high = min(returns), max(returns)
    line = " ".join(
        f"{70 + 400 * step / steps[-1]:.1f},{130 - 120 * (value - low) / (high - low or 1):.1f}"
        for step, value in points
    )
    labels = f'<text x="62" y="14">{number(high)}</text><text x="62" y="134">{number(low)}</text>'
    return (
        f'<svg width="480" height="140" font-size="12" fill="currentColor" text-anchor="end">{labels}'
        f'<polyline points="{line}" fill="none" stroke="#3878c8" stroke-width="2"/></svg>'
    )
