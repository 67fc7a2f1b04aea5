"""Runs that were written in each format version still open, act alike and go on. The folders are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rollick
from rollick.runs import RunFolder, StoredSegments
from rollick.runs.manifest import FORMAT

pytestmark = pytest.mark.heavy

STORED = Path(__file__).with_name("stored")
RUNS = sorted(path.parent for path in STORED.glob("format-*/*/run.json"))
each_run = pytest.mark.parametrize("stored", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")


def expected_of(stored):
    files = [json.loads(path.read_text()) for path in stored.parent.glob("expected*.json")]
    return next(each[stored.name] for each in files if stored.name in each)


def assert_kept(before, after, where):
    """All that was stored is there still, bit for bit. A later release may store more."""
    if isinstance(before, dict):
        for key in before:
            assert key in after, f"{where}[{key!r}]"
            assert_kept(before[key], after[key], f"{where}[{key!r}]")
    elif isinstance(before, list | tuple):
        for index, pair in enumerate(zip(before, after, strict=True)):
            assert_kept(*pair, f"{where}[{index}]")
    elif isinstance(before, StoredSegments):
        assert before.checksums == after.checksums, where
    else:
        np.testing.assert_array_equal(before, after, err_msg=where)


def test_the_current_format_has_stored_runs():
    assert any(run.parent.name == f"format-{FORMAT}" for run in RUNS)


@each_run
def test_a_stored_run_acts_as_it_did_and_trains_on(stored, tmp_path):
    run, expected = shutil.copytree(stored, tmp_path / "run"), expected_of(stored)
    policy = rollick.load(run)
    method, answer = (policy.value, "value") if "value" in expected else (policy.act, "action")
    np.testing.assert_allclose(method(expected["observation"]), expected[answer], rtol=1e-4)
    with rollick.Trainer.resume(run, **expected.get("pass_again", {})) as trainer:
        assert trainer.steps == expected["steps"]
        assert trainer.train(2 * expected["steps"]).steps >= 2 * expected["steps"]


@each_run
def test_opening_and_saving_a_stored_run_gives_back_its_state(stored, tmp_path):
    run = shutil.copytree(stored, tmp_path / "run")
    with rollick.Trainer.resume(run, **expected_of(stored).get("pass_again", {})) as trainer:
        trainer.save()
    before, after = (RunFolder.open(each).checkpoints.load().parts for each in (stored, run))
    assert_kept(before, after, "parts")
