"""`rollick estimate`."""

from typing import Annotated

import typer

from rollick.cli import options
from rollick.cli.output import say, say_json


def estimate(
    run: options.Run,
    dataset: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DATASET]...", help="Episodes that it has not learned from, if not those held out."),
    ] = None,
    gamma: Annotated[float | None, typer.Option(help="The discount, if not the run's. 1 is the plain return.")] = None,
    policy: Annotated[str | None, typer.Option(metavar="NAME", help="One of a run's several policies.")] = None,
    checkpoint: options.Checkpoint = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Estimate an agent's return from recorded episodes, with no environment."""
    from rollick.tools.estimate import estimate

    found = estimate(run, dataset or None, gamma=gamma, policy=policy, checkpoint=checkpoint, trust=trust)
    if as_json:
        say_json(found.to_data())
    else:
        say(str(found))
