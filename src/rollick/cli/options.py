"""Arguments and options that several commands take. Each has one name, one spelling and one meaning."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from rollick.errors import UsageError

_CONFIG_SUFFIXES = (".yaml", ".yml", ".toml", ".json")


def count_option(help: str, default: str | bool = False) -> Any:
    """An option that takes 1e6 and 100k, as settings do."""
    return typer.Option(parser=_parse_count, metavar="COUNT", help=help, show_default=default)


def _parse_count(text: str | int) -> int:
    from rollick.settings import parse_count

    try:
        return parse_count(text)
    except UsageError as error:
        raise typer.BadParameter(str(error)) from None


TARGET = "An id, module:id, module:factory, file.py:Class or a config file."
PLAYER = "random, minimax:DEPTH, mcts:N, module:function, or a run folder with an optional :policy."
ANY_PLAYER = "a run, a checkpoint, a folder of seeds, random, file.py:function or a Stable-Baselines3 .zip."

Run = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, or one of its checkpoint folders.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE", help="Settings, as in a config file.")]
EnvOverrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="NAME=VALUE", help="Settings of the environment, such as env_kwargs.gravity=-5."),
]

Algo = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="auto, ppo, a2c, trpo, dqn, rainbow, ddpg, td3, sac, mmd, klent, alphazero, bc, marwil, iql "
        "or module:Name.",
        show_default="auto",
    ),
]
NoPreset = Annotated[bool, typer.Option("--no-preset", help="Use settings chosen for the task, not a preset.")]
Checkpoint = Annotated[
    str | None,
    typer.Option(metavar="WHICH", help="latest, best or a step.", show_default="latest, unless it fell behind"),
]
Env = Annotated[str | None, typer.Option("--env", metavar="ENV", help="Another environment than the run's.")]
Deterministic = Annotated[
    bool | None,
    typer.Option(
        "--deterministic/--sample",
        help="Whether networks take their best action, or draw it as in training.",
        show_default="the best, unless trained to play by chance",
    ),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed plays the same episodes.")]
MaxSteps = Annotated[int | None, count_option("Cut off an episode that lasts this long.")]
Simulations = Annotated[int | None, count_option("Let trained agents search this far before each move of a game.")]
MoveTime = Annotated[str | None, typer.Option(metavar="DURATION", help="Or let them search this long, such as 0.5s.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Trust = Annotated[bool, typer.Option("--trust", help="Import the code that someone else's run names.")]


def is_override(argument: str) -> bool:
    """Whether this is NAME=VALUE, as opposed to a path such as runs/lr=0.1, which may have a :name after it."""
    paths = (argument, argument.rpartition(":")[0])
    return "=" in argument and not any(os.path.exists(os.path.expanduser(path)) for path in paths)


def given(**options: Any) -> dict[str, Any]:
    """The options that were not left out."""
    return {name: value for name, value in options.items() if value is not None}


def read_overrides(overrides: list[str] | None, **options: Any) -> dict[str, Any]:
    """Settings from NAME=VALUE arguments, and from the options that stand for one."""
    from rollick.settings import parse_overrides

    settings, options = parse_overrides(overrides or ()), given(**options)
    for name in settings.keys() & options.keys():
        raise UsageError(f"{name} is given twice. Leave out {name}={settings[name]}.")
    return settings | options


def read_target(target: str | None, overrides: list[str] | None, trust: bool, **options: Any) -> dict[str, Any]:
    """The settings of a new run: an environment or a config file, with `read_overrides` over it."""
    from rollick.runs.folder import is_untrusted
    from rollick.settings import merge, read_config

    if target is None:
        return read_overrides(overrides, **options)
    if is_override(target):
        return read_overrides([target, *(overrides or ())], **options)
    path = Path(os.path.expanduser(target))
    if os.path.isfile(path / "run.json"):
        raise UsageError(
            f"{target} is a run. Continue it with `rollick resume`, or name {path / 'config.yaml'} for a new one."
        )
    if path.suffix.lower() not in _CONFIG_SUFFIXES:
        return read_overrides(overrides, env=target, **options)
    if not trust and is_untrusted(path.parent):
        raise UsageError(
            f"{target} belongs to someone else's run, and a config can name code. If you trust it, pass --trust."
        )
    return merge(read_config(path), read_overrides(overrides, **options))
