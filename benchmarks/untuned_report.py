"""The tables and the picture of untuned.py."""

import statistics
from pathlib import Path
from typing import Any

import applied
import numpy as np

from rollick.evaluation.statistics import interquartile_mean, over_seeds

Result = dict[str, Any]

_SIDES = {"rollick": "Rollick", "sb3-ppo": "SB3 PPO", "sb3-replay": "SB3 SAC or DQN"}
_PANELS = {
    "simple": ("simple tasks", "seconds", "CPU seconds", (0.5, 1, 2, 5, 10, 20, 50)),
    "hard": ("hard tasks", "seconds", "CPU seconds", (3, 10, 30, 100, 300)),
    "slow": ("tasks with a slow simulator", "calls", "Calls of the simulator", (1000, 2000, 4000, 8000)),
}


def _of(results: list[Result], **wanted: Any) -> list[Result]:
    return [each for each in results if all(each[key] == value for key, value in wanted.items())]


def _scores(results: list[Result]) -> list[float]:
    return [each["curve"][-1]["score"] for each in results]


def _listed(results: list[Result]) -> str:
    return " / ".join(f"{score:.2f}" for score in _scores(results))


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _summary(results: list[Result]) -> str:
    if len(results) < 2:
        return _listed(results)
    middle, low, high = over_seeds(np.array(_scores(results)))
    return f"{middle:.2f} ({low:.2f} to {high:.2f}), worst {min(_scores(results)):.2f}, {len(results)} runs"


def tables(results: list[Result]) -> str:
    """Each group's interquartile mean with its 95% interval, and then each task's seeds."""
    lines = [f"| Tasks | {' | '.join(_SIDES.values())} |", "|---" * 4 + "|"]
    groups = {group: _of(results, group=group) for group in dict.fromkeys(each["group"] for each in results)}
    for name, found in (groups | {"kept back": _of(results, kept_back=True)}).items():
        lines.append(f"| {name} | {' | '.join(_summary(_of(found, side=side)) for side in _SIDES)} |")
    columns = ["Task", "Limit", "Choice", "Median", "Its return", "Each seed", "Most used", *list(_SIDES.values())[1:]]
    lines += ["", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|"]
    for row in dict.fromkeys(each["row"] for group in groups.values() for each in group):
        if not (own := _of(results, row=row, side="rollick")):
            continue
        first, ends = own[0], [each["curve"][-1] for each in own]
        unit, key, digits = ("calls", "calls", 0) if first["group"] == "slow" else ("s", "seconds", 1)
        cells = [
            row + " (kept back)" * first["kept_back"],
            f"{first['limit']:,} {unit}",
            first["algo"],
            f"{statistics.median(_scores(own)):.2f}",
            _rounded(statistics.median(end["return"] for end in ends)),
            _listed(own),
            f"{max(end[key] for end in ends):,.{digits}f}",
            *(_listed(_of(results, row=row, side=side)) for side in list(_SIDES)[1:]),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    own = [each for each in results if "faults" in each]
    named = [f"{each['row']}, seed {each['seed']}: {', '.join(each['faults'])}" for each in own if each["faults"]]
    return "\n".join([*lines, "", f"The verdict named a fault in {len(named)} of {len(own)} runs.", *named])


def draw(results: list[Result], path: Path) -> None:
    """Score against CPU seconds and against calls, on the applied tasks of three groups that every side has played.

    A band spans the runs, from the worst to the best. What is worse than random play is drawn as 0.
    """
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for axes, (group, (title, key, label, ticks)) in zip(
        figure.subplots(1, 3, sharey=True), _PANELS.items(), strict=True
    ):
        found = [each for each in _of(results, group=group) if hasattr(applied, each["row"].split()[0])]
        sides = {side: _of(found, side=side) for side in _SIDES if _of(found, side=side)}
        rows = set.intersection(*({each["row"] for each in runs} for runs in sides.values())) if sides else set()
        end = max((run["curve"][-1][key] for run in found if run["row"] in rows), default=0)
        for side, runs in sides.items():
            curves = [np.array([(at[key], at["score"]) for at in run["curve"]]).T for run in runs if run["row"] in rows]
            # A run that has stopped keeps its score.
            grid = np.geomspace(max(x[0] for x, _ in curves), end, 60)
            scores = np.array([np.interp(grid, x, y.clip(0)) for x, y in curves]).T
            axes.plot(grid, interquartile_mean(scores), label=_SIDES[side], linewidth=2.5)
            axes.fill_between(grid, scores.min(1), scores.max(1), alpha=0.07, linewidth=0)
        axes.axhline(1, color="grey", linewidth=0.8)
        axes.set(xscale="log", xlabel=label, ylim=(-0.02, 1.1), title=f"{len(rows)} {title}")
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("From random play (0) to a rule (1)")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)
