"""Learning curves as a picture, a table or a report."""

import io
import math
import numbers
import os
import sys
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rollick.errors import UsageError, unknown
from rollick.notebook import in_notebook, show_image
from rollick.runs import atomic_write
from rollick.runs.tables import write_csv
from rollick.text import suffix_of
from rollick.tools.plots.curves import AXES, Group, choose_metrics, load_groups
from rollick.tools.style import figure, printable

_FEW_POINTS = 12
_COLOURS = 10
_EVALUATION = sys.maxsize  # its place in the legend, after all groups

PathLike = str | os.PathLike[str]


def plot(
    runs: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    metrics: str | Sequence[str] = (),
    x: str = "steps",
    smooth: int = 1,
    clips: bool = True,
    trust: bool = False,
) -> None:
    """Write the curves of runs, or of all the runs in some folders, as .png, .svg, .csv or an .html report.

    Runs that differ only in their seed make one curve. `clips` and `trust` are for the report's videos.
    In a notebook, leave `out` out to see the curves below the cell.
    """
    if out is None and not in_notebook():
        raise UsageError("Outside a notebook, name the file for the curves, as in out='curves.png'.")
    suffix = ".png" if out is None else suffix_of(out, "curves", (".png", ".svg", ".csv", ".html"))
    if x not in AXES:
        raise unknown("axis", x, AXES)
    if not isinstance(smooth, numbers.Integral) or smooth < 1:
        raise UsageError(f"smooth is a whole number of reports, from 1 up, not {smooth!r}.")
    groups = load_groups([runs] if isinstance(runs, str | os.PathLike) else runs)
    wanted = [metrics] if isinstance(metrics, str) else metrics
    chosen = choose_metrics(groups, wanted)
    for group in groups:
        _warn_about(group, chosen, x)
    if out is None:
        show_image(draw(groups, chosen, x, smooth, "png"), "png", "The runs' curves")
        return
    if suffix == ".csv":
        write_csv(out, _rows(groups, chosen, x, smooth))
        return
    if suffix == ".html":
        from rollick.tools.plots.report import headline_metrics, page

        pictures = {
            name: draw(groups, [name], x, smooth, "svg")
            for name in (chosen if wanted else headline_metrics(groups, chosen))
        }
        content = page(groups, pictures, clips, trust).encode()
    else:
        content = draw(groups, chosen, x, smooth, suffix[1:])
    with atomic_write(out) as temporary:
        temporary.write_bytes(content)


def _warn_about(group: Group, metrics: Sequence[str], axis: str) -> None:
    if not any(len(run.series(metric, axis)[0]) for run in group.runs for metric in metrics):
        warnings.warn(f"{group.label} has no curve, as it reports no {' or '.join(metrics)}.", stacklevel=3)
    elif group.seeds < len(group.runs):
        warnings.warn(f"Some runs of {group.label} have the same seed, and count as one.", stacklevel=3)


def _rows(groups: Sequence[Group], metrics: Sequence[str], axis: str, smooth: int) -> list[dict[str, Any]]:
    return [
        {"group": group.label, "metric": metric, AXES[axis]: x if axis == "time" else round(x)}
        | {"value": value, "low": low, "high": high, "seeds": round(seeds)}
        for group in groups
        for metric in metrics
        for x, value, low, high, seeds in group.curve(metric, axis, smooth).tolist()
    ]


def draw(groups: Sequence[Group], metrics: Sequence[str], axis: str, smooth: int, format: str) -> bytes:
    """A panel for each metric and environment, since scores in two environments have no scale in common."""
    environments = list(dict.fromkeys(group.environment for group in groups))
    places = [(metric, environment) for metric in metrics for environment in environments]
    columns = min(len(places), 2 if len(places) < 5 else 3)
    rows, file, lines = math.ceil(len(places) / columns), io.BytesIO(), dict[int, Any]()
    with figure(file, format, (max(4.8 * columns, 6.4), 3.3 * rows + 0.22 * (len(groups) + 1))) as picture:
        for place, (metric, environment) in enumerate(places, start=1):
            where = "" if len(environments) == 1 else "\n" + textwrap.fill(printable(environment), 50, max_lines=2)
            panel = picture.add_subplot(rows, columns, place, title=printable(metric) + where, xlabel=AXES[axis])
            own = {index: group for index, group in enumerate(groups) if group.environment == environment}
            lines |= _draw_panel(panel, own, metric, axis, smooth)
        labels = {index: _legend(groups[index]) if index < len(groups) else "evaluation" for index in sorted(lines)}
        picture.legend([lines[index] for index in labels], labels.values(), loc="outside lower left")
    return file.getvalue()


def _draw_panel(panel: Any, groups: Mapping[int, Group], metric: str, axis: str, smooth: int) -> dict[int, Any]:
    """Returns what stands in the legend for each group's index and, under `_EVALUATION`, for evaluations."""
    from matplotlib.ticker import EngFormatter

    lines = {}
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    for index, group in groups.items():
        colour, dashes = f"C{index % _COLOURS}", ("-", "--", ":")[index // _COLOURS % 3]
        x, value, low, high, seeds = group.curve(metric, axis, smooth).T
        if len(x):
            marker = "o" if len(x) < _FEW_POINTS else ""
            (lines[index],) = panel.plot(x, value, color=colour, linestyle=dashes, marker=marker, markersize=3)
            # Where seeds have stopped, often the best ones at a target, the rest do not speak for them all.
            if len(fewer := x[(seeds < np.maximum.accumulate(seeds))]):
                panel.axvline(x[np.searchsorted(x, fewer[0]) - 1], color=colour, linestyle=":", linewidth=1)
            panel.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
        if metric == "mean_return" and len(scores := group.curve("eval/mean_return", axis)):
            diamonds = {"marker": "D", "markersize": 4, "markerfacecolor": "white", "linestyle": ""}
            panel.plot(scores[:, 0], scores[:, 1], color=colour, **diamonds)
            (lines[_EVALUATION],) = panel.plot([], [], color="0.3", **diamonds)
    panel.set_xlim(left=0)
    # The band of two or three seeds can be so wide that it would flatten the curves.
    bands = panel.get_ylim()
    panel.relim()
    if (room := panel.dataLim.height / 2) > 0:
        panel.set_ylim(max(bands[0], panel.dataLim.y0 - room), min(bands[1], panel.dataLim.y1 + room))
    return lines


def _legend(group: Group) -> str:
    seeds = f" ({group.seeds} seeds: interquartile mean, 95% band)" if group.seeds > 1 else ""
    return printable(group.label) + seeds
