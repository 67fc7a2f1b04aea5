"""`rollick play`."""

import secrets
import sys
from typing import Annotated

import typer

from rollick.cli import options
from rollick.cli.output import say


def play(
    run: options.Run,
    seat: Annotated[
        str | None, typer.Option(metavar="NAME|N", help="Your seat, by its name or its number from 1.")
    ] = None,
    opponent: Annotated[
        str | None, typer.Option(metavar="PLAYER", help=f"Plays the agent in your place: {options.PLAYER}")
    ] = None,
    simulations: options.Simulations = None,
    move_time: options.MoveTime = None,
    sample: options.Sample = False,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="To repeat a game.", show_default="a new one each time")
    ] = None,
    checkpoint: options.Checkpoint = None,
    trust: options.Trust = False,
) -> None:
    """Play against a trained agent in the terminal."""
    from rollick.tools.play import play

    play(
        run,
        seat=seat,
        opponent=opponent,
        checkpoint=checkpoint,
        simulations=simulations or 0,
        move_time=move_time,
        deterministic=not sample,
        seed=secrets.randbits(32) if seed is None else seed,
        trust=trust,
        say=say,
        step_by_step=sys.stdin.isatty() and sys.stdout.isatty(),
    )
