"""Writes docs/interface.md from the signatures and docstrings of what `rollick` exports, and from its commands."""

import dataclasses
import inspect
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import typer

import rollick
from rollick.cli import make_app
from rollick.settings import Settings

PAGE = Path(__file__).parents[1] / "docs" / "interface.md"
OPENING = """# Commands and Python names

These are the commands, and the names that `import rollick` gives. A method that no page lists is internal.
`scripts/write_interface.py` writes this page.
"""
GROUPS = {
    "Training": "Trainer Agent Report Callback Episodes linear exponential piecewise tune Search trainable",
    "Algorithms": "PPO A2C TRPO MMD DQN Rainbow DDPG TD3 SAC KLENT AlphaZero BC MARWIL IQL Algorithm",
    "Policies": "load Policy evaluate Evaluation compare Comparison export Exported plot watch compare_weights",
    "Verdicts": "verdict Verdict",
    "Games": "arena Standings exploitability Exploitability Goals OpponentIdentifier AdaptivePlayer",
    "Rewards and recordings": "Bonus load_motivation Transitions record Recording estimate Estimate",
    "Errors": "RollickError UsageError EnvError StorageError",
}


def _call(name: str, function: Any) -> str:
    """The signature without its types."""
    parameters = [
        each.replace(annotation=each.empty, default=... if callable(each.default) else each.default)
        if each.default is not each.empty
        else each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("=Ellipsis", "=...")


def _line(text: str | None) -> str:
    return " ".join((text or "").split())


def _members(cls: type) -> Iterator[str]:
    for name, member in vars(cls).items():
        is_property = isinstance(member, property | cached_property)
        is_method = inspect.isfunction(member) or isinstance(member, classmethod)
        if not name.startswith("_") and (is_property or is_method) and member.__doc__:
            yield f"- `{name if is_property else _call(name, getattr(cls, name))}`: {_line(member.__doc__)}\n"


def _entry(name: str) -> str:
    thing = getattr(rollick, name)
    if inspect.isclass(thing) and issubclass(thing, Settings | Exception):
        return f"- `{name}`: {_line(thing.__doc__)}\n"
    text = f"\n### `{name}`\n\n"
    if dataclasses.is_dataclass(thing):
        fields = ", ".join(f"`{each.name}`" for each in dataclasses.fields(thing))
        text += f"{_line(thing.__doc__)} Its fields are {fields}.\n"
    else:
        made_by_users = thing not in (rollick.Episodes, rollick.Transitions)
        text += f"`{_call(name, thing)}`\n\n" * made_by_users + f"{inspect.getdoc(thing)}\n"
    members = "".join(_members(thing)) if inspect.isclass(thing) else ""
    return text + "\n" * bool(members) + members


def _commands() -> str:
    text = "\n## Commands\n\n`rollick COMMAND --help` explains each option.\n\n| Command | What it does | Options |\n"
    text += "|---|---|---|\n"
    group: Any = typer.main.get_command(make_app())
    for name, command in group.commands.items():
        options = [each.opts[0] for each in command.params if each.opts[0].startswith("-")]
        summary = _line(command.help.split("\n\n")[0])
        text += f"| `{name}` | {summary} | {', '.join(f'`{each}`' for each in options)} |\n"
    return text


def page() -> str:
    text = OPENING + _commands()
    for title, names in GROUPS.items():
        entries = "".join(map(_entry, names.split())).lstrip("\n")
        note = "Their arguments are their [settings](settings.md).\n\n" * (title == "Algorithms")
        text += f"\n## {title}\n\n{note}{entries}"
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
