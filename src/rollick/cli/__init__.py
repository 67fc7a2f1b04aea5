"""The command line. It parses and prints; a command imports what does the work only when it runs."""

import io
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import rollick
from rollick.cli import (
    arena,
    check,
    compare,
    estimate,
    evaluate,
    export,
    play,
    plot,
    record,
    train,
    tune,
    verdict,
    watch,
)
from rollick.cli.output import complain, note, say, signs_of_life
from rollick.errors import RollickError, UsageError, nearest

_COMMANDS = (
    train.train,
    train.resume,
    check.check,
    tune.tune,
    verdict.verdict,
    evaluate.evaluate,
    compare.compare,
    plot.plot,
    watch.watch,
    play.play,
    arena.arena,
    record.record,
    estimate.estimate,
    export.export,
)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Windows gives a pipe or a file its local code page
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            make_app()(arguments, prog_name="rollick")
        except RollickError as error:
            complain(error)
            sys.exit(error.exit_code)


def make_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback()(_rollick)
    for command in _COMMANDS:
        app.command(cls=_Command)(command)
    return app


def _say_version(wanted: bool) -> None:
    if wanted:
        say(f"rollick {rollick.__version__}")
        raise typer.Exit


def _rollick(
    version: Annotated[bool, typer.Option("--version", callback=_say_version, help="Show the version.")] = False,
) -> None:
    """Deep reinforcement learning, written in plain PyTorch and replayed at native speed."""


class _Command(TyperCommand):
    """Other tools take settings as options, so whoever types --learning-rate is told how it is written here."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        parameters = self.get_params(ctx)
        spellings = [name for each in parameters for name in (*each.opts, *each.secondary_opts)]
        known = [name[2:] for name in spellings if name.startswith("--")]
        for option in (argument.partition("=")[0] for argument in args):
            if option == "--":
                break
            if option.startswith("--") and option not in spellings:
                advice = f" Did you mean --{match}?" if (match := nearest(option[2:], known)) else ""
                if any(each.name == "overrides" for each in parameters):
                    advice += f" If it is a setting, write {option[2:].replace('-', '_')}=VALUE."
                raise UsageError(f"`rollick {self.name}` has no option {option}.{advice}")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        if self.name == "play":  # whose silences are the person's
            return super().invoke(ctx)
        with signs_of_life(f"rollick {self.name} is still at work."):
            try:
                return super().invoke(ctx)
            except EOFError as error:  # Typer takes any for Ctrl-D at a prompt, and would say only "Aborted!".
                raise RuntimeError("A file or a connection ended early, at the place shown above.") from error


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    note(f"Warning: {message}")
