import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "three_zones.py"


@pytest.mark.parametrize(
    "motivation, zone, steps",
    [
        ("novelty", "noise", 16_000),
        ("familiarity", "trivial", 16_000),
        pytest.param("progress", "learnable", 60_000, marks=pytest.mark.slow),
    ],
)
def test_each_kind_of_curiosity_finds_its_zone(motivation, zone, steps):
    example = runpy.run_path(str(EXAMPLE))
    later = example["visits"](motivation, seed=0, steps=steps)[steps // 2 :]
    assert later[:, example["ZONES"].index(zone)].mean() > 0.6
