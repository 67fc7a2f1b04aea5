"""`rollick watch`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rollick.cli.options import Checkpoint, Overrides, Trust, gather_settings
from rollick.cli.output import note, say
from rollick.errors import UsageError
from rollick.tools.text import number

commands = typer.Typer()


@commands.command()
def watch(
    run: Annotated[
        str,
        typer.Argument(help="A run or checkpoint folder. With --untrained, also an environment.", show_default=False),
    ],
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(help="Write a .gif or .mp4 instead of opening a window.")] = None,
    episodes: Annotated[int | None, typer.Option(help="Episodes to show.", show_default="1")] = None,
    checkpoint: Checkpoint = None,
    untrained: Annotated[bool, typer.Option("--untrained", help="Show the agent before any learning.")] = False,
    env: Annotated[str | None, typer.Option(help="Another environment than the run's.")] = None,
    eval_set: Annotated[str | None, typer.Option("--set", help="Play in this evaluation set.")] = None,
    sample: Annotated[bool, typer.Option("--sample/--deterministic", help="Draw actions as in training.")] = False,
    seed: Annotated[int | None, typer.Option(help="Chooses the episodes.", show_default="0")] = None,
    max_steps: Annotated[int | None, typer.Option(help="Cut off an episode that lasts this long.")] = None,
    fps: Annotated[float | None, typer.Option(help="Frames a second.", show_default="real time")] = None,
    width: Annotated[int | None, typer.Option(help="Scale the environment's picture to this many pixels.")] = None,
    per_round: Annotated[bool, typer.Option("--per-round", help="One frame for each round of turns.")] = False,
    saliency: Annotated[bool, typer.Option("--saliency", help="Show what the network looks at.")] = False,
    policy: Annotated[str | None, typer.Option(help="Whose saliency to show.", show_default="the first's")] = None,
    video: Annotated[Path | None, typer.Option(help="Show the saliency on this footage, not in episodes.")] = None,
    trust: Trust = False,
) -> None:
    """See an agent play, and what it looks at."""
    from rollick.tools import watch as tool
    from rollick.tools.video import has_screen
    from rollick.training.saving.policies import load
    from rollick.training.trainer import Trainer

    if untrained and checkpoint is not None:
        raise UsageError("--untrained does not combine with --checkpoint. Leave one of them out.")
    if policy is not None and not (saliency or video):
        raise UsageError("--policy says whose saliency is shown. Add --saliency, or leave it out.")
    played: dict[str, Any] = {"episodes": episodes, "seed": seed, "max_steps": max_steps, "eval_set": eval_set}
    given = {name: value for name, value in played.items() if value is not None}
    shoot = tool.Shoot(
        **given, deterministic=not sample, fps=fps, width=width, per_round=per_round, saliency=saliency, policy=policy
    )
    if out is None and not has_screen():
        out = Path("watch.mp4")
        note(f"There is no screen, so this goes to {out}. Choose another file with --out.")
    if video is not None:
        if given or overrides or env or per_round:
            raise UsageError("--video plays no episodes. Leave out the options and settings that choose them.")
        chosen = load(run, policy, checkpoint, trust)
        frames = tool.watch_footage(tool.as_untrained(chosen) if untrained else chosen, video, out, shoot)
        say(f"Showed {frames:,} frames." if out is None else f"Wrote {frames:,} frames to {out}")
        return
    if untrained and not Path(run).expanduser().is_dir():
        with Trainer.from_settings(gather_settings(run, overrides, env=env), trust=trust, announce=note) as trainer:
            returns = tool.film(trainer.config, trainer.policies, out, shoot)
    else:
        changes = gather_settings(None, overrides, env=env)
        returns = tool.film(*tool.open_run(run, checkpoint, untrained, trust, changes), out, shoot)
    for episode, earned in enumerate(returns, start=1):
        say(f"Episode {episode}: return {number(earned)}")
    if out is not None:
        say(f"Wrote {out}")
