import fnmatch
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.heavy, pytest.mark.skipif(sys.platform != "linux", reason="Each victim is a fork.")]

SCRIPT = Path(__file__).parents[1] / "benchmarks" / "reliability.py"


@pytest.mark.parametrize("cells", ["ppo,rainbow-*", "ppo-box2d", pytest.param("*", marks=pytest.mark.slow)])
def test_runs_that_are_killed_at_random_end_as_straight_ones_do(cells):
    if fnmatch.fnmatch("ppo-box2d", cells):
        pytest.importorskip("Box2D")
    done = subprocess.run(
        [sys.executable, SCRIPT, "kills", "--only", cells, "--kills", "3"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| 3 of 3 |" in done.stdout
