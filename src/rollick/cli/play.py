"""`rollick play`."""

import secrets
import sys
from typing import Annotated

import typer

from rollick.cli.options import Checkpoint, Run, Trust
from rollick.cli.output import say

commands = typer.Typer()


@commands.command()
def play(
    run: Run,
    seat: Annotated[str | None, typer.Option(help="Your seat, by its name or its number from 1.")] = None,
    against: Annotated[
        str | None, typer.Option(help="A player to take your seat: random, minimax:DEPTH, module:function or a run.")
    ] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Networks sample their moves, so games vary.")] = False,
    seed: Annotated[int | None, typer.Option(help="To repeat a game.", show_default="a new one each time")] = None,
    checkpoint: Checkpoint = None,
    trust: Trust = False,
) -> None:
    """Play against a trained agent in the terminal."""
    from rollick.tools.play import play

    play(
        run,
        seat=seat,
        against=against,
        checkpoint=checkpoint,
        deterministic=not sample,
        seed=secrets.randbits(32) if seed is None else seed,
        trust=trust,
        say=say,
        step_by_step=sys.stdin.isatty() and sys.stdout.isatty(),
    )
