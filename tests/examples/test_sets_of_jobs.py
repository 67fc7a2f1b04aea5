import runpy
from pathlib import Path

import pytest


@pytest.mark.heavy
def test_a_rule_learned_on_short_days_beats_shortest_first_on_long_ones():
    costs = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "sets_of_jobs.py"))["main"](15_000)
    assert costs["learned"] < costs["shortest first"]
