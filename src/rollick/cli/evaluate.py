"""`rollick evaluate`."""

from typing import Annotated

import typer

from rollick.cli.options import Checkpoint, Json, Overrides, Run, Trust, gather_settings
from rollick.cli.output import labelled, number, say, say_json

commands = typer.Typer()


@commands.command()
def evaluate(
    run: Run,
    overrides: Overrides = None,
    episodes: Annotated[int, typer.Option(help="How many episodes to play.")] = 10,
    checkpoint: Checkpoint = None,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Measure a trained agent."""
    changes = gather_settings(None, overrides)
    from rollick.training.evaluation import evaluate

    data = evaluate(run, episodes=episodes, checkpoint=checkpoint, trust=trust, **changes).to_data()
    if as_json:
        say_json(data)
    else:
        say(labelled({name: [number(value)] for name, value in data.items()}))
