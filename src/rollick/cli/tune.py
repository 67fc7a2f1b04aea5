"""`rollick tune`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from rollick.cli.options import Overrides, Trust, gather_settings
from rollick.cli.output import note, number, say, say_table

commands = typer.Typer()

_SHOWN = 10


@commands.command()
def tune(
    target: Annotated[
        str, typer.Argument(metavar="CONFIG", help="A config file, or an environment.", show_default=False)
    ],
    overrides: Overrides = None,
    algo: Annotated[str | None, typer.Option(help="As for `train`.")] = None,
    steps: Annotated[str | None, typer.Option(metavar="COUNT", help="The steps of each run, such as 2e5.")] = None,
    trials: Annotated[int | None, typer.Option(help="How many settings to try.")] = None,
    time: Annotated[str | None, typer.Option(metavar="DURATION", help="Start no trial after this long.")] = None,
    jobs: Annotated[int | None, typer.Option(help="Trials at once.", show_default="one per core")] = None,
    scheduler: Annotated[str | None, typer.Option(help="asha, pbt or none.", show_default="asha")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on Ray: local, auto or HOST:PORT.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="The search's folder.", show_default="runs/ALGO-ENV-search-N")
    ] = None,
    no_preset: Annotated[bool, typer.Option("--no-preset", help="Start from the plain defaults.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the search in --out, if there is one.")] = False,
    trust: Trust = False,
) -> None:
    """Search for good settings."""
    from rollick.settings import merge

    settings = gather_settings(target, overrides, algo=algo, steps=steps, ray=ray, preset=False if no_preset else None)
    flags = {"trials": trials, "time": time, "jobs": jobs, "scheduler": scheduler}
    if given := {name: value for name, value in flags.items() if value is not None}:
        settings = merge(settings, {"search": given})
    from rollick.cluster import search
    from rollick.cluster.space import as_text
    from rollick.training.saving.keeper import shown

    found = search.tune(settings, out, resume=resume, trust=trust, announce=note)
    from rollick.cluster.study import BEST, TABLE

    names = list(dict.fromkeys(name for trial in found.trials for name in trial.values))
    say_table(
        ("trial", "state", "score", *names),
        [
            (trial.number, trial.state, trial.score, *(as_text(trial.values.get(name, "-")) for name in names))
            for rank, trial in enumerate(found.trials)
            if rank < _SHOWN or trial.number == 0
        ],
    )
    if found.best is None:
        note(f"Error: No trial was completed. The reasons are in {shown(found.path / TABLE)}.")
        raise typer.Exit(1)
    say(f"Trial {found.best.number} is the best of {len(found.trials)}, with {number(found.best.score)}.")
    note(f"All trials are in {shown(found.path / TABLE)}. The best score is partly luck, so check it on fresh seeds:")
    note(f"  rollick train {shlex.quote(shown(found.path / BEST))} --seeds 1-5")
