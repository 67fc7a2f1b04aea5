"""Counts and durations, as people write them."""

import math
import numbers
import re
import reprlib
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator

from rollick.errors import UsageError

_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,3})?"
_SCALED = re.compile(rf"([+-]?{_NUMBER}) ?([kmbg]?)", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+", re.ASCII)
_SCALES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9}
_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_UNITS = {"d": "d|days?", "h": "h|hours?", "m": "m|min|minutes?", "s": "s|sec|seconds?"}
_DURATION = re.compile("".join(rf"(?:(?P<{unit}>{_NUMBER})(?:{names}))?" for unit, names in _UNITS.items()), re.ASCII)
_LONGEST_TEXT = 100


def _exact(value: Any) -> Decimal | None:
    """A finite number, or text such as "1e6", "100_000" or "1.5M", without rounding. None for anything else."""
    if isinstance(value, bool):
        return None
    if isinstance(value, numbers.Integral):
        return Decimal(int(value))
    if isinstance(value, numbers.Real):
        return Decimal(float(value)) if math.isfinite(value) else None
    if isinstance(value, str) and len(value) <= _LONGEST_TEXT:
        match = _SCALED.fullmatch(value.strip().lower().replace("_", ""))
        return Decimal(match[1]) * _SCALES[match[2]] if match else None
    return None


def parse_number(value: Any) -> float:
    """A finite number, from a number or from text such as "1e-3" or "50k"."""
    number = _exact(value)
    if number is None or not math.isfinite(number):
        raise UsageError(f"Expected a finite number, not {reprlib.repr(value)}.")
    return float(number)


def parse_count(value: Any) -> int:
    """A whole number from 0 up, from 1e6, "1e6", "100_000", "100,000", "100k" or "2M"."""
    grouped = isinstance(value, str) and _GROUPED.fullmatch(value.strip())
    number = _exact(value.replace(",", "") if grouped else value)
    if number is None or not 0 <= number < 2**63 or number != int(number):
        raise UsageError(f"Expected a whole number from 0 up, such as 5000, 1e6 or 100k, not {reprlib.repr(value)}.")
    return int(number)


def parse_duration(value: Any) -> float:
    """Seconds, from 90, "90s", "10m", "2h", "1h30m" or a timedelta."""
    seconds = math.nan
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, str) and len(value) <= _LONGEST_TEXT:
        text = "".join(value.lower().replace("_", "").split())
        if re.fullmatch(_NUMBER, text, re.ASCII):
            seconds = float(text)
        elif text and (match := _DURATION.fullmatch(text)):
            seconds = sum(float(amount) * _SECONDS[unit] for unit, amount in match.groupdict().items() if amount)
    elif (number := _exact(value)) is not None:
        seconds = float(number)
    if not 0 <= seconds < math.inf:
        raise UsageError(f"Expected a duration such as 90, 90s, 10m or 1h30m, not {reprlib.repr(value)}.")
    return seconds


Count = Annotated[int, BeforeValidator(parse_count)]
Duration = Annotated[float, BeforeValidator(parse_duration)]
