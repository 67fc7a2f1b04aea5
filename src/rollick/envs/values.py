"""Rewards and the numbers in `info`, in whatever types an environment gives them."""

import datetime
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rollick.errors import UsageError
from rollick.means import RunningMeans

SUCCESS_KEYS = ("is_success", "success")
_LONGEST_IN_INFO = 16


def as_reward(value: Any) -> float:
    if type(value) is float:
        return value
    try:
        return float(value) if isinstance(value, int | float | np.generic) else float(_only_element(value))
    except (TypeError, ValueError, RuntimeError) as error:
        count = len(value) if isinstance(value, list | tuple | np.ndarray) else 0
        advice = f" Give each objective a weight, as in reward_weights={[1] * count}." if count > 1 else ""
        raise UsageError(f"The reward is {value!r}, but it must be one number.{advice}") from error


def _only_element(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else np.asarray(value).item()


def success_in(info: Mapping[str, Any]) -> float:
    """1 or 0, or NaN if the environment does not say."""
    for key in SUCCESS_KEYS:
        if (number := as_number(info.get(key))) is not None:
            return float(number != 0)
    return math.nan


def count_numbers(totals: RunningMeans, info: Mapping[str, Any], keys: Iterable[Any]) -> None:
    """Add those of `keys` that are finite numbers in `info`."""
    for key in keys:
        if (number := as_number(info.get(key))) is not None:
            totals.add(str(key), number)


def flat_info(info: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """The numbers, booleans and texts of an `info`, with nested ones under dotted names. Long arrays are left out."""
    found: dict[str, Any] = {}
    for key, value in info.items():
        if isinstance(value, np.generic | np.ndarray) and value.size <= _LONGEST_IN_INFO:
            value = value.item() if value.size == 1 else value.ravel().tolist()
        if isinstance(value, Mapping):
            found |= flat_info(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple) and len(value) <= _LONGEST_IN_INFO:
            found |= flat_info({f"{key}[{index}]": item for index, item in enumerate(value)}, prefix)
        elif isinstance(value, int | float | str | datetime.date):
            found[f"{prefix}{key}"] = str(value) if isinstance(value, datetime.date) else value
    return found


def as_number(value: Any) -> float | None:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, int | float | np.integer | np.floating | np.bool_) and math.isfinite(value):
        return float(value)
    return None
