"""Cases: the fixed episodes of a task, each a seed or the options of a reset."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from rollick.errors import UsageError
from rollick.settings import supplied_in_python, to_data

_MOST_CASES = 100_000
_RANGE = re.compile(r"\s*([0-9]{1,9})\s*-\s*([0-9]{1,9})\s*")


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str) and (ends := _RANGE.fullmatch(values)):
        values = range(int(ends[1]), int(ends[2]) + 1)
    if isinstance(values, str | Mapping) or not hasattr(values, "__len__"):
        raise UsageError(f"Expected a list, a range such as 0-99, or options such as {{day: 0-99}}, not {values!r}.")
    if not 0 < len(values) <= _MOST_CASES:
        raise UsageError(f"Give from 1 to {_MOST_CASES:,} cases, not {len(values):,}.")
    return list(values)


def _as_cases(written: Any) -> list[Any]:
    if isinstance(written, Mapping) and len(written) == 1:
        ((option, values),) = written.items()
        written = [{option: value} for value in _listed(values)]
    cases: list[Any] = to_data(_listed(written))
    if objects := supplied_in_python({"cases": cases}):
        raise UsageError(f"{objects[0]} cannot be saved with the run. Give numbers, text, lists or mappings.")
    for case in cases:
        if not (isinstance(case, dict) or (type(case) is int and case >= 0)):
            raise UsageError(f"A case is a seed or a mapping of reset options, not {case!r}. Write {{day: [...]}}.")
    return cases


Cases = Annotated[list[int | dict[str, Any]], BeforeValidator(_as_cases)]
