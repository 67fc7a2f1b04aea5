"""`rollick train` and `rollick resume`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rollick.cli import options
from rollick.cli.output import labelled, note, say
from rollick.errors import UsageError
from rollick.startup import importing
from rollick.text import shown

if TYPE_CHECKING:
    from rollick.training.trainer import Trainer

Steps = Annotated[str | None, typer.Option(metavar="COUNT", help="The run's total of steps, such as 2e5 or 1M.")]
Time = Annotated[str | None, typer.Option(metavar="DURATION", help="The run's total time, such as 90s or 10m.")]


def train(
    target: Annotated[str | None, typer.Argument(metavar="ENV", help=options.TARGET)] = None,
    overrides: options.Overrides = None,
    algo: options.Algo = None,
    steps: Steps = None,
    time: Time = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The seed of all randomness.", show_default="0")] = None,
    seeds: Annotated[
        str | None, typer.Option(metavar="LIST", help="Train several seeds side by side, such as 1-5 or 1,4,9.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The run folder.", show_default="runs/ALGO-ENV-N")
    ] = None,
    no_preset: options.NoPreset = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out, if there is one.")] = False,
    trust: options.Trust = False,
) -> None:
    """Train an agent."""
    chosen = {"algo": algo, "steps": steps, "time": time, "seed": seed, "preset": False if no_preset else None}
    settings = options.read_target(target, overrides, trust, **chosen)
    if seeds is not None:
        if "seed" in options.read_overrides(overrides, seed=seed):
            raise UsageError("--seeds does not combine with a single seed. Leave one of them out.")
        from rollick.cli.seeds import train_seeds

        train_seeds(settings, seeds, out, resume=resume, trust=trust)
        return
    with importing(for_good=True):
        from rollick.training.trainer import Trainer

    _run(Trainer.from_settings(settings, out=out or True, resume=resume, trust=trust, announce=note))


def resume(
    run: options.Run,
    overrides: options.Overrides = None,
    steps: Steps = None,
    time: Time = None,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="WHICH", help="latest or a step.", show_default="latest")
    ] = None,
    trust: options.Trust = False,
) -> None:
    """Go on with a run, exactly where it was saved."""
    changes = options.read_overrides(overrides, steps=steps, time=time)
    with importing(for_good=True):
        from rollick.config.config import refuse_options
        from rollick.training.trainer import Trainer

    refuse_options(changes)
    _run(Trainer.resume(run, checkpoint, trust=trust, announce=note, **changes))


def _run(trainer: "Trainer") -> None:
    from rollick.cli.progress import show_progress
    from rollick.training.interrupts import Interrupted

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
        if trainer.session.latest is None:
            note(_why_idle(trainer))
        elif verdict := _why_ended(trainer):
            say(verdict)
        speed = f"{summary['seconds']:,.1f} s ({summary['steps_per_second']:,.0f} steps/s)"
        say(f"Trained {trainer.steps:,} steps in {speed}. The run is in {shown(trainer.path)}")
        note("Evaluating.")
        say(labelled(trainer.verdict().lines))


def _why_ended(trainer: "Trainer") -> str | None:
    """For a run that had no budget."""
    budget, session = trainer.budget, trainer.session
    if budget is None or budget.patience == math.inf:
        return None
    if session.validation is not None and session.validation.has_stalled(budget.patience):
        return "It has stopped improving."
    return "It has reached max_time, and may still improve." if session.loop.seconds >= budget.time else None


def _why_idle(trainer: "Trainer") -> str:
    run = trainer.config.run
    if verdict := _why_ended(trainer):
        return f"{verdict} To train on, give --steps or --time."
    if run.steps is not None and trainer.steps >= run.steps:
        return f"Its budget of {run.steps:,} steps was spent already. To train on, give a larger --steps."
    limits = options.given(episodes=run.episodes, time=run.time, target_return=run.target_return)
    named = " or ".join(f"{name}={limit:g}" for name, limit in limits.items())
    return f"It had reached {named} already. To train on, give a larger one."
