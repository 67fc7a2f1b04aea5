"""The command line. It parses and prints; a command imports what does the work only when it runs."""

import importlib
import importlib.util
import sys
import warnings
from typing import Any

import typer

from rollick.cli.output import complain
from rollick.errors import RollickError

_COMMANDS = ("train", "evaluate", "check", "watch", "play", "arena", "plot", "export", "record", "tune")


def make_app() -> typer.Typer:
    app = typer.Typer(
        help="Deep reinforcement learning, written in plain PyTorch and replayed at native speed.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name in _COMMANDS:
        if importlib.util.find_spec(f"{__name__}.{name}"):
            app.add_typer(importlib.import_module(f"{__name__}.{name}").commands)
    return app


def main(arguments: list[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            make_app()(arguments, prog_name="rollick")
        except RollickError as error:
            complain(error)
            sys.exit(error.exit_code)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)
