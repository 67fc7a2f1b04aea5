"""`rollick play`."""

import secrets
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from rollick.cli import options
from rollick.cli.output import say
from rollick.errors import UsageError


def play(
    run: options.Run,
    seat: Annotated[
        str | None, typer.Option(metavar="NAME|N", help="Your seat, by its name or its number from 1.")
    ] = None,
    opponent: Annotated[
        str | None, typer.Option(metavar="PLAYER", help=f"Plays the agent in your place: {options.PLAYER}")
    ] = None,
    web: Annotated[bool, typer.Option("--web", help="Play on a page that is served to this machine only.")] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The page's port.", show_default="any that is free")
    ] = 0,
    simulations: options.Simulations = None,
    move_time: options.MoveTime = None,
    deterministic: options.Deterministic = None,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="To repeat a game.", show_default="a new one each time")
    ] = None,
    checkpoint: options.Checkpoint = None,
    trust: options.Trust = False,
) -> None:
    """Play against a trained agent, in the terminal or in a browser."""
    seed = secrets.randbits(32) if seed is None else seed
    if web and (opponent or move_time):
        raise UsageError("--web does not combine with --opponent or --move-time. The page sets the agent's strength.")
    if port and not web:
        raise UsageError("--port is for the page. Add --web, or leave it out.")
    if web:
        _serve(
            run,
            simulations,
            deterministic is False,
            port=port,
            seat=seat,
            seed=seed,
            checkpoint=checkpoint,
            trust=trust,
        )
        return
    from rollick.tools.play import play

    play(
        run,
        seat=seat,
        opponent=opponent,
        checkpoint=checkpoint,
        simulations=simulations or 0,
        move_time=move_time,
        deterministic=deterministic,
        seed=seed,
        trust=trust,
        say=say,
        step_by_step=sys.stdin.isatty() and sys.stdout.isatty(),
    )


def _serve(run: Path, simulations: int | None, sample: bool, **settings: Any) -> None:
    import webbrowser

    from rollick.tools.video.frames import has_screen
    from rollick.tools.web.game import SAMPLING
    from rollick.tools.web.server import open_server

    strength = simulations or (SAMPLING if sample else 0)
    with open_server(run, strength=strength, **settings) as server, suppress(KeyboardInterrupt):
        say(f"The game is at {server.url} until you press Ctrl-C.")
        if has_screen() and sys.stdout.isatty():
            webbrowser.open(server.url)
        server.serve_forever()
