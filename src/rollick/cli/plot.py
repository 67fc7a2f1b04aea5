"""`rollick plot`."""

from pathlib import Path
from typing import Annotated

import typer

from rollick.cli.options import Trust
from rollick.cli.output import say

commands = typer.Typer()


@commands.command()
def plot(
    runs: Annotated[list[Path], typer.Argument(help="Run folders, or folders that hold runs.", show_default=False)],
    out: Annotated[Path, typer.Option(help="A .png, .svg or .csv file, or an .html report.")] = Path("curves.png"),
    metric: Annotated[
        list[str] | None,
        typer.Option(
            help="A metric, or a pattern such as 'eval/*/mean_return'. Repeat it for more.", show_default="mean_return"
        ),
    ] = None,
    x: Annotated[str, typer.Option("--x", help="steps, time or episodes.")] = "steps",
    smooth: Annotated[int, typer.Option(help="Average each run over this many reports.")] = 1,
    clip: Annotated[bool, typer.Option(help="Put a video of each config into a report.")] = True,
    list_metrics: Annotated[bool, typer.Option("--list", help="Only list the metrics that there are.")] = False,
    trust: Trust = False,
) -> None:
    """Draw learning curves, with the seeds of a config as one curve and a band."""
    from rollick.tools import curves, plots

    if list_metrics:
        say("\n".join(curves.metric_names(curves.load_groups(runs))))
        return
    plots.plot(runs, out, metrics=metric or (), x=x, smooth=smooth, clip=clip, trust=trust)
    say(f"Wrote {out}")
