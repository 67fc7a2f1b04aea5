import math
from datetime import timedelta

import pytest

from rollick.errors import UsageError
from rollick.settings import parse_count, parse_duration


def test_counts_are_exact():
    counts = {"1.1k": 1100, "2 M": 2_000_000, "1B": 10**9, "9007199254740993": 2**53 + 1, 2e5: 200_000, "0": 0}
    assert {given: parse_count(given) for given in counts} == counts


@pytest.mark.parametrize("given", [-1, 1.5, "1,5", "0,100", "1e-4", "1e99", "k", "", True, None, math.inf, math.nan])
def test_what_is_not_a_count_is_refused(given):
    with pytest.raises(UsageError, match="Expected a whole number"):
        parse_count(given)


def test_durations_are_seconds():
    seconds = {90: 90, "90": 90, "10m": 600, "1H 30 min": 5400, "1.5 days": 129_600, timedelta(minutes=2): 120}
    assert {given: parse_duration(given) for given in seconds} == seconds


@pytest.mark.parametrize("given", ["", "1h30", "1:30", "5ms", "30m1h", -1, "1e999", True, math.nan])
def test_what_is_not_a_duration_is_refused(given):
    with pytest.raises(UsageError, match="Expected a duration"):
        parse_duration(given)
