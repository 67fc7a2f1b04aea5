"""A search space: the settings that vary, and the values that each may take."""

import itertools
import json
import math
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rollick.errors import UsageError, nearest
from rollick.settings import merge, read_config, to_data

#: A value for each of some settings, by dotted name.
Values = dict[str, Any]

_LISTS = ("choice", "grid")
_RANGES = ("uniform", "log_uniform", "integer")
_KINDS = (*_LISTS, *_RANGES)
_MOST_COMBINATIONS = 100_000
_RESAMPLE = 0.25
_NUDGE = 0.1  # of a range


@dataclass(frozen=True)
class Dimension:
    kind: str
    #: The values of a list, or the two ends of a range.
    values: list[Any]

    @property
    def is_list(self) -> bool:
        return self.kind in _LISTS

    def at(self, share: float) -> Any:
        """The value that lies this share of the way along."""
        if self.is_list:
            return self.values[min(int(share * len(self.values)), len(self.values) - 1)]
        low, high = self.values
        return self.tidy(low * (high / low) ** share if self.kind == "log_uniform" else low + share * (high - low))

    def tidy(self, number: float) -> float:
        """A number of the range, with few enough digits to be read and typed."""
        low, high = self.values
        scale = number if self.kind == "log_uniform" else high - low
        rounded = round(number) if self.kind == "integer" else round(number, 3 - math.floor(math.log10(scale)))
        return min(max(rounded, low), high)

    def nearest(self, value: Any) -> Any:
        """The value itself if it is one of these, else the nearest number, else None."""
        if self.is_list and value in self.values:
            return self.values[self.values.index(value)]
        if not all(type(each) in (int, float) for each in (value, *self.values)):
            return None
        if self.is_list:
            return min(self.values, key=lambda each: abs(each - value))
        return self.tidy(min(max(value, self.values[0]), self.values[1]))

    def examples(self) -> list[Any]:
        """Enough values to show whether the setting takes them all."""
        return self.values if self.is_list else [*self.values, self.at(1 / math.pi)]

    def perturbed(self, value: Any, rng: np.random.Generator) -> Any:
        """A neighbour of the value, or now and then a new draw (Jaderberg et al. 2017)."""
        if rng.random() < _RESAMPLE:
            return self.at(rng.random())
        direction = int(rng.choice([-1, 1]))
        if self.is_list:
            return self.values[min(max(self.values.index(value) + direction, 0), len(self.values) - 1)]
        low, high = self.values
        if self.kind == "log_uniform":
            return self.tidy(value * (high / low) ** (direction * _NUDGE))
        return self.tidy(value + direction * max(_NUDGE * (high - low), self.kind == "integer"))


class Space(dict[str, Dimension]):
    """Dimensions by the dotted names of their settings."""

    @classmethod
    def parse(cls, written: Mapping[str, Any]) -> "Space":
        return cls(_dimensions(written, ""))

    @classmethod
    def default(cls, algorithm: type, fixed: Mapping[str, Any]) -> "Space":
        """The usual space of an algorithm, less the settings that are `fixed`."""
        spaces = read_config(Path(__file__).with_name("default_spaces.yaml"))
        usual: Values = next((spaces[base.__name__] for base in algorithm.__mro__ if base.__name__ in spaces), {})
        return cls.parse({name: written for name, written in usual.items() if name not in fixed})

    def grid(self) -> list[Values]:
        """Every combination of the grid's values. With no grid there is one, which is empty."""
        lists = {name: each.values for name, each in self.items() if each.kind == "grid"}
        if math.prod(map(len, lists.values())) > _MOST_COMBINATIONS:
            raise UsageError(f"The grid has more than {_MOST_COMBINATIONS:,} points. Use choice for some settings.")
        return [dict(zip(lists, point, strict=True)) for point in itertools.product(*lists.values())]

    def to_data(self) -> dict[str, Any]:
        return {name: {each.kind: each.values} for name, each in self.items()}


def with_values(settings: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Settings under values whose names may be dotted."""
    layers = []
    for name, value in values.items():
        for key in reversed(name.split(".")):
            value = {key: value}
        layers.append(value)
    return merge(settings, *layers)


def as_text(value: Any) -> str:
    """A value as it could be typed after NAME=."""
    return value if isinstance(value, str) else json.dumps(value)


def _dimensions(written: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Dimension]]:
    for key, entry in written.items():
        name = f"{prefix}{key}"
        if not isinstance(entry, Mapping) or not entry:
            raise _malformed(name, f"Expected one of {', '.join(_KINDS)}, as in {{choice: [1, 2]}}", entry)
        if all(isinstance(inner, Mapping) for inner in entry.values()):
            yield from _dimensions(entry, f"{name}.")
        elif len(entry) > 1:
            raise _malformed(name, f"Expected just one of {', '.join(_KINDS)}", entry)
        else:
            ((kind, values),) = entry.items()
            yield name, _dimension(name, str(kind), to_data(values))


def _dimension(name: str, kind: str, values: Any) -> Dimension:
    if kind not in _KINDS:
        match = nearest(kind, _KINDS)
        raise _malformed(name, f"Expected {match or 'one of ' + ', '.join(_KINDS)}", kind)
    if kind in _LISTS:
        if not isinstance(values, list) or not values or len(set(map(as_text, values))) < len(values):
            raise _malformed(name, f"{kind} takes a list of different values", values)
        return Dimension(kind, values)
    is_pair = isinstance(values, list) and len(values) == 2
    if not (is_pair and all(type(end) in (int, float) and math.isfinite(end) for end in values)):
        raise _malformed(name, f"{kind} takes two numbers, [low, high]", values)
    if values[0] >= values[1]:
        raise _malformed(name, "The low end must come first, and be below the high one", values)
    if kind == "log_uniform" and values[0] <= 0:
        raise _malformed(name, "log_uniform takes numbers above 0", values)
    if kind == "integer" and any(end % 1 for end in values):
        raise _malformed(name, "integer takes whole numbers", values)
    return Dimension(kind, [int(end) if kind == "integer" else float(end) for end in values])


def _malformed(name: str, rule: str, found: Any) -> UsageError:
    return UsageError(f"search.space.{name}: {rule}, not {reprlib.repr(found)}.")
