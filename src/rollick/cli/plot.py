"""`rollick plot`."""

from pathlib import Path
from typing import Annotated

import typer

from rollick.cli import options
from rollick.cli.output import say


def plot(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN", help="Run folders, or folders that hold runs.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .svg or .csv file, or an .html report.")] = Path(
        "curves.png"
    ),
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A metric, or a pattern such as 'eval/*/mean_return'. Repeat it for more.",
            show_default="mean_return",
        ),
    ] = None,
    x: Annotated[str, typer.Option("--x", metavar="AXIS", help="steps, time or episodes.")] = "steps",
    smooth: Annotated[int, options.count_option("Average each run over this many reports.")] = 1,
    clips: Annotated[bool, typer.Option(help="Whether a report has a video of each config.")] = True,
    list_metrics: Annotated[bool, typer.Option("--list", help="Only list the metrics that there are.")] = False,
    trust: options.Trust = False,
) -> None:
    """Draw learning curves, with a band over seeds."""
    from rollick.tools.plots import curves
    from rollick.tools.plots import plot as plots

    if list_metrics:
        say("\n".join(curves.metric_names(curves.load_groups(runs))))
        return
    plots.plot(runs, out, metrics=metric or (), x=x, smooth=smooth, clips=clips, trust=trust)
    say(f"Wrote {out}")
