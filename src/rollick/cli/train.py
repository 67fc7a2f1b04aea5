"""`rollick train` and `rollick resume`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rollick.cli.options import Checkpoint, Overrides, Run, Trust, gather_settings
from rollick.cli.output import labelled, note, number, say

if TYPE_CHECKING:
    from rollick.training.trainer import Trainer

commands = typer.Typer()

Steps = Annotated[str | None, typer.Option(metavar="COUNT", help="The run's total of steps, such as 2e5 or 1M.")]
Time = Annotated[str | None, typer.Option(metavar="DURATION", help="The run's total time, such as 90s or 10m.")]


@commands.command()
def train(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="ENV", help="An id, module:id, module:factory, file.py:Class or a config file.", show_default=False
        ),
    ] = None,
    overrides: Overrides = None,
    algo: Annotated[
        str | None, typer.Option(help="ppo, a2c, trpo, dqn, rainbow, ddpg, td3, sac, bc, marwil or module:Name.")
    ] = None,
    steps: Steps = None,
    time: Time = None,
    seed: Annotated[int | None, typer.Option(help="The seed of all randomness.", show_default="0")] = None,
    seeds: Annotated[str | None, typer.Option(help="Train several seeds side by side, such as 1-5 or 1,4,9.")] = None,
    out: Annotated[Path | None, typer.Option(help="The run folder.", show_default="runs/ALGO-ENV-N")] = None,
    no_preset: Annotated[bool, typer.Option("--no-preset", help="Use the plain defaults.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out, if there is one.")] = False,
    trust: Trust = False,
) -> None:
    """Train an agent."""
    flags: dict[str, Any] = {
        "algo": algo,
        "steps": steps,
        "time": time,
        "seed": seed,
        "preset": False if no_preset else None,
    }
    settings = gather_settings(target, overrides, trust, **flags)
    if seeds is not None:
        from rollick.cli.seeds import train_seeds

        train_seeds(settings, seeds, out, resume=resume, trust=trust)
        return
    from rollick.training.trainer import Trainer

    _run(Trainer.from_settings(settings, out=out or True, resume=resume, trust=trust, announce=note))


@commands.command()
def resume(
    run: Run,
    overrides: Overrides = None,
    steps: Steps = None,
    time: Time = None,
    checkpoint: Checkpoint = None,
    trust: Trust = False,
) -> None:
    """Go on with a run, exactly where it was saved."""
    changes = gather_settings(None, overrides, steps=steps, time=time)
    from rollick.training.config import refuse_options
    from rollick.training.trainer import Trainer

    refuse_options(changes)
    _run(Trainer.resume(run, checkpoint, trust=trust, announce=note, **changes))


def _run(trainer: "Trainer") -> None:
    from rollick.cli.progress import show_progress
    from rollick.training.interrupts import Interrupted
    from rollick.training.saving.keeper import shown

    with trainer:
        reports = trainer.iterate()
        note(labelled(trainer.describe()))
        try:
            show_progress(trainer, reports)
        except Interrupted as interruption:
            note(interruption)
            raise typer.Exit(interruption.exit_code) from None
        summary = trainer.summary()
        assert trainer.path is not None
        if trainer.latest is None:
            note("Its budget was spent already. To train on, give a larger --steps.")
        speed = f"{summary['seconds']:,.1f} s ({summary['steps_per_second']:,.0f} steps/s)"
        say(f"Trained {trainer.steps:,} steps in {speed}. The run is in {shown(trainer.path)}")
        if trainer.config.run.env is not None:
            evaluation = trainer.evaluate()
            say(f"Mean return {number(evaluation.mean_return)} over {evaluation.episodes} evaluation episodes.")
