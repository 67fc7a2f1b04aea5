"""Runs that were written in each format version still open, act alike and go on. The folders are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rollick
from rollick.runs.manifest import FORMAT

STORED = Path(__file__).with_name("stored")
RUNS = sorted(path.parent for path in STORED.glob("format-*/*/run.json"))


def test_the_current_format_has_stored_runs():
    assert any(run.parent.name == f"format-{FORMAT}" for run in RUNS)


@pytest.mark.parametrize("stored", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_stored_run_values_observations_as_it_did_and_trains_on(stored, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    expected = json.loads((stored.parent / "expected.json").read_text())[stored.name]
    np.testing.assert_allclose(rollick.load(run).value(expected["observation"]), expected["value"], rtol=1e-4)
    with rollick.Trainer.resume(run) as trainer:
        assert trainer.steps == expected["steps"]
        assert trainer.train(2 * expected["steps"]).steps >= 2 * expected["steps"]
