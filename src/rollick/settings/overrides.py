"""Settings from the command line, and layering one source of settings over another."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from rollick.errors import UsageError
from rollick.settings import yaml_dialect
from rollick.settings.files import parse_text


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """Nested settings from `name=value` and `dotted.name=value`. Values are read as in a YAML file."""
    settings: dict[str, Any] = {}
    for argument in arguments:
        name, _, text = (piece.strip() for piece in argument.partition("="))
        *parents, last = keys = name.split(".")
        if not text or not all(keys) or len(keys) > yaml_dialect.MAX_DEPTH:
            raise UsageError(f"Expected name=value, such as learning_rate=1e-3, not {reprlib.repr(argument)}.")
        group = settings
        for key in parents:
            group = group.setdefault(key, {})
            if not isinstance(group, dict):
                raise UsageError(f"{name!r} cannot be set, as {key!r} has a value. Give a part's name as its '.name'.")
        if last in group:
            raise UsageError(f"{name!r} is given twice.")
        group[last] = parse_text(_read_value, text, f"the value of {name!r}")
    return settings


def _read_value(text: str) -> Any:
    if text.startswith("(") and text.endswith(")"):
        text = f"[{text[1:-1]}]"
    # Only lists, mappings and quoted text need YAML's punctuation. Elsewhere ':', '#' and '*' are part of the value.
    return yaml_dialect.load(text) if text[0] in "[{'\"" else yaml_dialect.load_scalar(text)


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merged key by key at every depth; later layers win. The layers are left as they were.

    A mapping with numbers for keys, such as the points of a schedule, is one value, and is replaced whole.
    """
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                earlier: Any = merged.get(key)
                by_name = isinstance(earlier, dict) and all(isinstance(name, str) for name in (*earlier, *value))
                value = merge(earlier if by_name else {}, value)
            merged[key] = value
    return merged
