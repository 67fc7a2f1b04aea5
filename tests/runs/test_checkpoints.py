import shutil
from pathlib import Path

import numpy as np
import pytest
from support.toy_run import advance, assert_whole, parts_at

from rollick.errors import UsageError
from rollick.runs import RunFolder, checkpoints, read_metrics


def test_the_latest_few_and_the_milestones_stay(run):
    for step in range(7, 13):
        run.checkpoints.save(step, parts_at(step), keep=2, milestone=step == 8)
    assert run.checkpoints.steps() == [8, 11, 12]
    assert run.checkpoints.load().step == 12
    for step in (8, "11", np.int64(12)):
        assert_whole(run.checkpoints.load(step))


def test_saving_a_step_again_replaces_it_and_keeps_its_milestone(run):
    folder = run.checkpoints.save(1, parts_at(1), milestone=True)
    files = len(list(folder.iterdir()))
    run.checkpoints.save(1, parts_at(1, edition=1))
    run.checkpoints.save(2, parts_at(2), keep=1)
    assert run.checkpoints.load(1).parts["trainer"]["edition"] == 1
    assert len(list(folder.iterdir())) == files


def test_saving_an_early_step_removes_no_later_one(run):
    for step in (5, 6, 1):
        run.checkpoints.save(step, parts_at(step), keep=2)
    assert run.checkpoints.steps() == [1, 5, 6]


def test_a_part_may_have_any_name(run):
    names = ["policy.A", "policy.a", "policy.../../x", "policy.é 火", "policy.é 水", "manifest", "", "x" * 400]
    folder = run.checkpoints.save(0, {name: {"name": name} for name in names})
    assert run.checkpoints.load().parts == {name: {"name": name} for name in names}
    assert len(list(folder.iterdir())) == len(names) + 1


def test_loading_one_part_reads_no_other(run):
    folder = run.checkpoints.save(1, parts_at(1))
    for path in folder.glob("learner*"):
        path.unlink()
    checkpoint = run.checkpoints.load(parts=["trainer"])
    assert (list(checkpoint.parts), checkpoint.names) == (["trainer"], ["trainer", "learner.main"])


def test_a_rewind_brings_back_the_best_policy_of_its_time(run):
    for step in (10, 20, 30, 40, 50):
        run.checkpoints.save_best(step, {"policy": {"from": step}})
        if step == 20:
            advance(run, 25)
    assert run.checkpoints.steps(best=True) == [20, 50]
    assert run.checkpoints.load("Best").parts == {"policy": {"from": 50}}
    run.rewind(25)
    assert run.checkpoints.load("best").parts == {"policy": {"from": 20}}


def test_a_missing_checkpoint_or_part_is_named(run):
    with pytest.raises(UsageError, match="has no checkpoint yet"):
        run.checkpoints.load()
    advance(run, 5)
    for which, message in [("best", "no best policy"), (4, r"step 4\. Choose from: 5\."), ("../5", "Expected")]:
        with pytest.raises(UsageError, match=message):
            run.checkpoints.load(which)
    with pytest.raises(UsageError, match=r"Did you mean 'learner\.main'"):
        run.checkpoints.load(parts=["learner.man"])


@pytest.mark.parametrize("step", [1, 2], ids=["replaced", "pruned"])
def test_a_reader_overtaken_by_the_trainer_tries_again(run, monkeypatch, step):
    advance(run, 1)
    read_part = checkpoints.read_part

    def overtaken(*arguments):
        monkeypatch.setattr(checkpoints, "read_part", read_part)
        run.checkpoints.save(step, parts_at(step, edition=1), keep=1)
        return read_part(*arguments)

    monkeypatch.setattr(checkpoints, "read_part", overtaken)
    checkpoint = RunFolder.open(run.path).checkpoints.load()
    assert (checkpoint.parts["trainer"], checkpoint.skipped) == ({"steps": step, "edition": 1}, [])


def test_a_run_of_format_1_loads_and_goes_on(tmp_path):
    path = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "old")
    with RunFolder.open(path, write=True) as run:
        assert (run.config()["env"], run.summary(), run.trusted) == ("Toy-v0", {"steps": 2}, False)
        assert run.checkpoints.load("best").parts == {"policy.main": {"floor": -np.inf, "by_seat": {0: "x"}}}
        assert_whole(run.checkpoints.load(2))
        advance(run, 3)
        assert_whole(run.checkpoints.load(3))
    assert read_metrics(path) == [{"steps": 2, "return": 1}, {"steps": 3, "return": 1.5}]
