"""`rollick check`."""

from typing import Annotated

import typer

from rollick.cli import options
from rollick.cli.output import labelled, note, say


def check(
    target: Annotated[str, typer.Argument(metavar="ENV", help=options.TARGET)],
    overrides: options.Overrides = None,
    algo: options.Algo = None,
    no_preset: options.NoPreset = False,
    trust: options.Trust = False,
) -> None:
    """Test an environment, and show what train would make of it."""
    settings = options.read_target(target, overrides, trust, algo=algo, preset=False if no_preset else None)
    from rollick.config.config import make_config
    from rollick.envs.check import check_worlds
    from rollick.training.trainer import Trainer

    run = make_config(settings, trust=trust).run
    findings = [] if run.env is None else check_worlds(run, run.seed)
    for finding in findings:
        say(f"{finding.level:<8} {finding.message}")
    if any(finding.level == "error" for finding in findings):
        raise typer.Exit(1)
    with Trainer.from_settings(settings, trust=trust, announce=note) as trainer:
        say("\n" + labelled({label: lines for label, lines in trainer.describe().items() if label != "Run"}))
