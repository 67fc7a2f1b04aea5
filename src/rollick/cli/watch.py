"""`rollick watch`."""

from pathlib import Path
from typing import Annotated

import typer

from rollick.cli import options
from rollick.cli.output import note, say
from rollick.errors import UsageError
from rollick.text import counted, number


def watch(
    run: Annotated[
        str,
        typer.Argument(
            metavar="RUN", help="A run or checkpoint folder. With --untrained, also an environment or a config file."
        ),
    ],
    overrides: options.EnvOverrides = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .gif or .mp4, or .png or .svg for an episode's curves."),
    ] = None,
    episodes: Annotated[int | None, options.count_option("Episodes to show.", "1")] = None,
    untrained: Annotated[bool, typer.Option("--untrained", help="Show the agent before any learning.")] = False,
    env: options.Env = None,
    eval_set: Annotated[str | None, typer.Option(metavar="NAME", help="Play in this evaluation set.")] = None,
    fps: Annotated[
        float | None, typer.Option(metavar="RATE", help="Frames a second.", show_default="real time")
    ] = None,
    width: Annotated[int | None, typer.Option(metavar="PIXELS", help="Scale the environment's picture.")] = None,
    per_round: Annotated[bool, typer.Option("--per-round", help="One frame for each round of turns.")] = False,
    saliency: Annotated[bool, typer.Option("--saliency", help="Show what the network looks at.")] = False,
    policy: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose saliency to show.", show_default="the first's")
    ] = None,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show the saliency on this footage, not in episodes.")
    ] = None,
    deterministic: options.Deterministic = None,
    seed: options.Seed = 0,
    max_steps: options.MaxSteps = None,
    checkpoint: options.Checkpoint = None,
    trust: options.Trust = False,
) -> None:
    """See an agent play, and what it looks at."""
    from rollick.loading.run import is_run
    from rollick.tools.sources import refuse_without_run
    from rollick.tools.video import watch as tool
    from rollick.tools.video.frames import has_screen
    from rollick.training.trainer import Trainer

    played = options.given(episodes=episodes, max_steps=max_steps, eval_set=eval_set)
    shown = {"fps": fps, "width": width, "per_round": per_round, "saliency": saliency or video is not None}
    video_settings = tool.VideoSettings(**played, **shown, policy=policy, seed=seed, deterministic=deterministic)
    if out is None and not has_screen():
        out = Path("watch.mp4")
        note(f"There is no screen, so this goes to {out}. Choose another file with --out.")
    if video is not None and (played or overrides or env or per_round):
        raise UsageError("--video plays no episodes. Leave out the options and settings that choose them.")
    if untrained and not is_run(run):
        refuse_without_run(checkpoint=checkpoint)
        settings = options.read_target(run, overrides, trust) | options.given(env=env)
        with Trainer.from_settings(settings, trust=trust, announce=note) as trainer:
            config, policies = trainer.config, trainer.policies
    else:
        changes = options.read_overrides(overrides, env=env)
        config, policies = tool.open_agents(run, untrained, checkpoint, trust, changes)
    if video is not None:
        frames = counted(tool.watch_footage(tool.chosen(policies, policy), video, out, video_settings), "frame")
        say(f"Showed {frames}." if out is None else f"Wrote {frames} to {out}")
        return
    returns = tool.render_episodes(config, policies, out, video_settings)
    for episode, earned in enumerate(returns, start=1):
        say(f"Episode {episode}: return {number(earned)}")
    if out is not None:
        say(f"Wrote {out}")
