"""The errors that Rollick raises on purpose. Each says what happened, where, and what to do."""

import difflib
import importlib
import re
import sys
from collections.abc import Iterable
from types import ModuleType

from rollick.processes import quoted


class RollickError(Exception):
    """A failure whose message is meant for the user; the command line prints it without a traceback."""

    exit_code = 1


class UsageError(RollickError, ValueError):
    """Bad input: a setting, a name, a file or a combination that cannot work."""

    exit_code = 2


class EnvError(RollickError):
    """An environment raised, hung, or returned something that must not be learned from."""


class StorageError(RollickError):
    """A run folder or a data set could not be read or written."""


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """The choice that `name` is a misspelling of, in any letter case. Sharing a word with it is not enough."""
    by_lower = {choice.lower(): choice for choice in choices if _is_misspelt(name.lower(), choice.lower())}
    matches = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0)
    return by_lower[matches[0]] if matches else None


def _is_misspelt(name: str, choice: str) -> bool:
    given, meant = (re.findall(r"[^\W_]+", text) for text in (name, choice))
    if sorted(given) == sorted(meant):
        return True
    if len(given) != len(meant):
        return _is_slip("".join(given), "".join(meant), most=1)
    pairs = [sorted(pair, key=len) for pair in zip(given, meant, strict=True)]
    return all(
        _is_slip(short, long, most=(len(long) > 2 or long[-1].isdigit()) + (len(long) > 7))
        or (len(pairs) > 1 and len(short) > 2 and long.startswith(short))
        for short, long in pairs
    )


def _is_slip(one: str, other: str, most: int) -> bool:
    """Whether at most so many letters are added, missing or wrong. Two that are swapped count as one."""
    changes = [change for change in difflib.SequenceMatcher(None, one, other).get_opcodes() if change[0] != "equal"]
    return sum(max(b - a, d - c) for _, a, b, c, d in changes) - (sorted(one) == sorted(other)) <= most


def unknown(kind: str, name: str, choices: Iterable[str]) -> UsageError:
    """A one-line error for a name that does not exist, with the nearest one that does."""
    choices = list(choices)
    if match := nearest(name, choices):
        return UsageError(f"Unknown {kind} {name!r}. Did you mean {match!r}?")
    advice = f" Choose from: {', '.join(choices)}." if 0 < len(choices) <= 12 else ""
    return UsageError(f"Unknown {kind} {name!r}.{advice}")


def missing_extra(purpose: str, package: str, extra: str) -> UsageError:
    """The error for an optional dependency that is not installed."""
    # Under scripts/rollick, a plain `pip` would be another environment's.
    install = f'{quoted(sys.executable)} -m pip install ".[{extra}]"'
    return UsageError(f"{purpose} needs {package}. In Rollick's source folder, run: {install}")


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(purpose, error.name or module, extra) from error
