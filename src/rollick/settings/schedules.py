"""Coefficients that change over a run."""

import copy
import inspect
import math
import re
import reprlib
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any

from pydantic import AfterValidator
from pydantic_core import CoreSchema, core_schema

from rollick.errors import UsageError, unknown
from rollick.settings.data import Describable, is_marker, to_data
from rollick.settings.parts import Part
from rollick.settings.quantities import parse_number

_CALL = re.compile(r"(\w+)\s*\((.*)\)", re.DOTALL)
_EXAMPLES = "linear(1e-3, 0), exponential(1, 0.01, over=50k) or piecewise(0: 1e-3, 0.5: 1e-4, 1: 0)"


class Schedule(Describable):
    """A number that depends on how far the run has got. Make one with `linear`, `exponential` or `piecewise`."""

    is_constant: bool
    needs_horizon: bool
    """Whether it is laid out in shares of the budget, so that the run must have one."""

    @abstractmethod
    def at(self, steps: int, progress: float) -> float:
        """The value after `steps` steps, which are the share `progress` of the budget."""

    @property
    @abstractmethod
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest value."""

    def within(self, lowest: float, highest: float) -> "Schedule":
        """This schedule, refused if it leaves the range."""
        for value in self.bounds:
            _check_range(value, lowest, highest)
        return self

    @staticmethod
    def of(value: Any, setting: str | None = None) -> "Schedule":
        """A schedule from any of the ways to write one. `setting` is what errors call it."""
        if isinstance(value, Schedule):
            return value
        if isinstance(value, str):
            return _from_text(value.strip(), setting)
        if isinstance(value, Mapping) and "name" in value:
            options = {str(key): item for key, item in value.items()}
            return _construct(str(options.pop("name")), [], options)
        if isinstance(value, Mapping | list | tuple):
            return piecewise(value)
        return _Function(value, setting) if callable(value) else _constant(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schedule | int | float) and self.to_data() == to_data(other)

    def __hash__(self) -> int:
        return hash(self.to_data())

    def __repr__(self) -> str:
        return str(self.to_data())

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(
            lambda value, info: cls.of(value, info.field_name),
            serialization=core_schema.plain_serializer_function_ser_schema(to_data),
        )


class _Curve(Schedule):
    """Values at rising positions, joined by straight lines or geometrically, and level beyond the ends."""

    def __init__(self, text: str, positions: list[float], values: list[float], geometric: bool = False) -> None:
        self._text, self._positions, self._values, self._geometric = text, positions, values, geometric
        self.is_constant = min(values) == max(values)
        self.needs_horizon = not self.is_constant and positions[-1] <= 1

    def at(self, steps: int, progress: float) -> float:
        if self.is_constant:
            return self._values[0]
        position = progress if self.needs_horizon else steps
        after = bisect_right(self._positions, position)
        if after in (0, len(self._positions)):
            return self._values[-1 if after else 0]
        left, right = self._positions[after - 1 : after + 1]
        start, end = self._values[after - 1 : after + 1]
        share = (position - left) / (right - left)
        value = start ** (1 - share) * end**share if self._geometric else start * (1 - share) + end * share
        # Rounding must not carry a value past an end, such as a probability above 1.
        return min(max(value, min(start, end)), max(start, end))

    @property
    def bounds(self) -> tuple[float, float]:
        return min(self._values), max(self._values)

    def to_data(self) -> float | str:
        return self._values[0] if self.is_constant else self._text


class _Function(Schedule):
    """The user's function of progress. One given by name is imported when it is first needed."""

    is_constant = False
    needs_horizon = True

    def __init__(self, function: Callable[[float], float] | str, setting: str | None) -> None:
        self._part = Part.of(function, setting)
        self._function = _of_progress(function) if callable(function) else None
        self._label = f"The schedule of {setting}" if setting else "The schedule"
        self._range = (-math.inf, math.inf)

    def at(self, steps: int, progress: float) -> float:
        if self._function is None:
            self._function = _of_progress(self._part.resolve(kind="schedule"))
        progress = min(max(progress, 0.0), 1.0)
        try:
            return _check_range(parse_number(float(self._function(progress))), *self._range)
        except (ArithmeticError, TypeError, ValueError) as error:
            raise UsageError(f"{self._label} failed at progress {progress:g}: {error}") from error

    @property
    def bounds(self) -> tuple[float, float]:
        """The extremes over 101 evenly spaced points."""
        values = [self.at(0, percent / 100) for percent in range(101)]
        return min(values), max(values)

    def within(self, lowest: float, highest: float) -> Schedule:
        limited = copy.copy(self)
        limited._range = (lowest, highest)
        return limited if self._function is None else Schedule.within(limited, lowest, highest)

    def to_data(self) -> str:
        return self._part.name


