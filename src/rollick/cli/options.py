"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

Run = Annotated[Path, typer.Argument(help="A run folder, or one of its checkpoint folders.", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[NAME=VALUE]...", help="Settings, as in a config file.", show_default=False),
]
Checkpoint = Annotated[str | None, typer.Option(help="latest, best or a step.", show_default="latest")]
Trust = Annotated[bool, typer.Option("--trust", help="Import the code that someone else's run names.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

_CONFIG_SUFFIXES = (".yaml", ".yml", ".toml", ".json")


def gather_settings(
    target: str | None, overrides: list[str] | None, trust: bool = False, **flags: Any
) -> dict[str, Any]:
    """Settings from an environment's name or a config file, under NAME=VALUE arguments and then flags."""
    from rollick.errors import UsageError
    from rollick.runs.folder import is_strangers
    from rollick.settings import merge, parse_overrides, read_config

    overrides = list(overrides or ())
    if target is not None and "=" in target and not Path(target).exists():
        overrides, target = [target, *overrides], None
    given, flags = parse_overrides(overrides), {name: value for name, value in flags.items() if value is not None}
    for name in given.keys() & flags.keys():
        raise UsageError(f"{name} is given twice: as --{name.replace('_', '-')} and as {name}=.")
    if target is None:
        return given | flags
    if not target.lower().endswith(_CONFIG_SUFFIXES):
        return merge({"env": target}, given, flags)
    if not trust and is_strangers(Path(target).parent):
        raise UsageError(
            f"{target} belongs to someone else's run, and a config can name code. If you trust it, pass --trust."
        )
    return merge(read_config(target), given, flags)
