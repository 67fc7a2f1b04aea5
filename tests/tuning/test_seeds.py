import subprocess
import sys
import time

import psutil
import pytest
from support.runs import assert_same, command
from support.tools import QUICK, quick_run

import rollick
from rollick.runs import RunFolder, read_metrics
from rollick.text import number
from rollick.tuning.seeds import parse_seeds

SETTINGS = [f"{name}={value}" for name, value in QUICK.items()]


def test_seeds_are_ranges_and_lists():
    assert parse_seeds("1-3, 7,2") == [1, 2, 3, 7]
    for text in ("", "5-1", "one", "1-", "-1", "1-99999999"):
        with pytest.raises(rollick.UsageError, match="seeds"):
            parse_seeds(text)


def test_each_seed_is_the_run_that_it_would_be_alone(tmp_path):
    arguments = ("train", "CartPole-v1", "--seeds", "3,5", "--steps", 32, "--out", tmp_path / "all", *SETTINGS)
    code, out, _ = command(*arguments)
    assert code == 0
    alone = quick_run(tmp_path / "alone", "CartPole-v1", 32, seed=5)
    assert_same(rollick.load(tmp_path / "all/seed-5").state_dict(), rollick.load(alone).state_dict())
    scores = [RunFolder.open(tmp_path / f"all/seed-{seed}").summary()["evaluation"]["mean_return"] for seed in (3, 5)]
    low = sum(scores) / 2 - 12.7062 * abs(scores[0] - scores[1]) / 2  # Student's, with one degree of freedom
    assert f"Interquartile mean {sum(scores) / 2:.4g} over 2 seeds (95% interval {number(low)} to" in out
    assert "--resume" in command(*arguments)[2]


@pytest.mark.slow
def test_a_mistake_that_only_a_child_finds_is_one_error_and_leaves_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, _, err = command("train", "CartPol-v1", "--seeds", "1-4")
    assert (code, err.count("Did you mean"), list(tmp_path.glob("runs/*"))) == (2, 1, [])


@pytest.mark.slow
def test_when_the_parent_is_killed_its_children_save_and_leave(tmp_path):
    run = tmp_path / "all/seed-1"
    arguments = ["train", "CartPole-v1", "--seeds", "1", "--steps", "1e9", "--out", run.parent, "report_every=1000"]
    with subprocess.Popen([sys.executable, "-m", "rollick", *arguments, *SETTINGS]) as parent:
        while parent.poll() is None and not (run.exists() and read_metrics(run)):
            time.sleep(0.1)
        # In a virtual environment on Windows, each Python is the child of a launcher.
        child = psutil.Process(parent.pid).children(recursive=True)[-1]
        parent.kill()
    while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.1)
    assert RunFolder.open(run).checkpoints.steps()[-1] >= 1000
