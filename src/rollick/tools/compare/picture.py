"""A comparison as a picture: the scores beside the paired differences."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from rollick.evaluation.statistics import Estimate
from rollick.tools.style import printable, styled

_LONGEST_NAME = 40


def draw(
    task: str,
    returns: Mapping[str, np.ndarray],
    scores: Mapping[str, Estimate],
    leads: Mapping[str, Estimate],
    format: str,
) -> bytes:
    """`leads` are those of the first of the `scores` over the others."""
    names = [printable(name if len(name) <= _LONGEST_NAME else f"...{name[-_LONGEST_NAME:]}") for name in scores]
    with styled():
        from matplotlib.figure import Figure

        figure = Figure((10 if leads else 6, 1.5 + 0.42 * len(names)), dpi=130, layout="constrained")
        left, *right = figure.subplots(1, 1 + bool(leads), sharey=True, squeeze=False)[0]
        has_seeds = any(len(each) > 1 for each in returns.values())
        left.set(title=printable(task), xlabel="mean return" + " (grey: each seed)" * has_seeds)
        left.set_yticks(range(len(names)), names)
        left.set_ylim(len(names) - 0.5, -0.5)
        for row, (name, score) in enumerate(scores.items()):
            if len(returns[name]) > 1:
                left.plot(returns[name].mean(1), np.full(len(returns[name]), row + 0.22), ".", color="0.55")
            _mark(left, row, score, "C0")
            if (lead := leads.get(name)) is not None:
                _mark(right[0], row, lead, "C2" if lead.low > 0 else "C3" if lead.high < 0 else "0.45")
        for panel in right:
            panel.set(title=f"How far {names[0]} is ahead", xlabel="difference on the same episodes")
            panel.axvline(0, color="black", linewidth=0.8)
        file = io.BytesIO()
        figure.savefig(file, format=format, metadata={"Date": None} if format == "svg" else None)
    return file.getvalue()


def _mark(panel: Any, row: int, figure: Estimate, colour: str) -> None:
    panel.plot([figure.low, figure.high], [row, row], color=colour, linewidth=2.5)
    panel.plot(figure.value, row, "o", color=colour)
