"""One episode as a picture: what the agent saw, did and earned, over time."""

import io
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rollick.config.config import Config
from rollick.envs.base import Worlds
from rollick.errors import UsageError
from rollick.evaluation.evaluator import Evaluator
from rollick.evaluation.traces import Trace, flat_row, traced_leaves
from rollick.policies import Policy
from rollick.text import number
from rollick.tools.style import figure, printable

_MOST_PANELS = {"sees": 10, "does": 6, "earns": 2, "info": 4}
_PANELS_IN_A_COLUMN = 12
_COLOURS = dict(zip(_MOST_PANELS, ("C0", "C1", "C2", "C7"), strict=True))

Row = Mapping[str, Any]


@dataclass(frozen=True)
class _Series:
    kind: str
    label: str
    values: np.ndarray
    choices: Mapping[int, str] = field(default_factory=dict)


def draw_episode(
    config: Config,
    policies: Mapping[str, Policy],
    format: str,
    *,
    deterministic: bool | None,
    seed: int,
    max_steps: int,
) -> tuple[bytes, float]:
    """The picture of the first policy's first seat, and the return that it shows."""
    rows: list[Row] = []
    with closing(Evaluator.of_run(config, policies, deterministic)) as evaluator:
        worlds, first = evaluator.collector.worlds, evaluator.collector.actors[0].name
        evaluator.run(1, seed, max_steps, [Trace(rows.append)])
        seat_name = next((row["seat"] for row in rows if row["policy"] == first), None)
        if seat_name is None:
            raise UsageError(f"{first} had no turn in this episode. Choose another with --seed.")
        seat = worlds.seat_names.index(seat_name)
        rows = [flat_row(row, worlds) for row in rows if row["seat"] == seat_name]
        series = _series(rows, worlds, seat)
    earned = sum(row["reward"] for row in rows)
    who = worlds.name if len(worlds.seats) == 1 else f"{seat_name} of {worlds.name}"
    return _draw(series, [row["step"] for row in rows], f"{who}: return {number(earned)}", format), earned


def _series(rows: Sequence[Row], worlds: Worlds, index: int) -> list[_Series]:
    def values(column: str) -> np.ndarray:
        return np.array([row.get(column, math.nan) for row in rows], np.float64)

    seat, names, series = worlds.seats[index], worlds.names, []
    for leaf in traced_leaves(seat):
        latest = -leaf.size // leaf.shape[0] if leaf.key in seat.stacks else 0
        pairs = list(zip(names.labels(leaf), names.columns(leaf), strict=True))[latest:]
        series += [_Series("sees", label, values(column)) for label, column in pairs if leaf.key not in seat.pictures]
    for leaf in seat.action.commands.leaves:
        pairs = list(zip(names.labels(leaf), names.columns(leaf), strict=True))
        series += [_Series("does", label, values(column), names.choices(leaf)) for label, column in pairs]
    series += [_Series("earns", "reward", values("reward")), _Series("earns", "so far", values("reward").cumsum())]
    noted = {key: None for row in rows for key in row if key.startswith("info.")}
    numeric = [key for key in noted if not any(isinstance(row.get(key), str) for row in rows)]
    return series + [_Series("info", key.removeprefix("info."), values(key)) for key in numeric]


def _draw(series: Sequence[_Series], steps: Sequence[int], title: str, format: str) -> bytes:
    shown = [each for kind, most in _MOST_PANELS.items() for each in [s for s in series if s.kind == kind][:most]]
    if hidden := len(series) - len(shown):
        title += f" ({hidden} more values are in `rollick evaluate --trace`)"
    columns = math.ceil(len(shown) / _PANELS_IN_A_COLUMN)
    height, file = math.ceil(len(shown) / columns), io.BytesIO()
    with figure(file, format, (2 + 6 * columns, 0.7 + 0.95 * height)) as picture:
        picture.suptitle(printable(title), x=0.01, horizontalalignment="left")
        panels = picture.subplots(height, columns, sharex=True, squeeze=False)
        for panel, each in zip(panels.T.flat, shown, strict=False):
            # A value holds from its own step until the next.
            edges, colour = [*steps, steps[-1] + 1], _COLOURS[each.kind]
            panel.stairs(each.values, edges, baseline=None, color=colour, linewidth=1.5)
            panel.set_title(printable(f"{each.kind}: {each.label}"), color=colour, fontsize=9, pad=3)
            panel.tick_params(labelsize=8)
            if 0 < len(each.choices) <= 6:
                panel.set_yticks(list(each.choices), [printable(name) for name in each.choices.values()])
            panel.margins(x=0, y=0.15)
        for panel in panels.T.flat[len(shown) :]:
            panel.set_visible(False)
        picture.supxlabel("step", fontsize=9)
    return file.getvalue()
