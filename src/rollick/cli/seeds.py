"""`rollick train --seeds`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import typer

from rollick.cli.output import note, say, say_table
from rollick.evaluation.statistics import over_seeds
from rollick.processes import quoted
from rollick.text import number, span
from rollick.tuning import seeds as tool


def train_seeds(settings: Mapping[str, Any], seeds: str, out: Path | None, *, resume: bool, trust: bool) -> None:
    outcomes = tool.train_seeds(settings, tool.parse_seeds(seeds), out, note, resume=resume, trust=trust)
    rows = [(str(each.seed), (each.summary or {}).get("steps"), each.score, str(each.path)) for each in outcomes]
    say_table(("seed", "steps", "mean return", "run"), rows)
    if len(scores := [each.score for each in outcomes if each.score is not None]) > 1:
        middle, low, high = over_seeds(np.array(scores))
        say(f"Interquartile mean {number(middle)} over {len(scores)} seeds (95% interval {span(low, high)}).")
    kept = {each.seed: (each.summary or {}).get("evaluation", {}).get("within_limits", 1) for each in outcomes}
    if over := [str(seed) for seed in kept if not kept[seed]]:
        say(f"These seeds earn their return above the cost limit: {', '.join(over)}.")
    if failed := [str(each.seed) for each in outcomes if each.summary is None]:
        note(f"Error: these seeds failed, and are left out: {', '.join(failed)}.")
        raise typer.Exit(1)
    note(f"To see the curves: rollick plot {quoted(str(outcomes[0].path.parent))}")