def _of_progress(function: Callable[[float], float]) -> Callable[[float], float]:
    """Stable-Baselines3's schedules take the progress that remains, and say so in their parameter's name."""
    with suppress(TypeError, ValueError):
        if "remaining" in next(iter(inspect.signature(function).parameters), ""):
            return lambda progress: function(1 - progress)
    return function


def linear(start: float, end: float, over: float | str = 1.0) -> Schedule:
    """A straight line from `start` to `end`, reached at `over`: a share of the budget if up to 1, else a step."""
    return _ramp("linear", start, end, over)


def exponential(start: float, end: float, over: float | str = 1.0) -> Schedule:
    """A constant factor per step from `start` to `end`, reached at `over`, as in `linear`."""
    schedule = _ramp("exponential", start, end, over)
    if schedule.bounds[0] <= 0:
        raise UsageError("An exponential schedule needs a start and an end above 0. To reach 0, use linear.")
    return schedule


def piecewise(points: Mapping[Any, float] | Iterable[tuple[Any, float]]) -> Schedule:
    """Straight lines through `{position: value}`. Positions are all shares of the budget (up to 1) or all steps."""
    pairs: Any = list(points.items() if isinstance(points, Mapping) else points) if isinstance(points, Iterable) else []
    if not pairs or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise UsageError("A piecewise schedule needs position: value pairs, as in piecewise(0: 1e-3, 1: 0).")
    positions, values = ([parse_number(number) for number in column] for column in zip(*pairs, strict=True))
    if positions[0] < 0 or any(left >= right for left, right in pairwise(positions)):
        raise UsageError("The positions of a piecewise schedule must rise, from 0 up.")
    if positions[-1] > 1 and any(0 < position <= 1 for position in positions):
        raise UsageError("The positions of a schedule must be all shares of the budget (up to 1) or all steps.")
    text = ", ".join(f"{_write(position)}: {_write(value)}" for position, value in zip(positions, values, strict=True))
    return _Curve(f"piecewise({text})", positions, values)


def _constant(value: Any) -> Schedule:
    try:
        return _Curve("", [0.0], [parse_number(value)])
    except UsageError:
        raise UsageError(f"Expected a number or a schedule such as {_EXAMPLES}, not {reprlib.repr(value)}.") from None


def _ramp(name: str, start: Any, end: Any, over: Any) -> Schedule:
    start, end, over = parse_number(start), parse_number(end), parse_number(over)
    if over <= 0:
        raise UsageError(f"A schedule's 'over' must be above 0 (a share of the budget, or steps), not {over:g}.")
    text = f"{name}({_write(start)}, {_write(end)}{'' if over == 1 else f', over={_write(over)}'})"
    return _Curve(text, [0.0, over], [start, end], geometric=name == "exponential")


def _write(number: float) -> str:
    return repr(number).removesuffix(".0")


def _check_range(value: float, lowest: float, highest: float) -> float:
    if not lowest <= value <= highest:
        wanted = f"of at least {lowest:g}" if highest == math.inf else f"from {lowest:g} to {highest:g}"
        raise UsageError(f"Expected a value {wanted}, not {value:g}.")
    return value


def _construct(name: str, arguments: list[Any], options: dict[str, Any]) -> Schedule:
    constructors: dict[str, Callable[..., Schedule]] = {f.__name__: f for f in (linear, exponential, piecewise)}
    if name.lower() not in constructors:
        raise unknown("schedule", name, constructors)
    try:
        return constructors[name.lower()](*arguments, **options)
    except TypeError:
        takes = "points" if name.lower() == "piecewise" else "start, end and optionally over"
        raise UsageError(f"The {name.lower()} schedule takes {takes}. Examples: {_EXAMPLES}.") from None


def _from_text(text: str, setting: str | None) -> Schedule:
    if is_marker(text) or re.fullmatch(r"(?:[\w.]+|.+\.py):[^\W\d][\w.]*", text):
        return _Function(text, setting)
    if text.lower().startswith("lin_"):
        return linear(parse_number(text[4:]), 0)
    if not (call := _CALL.fullmatch(text)):
        return _constant(text)
    name, items = call[1], call[2].strip().strip("{}").removesuffix(",").split(",")
    if name.lower() == "piecewise":
        return _construct(name, [[item.split(":") for item in items]], {})
    keywords = [item.partition("=") for item in items if "=" in item]
    options = {key.strip().lower(): value for key, _, value in keywords}
    if len(options) < len(keywords):
        raise UsageError(f"An option is given twice in {text!r}.")
    return _construct(name, [item for item in items if "=" not in item], options)


Scheduled = Schedule
NonNegativeScheduled = Annotated[Schedule, AfterValidator(lambda schedule: schedule.within(0, math.inf))]
UnitScheduled = Annotated[Schedule, AfterValidator(lambda schedule: schedule.within(0, 1))]
