"""`rollick tune`."""

from pathlib import Path
from typing import Annotated

import typer

from rollick.cli import options
from rollick.cli.output import note, say, say_table
from rollick.processes import quoted
from rollick.text import number, shown

_SHOWN = 10


def tune(
    target: Annotated[str, typer.Argument(metavar="ENV", help=options.TARGET)],
    overrides: options.Overrides = None,
    algo: options.Algo = None,
    steps: Annotated[str | None, typer.Option(metavar="COUNT", help="The steps of each run, such as 2e5.")] = None,
    trials: Annotated[int | None, options.count_option("How many settings to try.")] = None,
    time: Annotated[str | None, typer.Option(metavar="DURATION", help="Start no trial after this long.")] = None,
    jobs: Annotated[int | None, options.count_option("Trials at once.", "one per core")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="NAME", help="asha, pbt or none.", show_default="asha")
    ] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on Ray: local, auto or HOST:PORT.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The search's folder.", show_default="runs/ALGO-ENV-search-N")
    ] = None,
    no_preset: options.NoPreset = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the search in --out, if there is one.")] = False,
    trust: options.Trust = False,
) -> None:
    """Search for good settings."""
    of_search = options.given(trials=trials, time=time, jobs=jobs, scheduler=scheduler)
    overrides = [*(overrides or ()), *(f"search.{name}={value}" for name, value in of_search.items())]
    preset = False if no_preset else None
    settings = options.read_target(target, overrides, trust, algo=algo, steps=steps, ray=ray, preset=preset)
    from rollick.tuning import search
    from rollick.tuning.space import as_text

    found = search.tune(settings, out, resume=resume, trust=trust, announce=note)
    from rollick.tuning.study import BEST, TABLE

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
    if (settings.get("search") or {}).get("scheduler") == "pbt":
        # Its settings changed on the way, so training anew with the last of them would not repeat it.
        note(f"Its runs are the result: {shown(found.path / 'trials' / str(found.best.number))}")
        return
    note(f"All trials are in {shown(found.path / TABLE)}. The best score is partly luck, so check it on fresh seeds:")
    note(f"  rollick train {quoted(shown(found.path / BEST))} --seeds 1-5")
