"""`rollick check`."""

from typing import Annotated

import typer

from rollick.cli.options import Overrides, Trust, gather_settings
from rollick.cli.output import labelled, note, say

commands = typer.Typer()


@commands.command()
def check(
    target: Annotated[str, typer.Argument(metavar="ENV", help="What `train` would be given.", show_default=False)],
    overrides: Overrides = None,
    algo: Annotated[str | None, typer.Option(help="The algorithm to check it with.", show_default="ppo")] = None,
    trust: Trust = False,
) -> None:
    """Say whether an environment is sound, and which engine it gets and why."""
    settings = gather_settings(target, overrides, trust, algo=algo)
    from rollick.envs.check import check_worlds
    from rollick.training.config import make_config
    from rollick.training.trainer import Trainer

    run = make_config(settings, trust=trust).run
    findings = [] if run.env is None else check_worlds(run, run.seed)
    for finding in findings:
        say(f"{finding.level:<8} {finding.message}")
    if any(finding.level == "error" for finding in findings):
        raise typer.Exit(1)
    with Trainer.from_settings(settings, trust=trust, announce=note) as trainer:
        say("\n" + labelled({label: lines for label, lines in trainer.describe().items() if label != "Run"}))
