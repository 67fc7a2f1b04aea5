"""All the mistakes in some settings at once, each with what to write in its place."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from rollick.errors import RollickError, UsageError
from rollick.settings.messages import SettingError

_MOST_MISTAKES = 40
# The RL Zoo keeps the settings of many environments in one file, each under its id or its family.
_ZOO_HEADING = re.compile(r".+-v\d+|atari|default")


def all_mistakes(
    first: SettingError, given: Mapping[str, Any], check: Callable[[Mapping[str, Any]], Any]
) -> UsageError:
    """The error for settings whose `first` mistake is known. Each is left out in turn, and the rest checked again."""
    rest, mistakes = dict(given), []
    error: SettingError | None = first
    if headings := [key for key, value in rest.items() if isinstance(value, dict) and _ZOO_HEADING.fullmatch(key)]:
        heading = rest["env"] if rest.get("env") in headings else headings[0]
        rest = rest[heading] | {key: value for key, value in rest.items() if key not in headings}
        env = heading if "-v" in heading else "ID"
        mistakes.append(
            f"A file is for one environment. Write `env: {env}`, with the settings under {heading!r} beside it."
        )
        error = _next_mistake(rest, check)
    while error is not None and len(mistakes) < _MOST_MISTAKES:
        mistakes.append(str(error))
        fewer = _without(rest, error.path)
        # Under another algorithm than was meant, its own settings would pass for mistakes.
        if fewer is None or error.path.rpartition(".")[2] == "algo":
            break
        rest, error = fewer, _next_mistake(fewer, check)
    if mistakes == [str(first)]:
        return first
    lines = "".join(f"\n  {mistake}" for mistake in mistakes)
    return UsageError(mistakes[0] if len(mistakes) == 1 else f"The settings have {len(mistakes)} mistakes:{lines}")


def _next_mistake(given: Mapping[str, Any], check: Callable[[Mapping[str, Any]], Any]) -> SettingError | None:
    try:
        check(given)
    except SettingError as error:
        return error if _without(given, error.path) is not None else None  # or it comes of what was left out
    except RollickError:
        pass
    return None


def _without(given: Mapping[str, Any], path: str) -> dict[str, Any] | None:
    """The settings without the one at a dotted path, or without the list that it lies in. None if it is not there."""
    for key, value in given.items():
        if path == key or path.startswith(f"{key}."):
            rest = dict(given)
            if path == key or not isinstance(value, Mapping):
                del rest[key]
                return rest
            inner = _without(value, path.removeprefix(f"{key}."))
            return None if inner is None else rest | {key: inner}
    return None
