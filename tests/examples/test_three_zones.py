import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "three_zones.py"


def later_shares(motivation, steps, seeds):
    example = runpy.run_path(str(EXAMPLE))
    shares = [example["visits"](motivation, seed, steps)[steps // 2 :].mean(0) for seed in seeds]
    return dict(zip(example["ZONES"], np.mean(shares, 0), strict=True))


@pytest.mark.parametrize("motivation, zone", [("novelty", "noise"), ("familiarity", "trivial")])
def test_each_kind_of_curiosity_sticks_to_its_zone(motivation, zone):
    assert later_shares(motivation, 16_000, [0])[zone] > 0.7


@pytest.mark.slow
def test_progress_prefers_the_learnable_zone():
    shares = later_shares("progress", 60_000, range(1, 11))
    assert shares["learnable"] > 1.5 * max(shares["noise"], shares["trivial"])
