"""`rollick record`."""

from pathlib import Path
from typing import Annotated

import typer

from rollick.cli import options
from rollick.cli.output import note, say, say_json, say_table
from rollick.errors import UsageError
from rollick.text import counted


def record(
    env: Annotated[str, typer.Argument(metavar="ENV", help="An environment, or a run folder for its own.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="The new folder for the data set.")],
    overrides: options.EnvOverrides = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PLAYER",
            help=f"{options.PLAYER} Repeat it as SEATS=PLAYER to fill seats apart.",
            show_default="the run's, or random",
        ),
    ] = None,
    opponent: Annotated[
        list[str] | None,
        typer.Option(metavar="PLAYER", help="Has the other seats while the policy takes each. Repeat it for more."),
    ] = None,
    episodes: Annotated[int, options.count_option("Episodes to play.", True)] = 10,
    noise: Annotated[
        float, typer.Option(metavar="CHANCE", help="How likely an action is to be replaced by a random one.")
    ] = 0.0,
    jitter: Annotated[
        float, typer.Option(metavar="SIZE", help="Gaussian noise on continuous actions, in half ranges.")
    ] = 0.0,
    deterministic: options.Deterministic = None,
    seed: options.Seed = 0,
    max_steps: options.MaxSteps = None,
    checkpoint: options.Checkpoint = None,
    as_json: options.Json = False,
    trust: options.Trust = False,
) -> None:
    """Record episodes as a Minari data set."""
    settings = options.read_overrides(overrides, env=env)
    from rollick.envs import EnvSettings
    from rollick.tools.recording.record import record

    EnvSettings(**settings)  # so that trust=true, say, cannot pass for an argument
    try:
        recording = record(
            policy=_players(policy or []),
            episodes=episodes,
            out=out,
            opponents=opponent or (),
            noise=noise,
            jitter=jitter,
            deterministic=deterministic,
            seed=seed,
            max_steps=max_steps,
            checkpoint=checkpoint,
            trust=trust,
            **settings,
        )
    except KeyboardInterrupt as interruption:
        note(" ".join(["Stopped.", *getattr(interruption, "__notes__", ())]))
        raise typer.Exit(130) from None
    if as_json:
        say_json(vars(recording) | {"path": str(recording.path)})
        return
    cut = f" {recording.capped:,} did not end, and were cut off." if recording.capped else ""
    size = f"{counted(recording.episodes, 'episode')} ({counted(recording.steps, 'step')})"
    say(f"Recorded {size} in {recording.path}.{cut}")
    say_table(["player", "mean return"], recording.mean_returns.items())


def _players(arguments: list[str]) -> str | dict[str, str] | None:
    """One player for all seats, or one for each pattern of seats."""
    by_seats = dict((each if options.is_override(each) else f"*={each}").split("=", 1) for each in arguments)
    if len(by_seats) < len(arguments):
        raise UsageError("--policy is given twice for the same seats. Write SEATS=PLAYER, or use --opponent.")
    return by_seats["*"] if list(by_seats) == ["*"] else by_seats or None
