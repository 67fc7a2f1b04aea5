"""`rollick record`."""

from pathlib import Path
from typing import Annotated

import typer

from rollick.cli.options import Json, Overrides, Trust, gather_settings
from rollick.cli.output import note, say, say_json, say_table

commands = typer.Typer()


@commands.command()
def record(
    env: Annotated[str, typer.Argument(help="An environment, or a run folder for its own.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The new folder for the data set.", show_default=False)],
    overrides: Overrides = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            help="A run folder, module:function, minimax:DEPTH or random. SEATS=PLAYER, repeated, fills seats apart.",
            show_default="the run's, or random",
        ),
    ] = None,
    opponent: Annotated[
        list[str] | None, typer.Option(help="Fills the other seats while the policy takes each in turn. Repeatable.")
    ] = None,
    episodes: Annotated[str, typer.Option(metavar="COUNT", help="How many episodes or games to play.")] = "10",
    noise: Annotated[float, typer.Option(help="The chance that an action is replaced by a random one.")] = 0.0,
    jitter: Annotated[float, typer.Option(help="Gaussian noise on continuous actions, in half ranges.")] = 0.0,
    sample: Annotated[bool, typer.Option("--sample", help="Let networks sample their actions.")] = False,
    seed: Annotated[int, typer.Option(help="The seed of all randomness.")] = 0,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Record episodes as a Minari data set."""
    changes = gather_settings(None, overrides)
    from rollick.envs import EnvSettings
    from rollick.errors import UsageError
    from rollick.tools.record import record

    EnvSettings(**changes)
    pairs = [each.partition("=") for each in policy or ()]
    by_seats = {seats if equals else "*": player if equals else seats for seats, equals, player in pairs}
    if len(by_seats) < len(pairs):
        raise UsageError("--policy is given twice for the same seats. Write SEATS=PLAYER, or use --opponent.")
    try:
        recording = record(
            env,
            by_seats["*"] if list(by_seats) == ["*"] else by_seats or None,
            episodes,
            out=out,
            opponents=opponent or (),
            noise=noise,
            jitter=jitter,
            deterministic=not sample,
            seed=seed,
            trust=trust,
            **changes,
        )
    except KeyboardInterrupt as interruption:
        note(" ".join(["Stopped.", *getattr(interruption, "__notes__", ())]))
        raise typer.Exit(130) from None
    if as_json:
        say_json(vars(recording) | {"path": str(recording.path)})
        return
    cut = f" {recording.capped:,} did not end, and were cut off." if recording.capped else ""
    say(f"Recorded {recording.episodes:,} episodes ({recording.steps:,} steps) in {recording.path}.{cut}")
    say_table(["Player", "Mean return"], recording.mean_returns.items())
