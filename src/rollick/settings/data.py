"""Settings as plain data, with a marker in place of whatever exists only as a Python object."""

import numbers
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from rollick.errors import UsageError

_MARKER = "<supplied in Python"


class Describable(ABC):
    """A value that knows its own form as plain data."""

    @abstractmethod
    def to_data(self) -> Any:
        """The value as it is written in a config file."""


def to_data(value: Any) -> Any:
    """`value` as nested dicts, lists, text, numbers, booleans and None."""
    if isinstance(value, Describable):
        return value.to_data()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if is_boolean(value):
        return bool(value)
    if isinstance(value, PurePath):
        return os.fspath(value)
    if isinstance(value, dict) and all(isinstance(key, str | numbers.Real) for key in value):
        return {to_data(key): to_data(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [to_data(item) for item in value]
    return marker_for(value)


def is_boolean(value: Any) -> bool:
    """Whether `value` is Python's or NumPy's boolean (found without importing NumPy)."""
    return type(value).__name__ == "bool"


def marker_for(value: Any) -> str:
    """The text that stands in a saved config for an object that cannot be written down."""
    name = getattr(value, "__name__", None)
    return f"{_MARKER}: {name.strip('<>') if isinstance(name, str) else type(value).__name__}>"


def is_marker(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(_MARKER)


def leaves(data: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every scalar in nested dicts and lists, with its dotted path."""
    if not isinstance(data, Mapping | list | tuple):
        yield path, data
        return
    for key, item in data.items() if isinstance(data, Mapping) else enumerate(data):
        yield from leaves(item, f"{path}.{key}" if path else str(key))


def supplied_in_python(data: Any) -> list[str]:
    """The dotted paths at which saved settings hold a marker instead of the object that was given."""
    return [path for path, value in leaves(data) if is_marker(value)]


def pass_again(setting: str, marker: str) -> UsageError:
    """The error for using a marker where its object is needed."""
    return UsageError(
        f"{setting} was {marker.strip('<>')}, which a run folder cannot store. Pass {setting} again from Python."
    )
