import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.toy_run import advance, assert_whole, files_in

from rollick.errors import StorageError, UsageError
from rollick.runs import RunFolder, atomic_write, locate, read_metrics


def test_runs_are_numbered_after_the_highest_so_far(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with RunFolder.create(None, "ppo-ALE/Pong-v5") as first:
        assert first.path == tmp_path / "runs" / "ppo-ALE-Pong-v5-1"
    Path("runs/ppo-ALE-Pong-v5-9").mkdir()
    with RunFolder.create(None, "ppo-ALE/Pong-v5") as second:
        monkeypatch.chdir("runs")
        second.write_summary({"steps": 1})
    assert (tmp_path / "runs" / "ppo-ALE-Pong-v5-10" / "summary.json").exists()


def test_nothing_that_exists_is_overwritten(run, tmp_path):
    advance(run, 1)
    run.close()
    before = files_in(tmp_path)
    for out, message in [(run.path, "already holds a run"), (tmp_path, "not an empty"), (run.path / "run.json", "not")]:
        with pytest.raises(UsageError, match=message):
            RunFolder.create(out, "toy")
    assert files_in(tmp_path) == before


def test_one_call_starts_or_continues(tmp_path):
    with RunFolder.create(tmp_path / "mes essais é", "toy", resume_ok=True) as first:
        assert first.created
        advance(first, 1)
    again = RunFolder.create(first.path, "toy", resume_ok=True)
    assert not again.created
    again.discard()
    assert again.checkpoints.steps() == [1]
    with pytest.raises(UsageError, match="--out"):
        RunFolder.create(None, "toy", resume_ok=True)


def test_a_folder_left_by_a_kill_during_creation_is_taken_over(tmp_path):
    (tmp_path / "run").mkdir()
    for name in (".lock", ".partial-1.json"):
        (tmp_path / "run" / name).touch()
    with RunFolder.create(tmp_path / "run", "toy") as run:
        assert sorted(os.listdir(run.path)) == [".lock", "run.json"]


@pytest.mark.parametrize("out", [None, "new/deep/run", "empty"])
def test_discarding_leaves_things_as_they_were(tmp_path, monkeypatch, out):
    (tmp_path / "work" / "empty").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    run = RunFolder.create(out, "toy")
    advance(run, 1)
    run.discard()
    assert list(Path().rglob("*")) == [Path("empty")]
    assert files_in(tmp_path) == {}


def test_a_creation_that_fails_leaves_no_folder(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(StorageError, match=r"Cannot create a run in .*No space left"):
        RunFolder.create(tmp_path / "new" / "run", "toy")
    assert os.listdir(tmp_path) == []


def test_a_second_writer_is_refused_and_a_reader_is_not(run):
    advance(run, 1)
    with pytest.raises(UsageError, match="Another trainer is using"):
        RunFolder.create(run.path, "toy", resume_ok=True)
    reader = RunFolder.open(run.path)
    assert_whole(reader.checkpoints.load())
    for write in (lambda: advance(reader, 2), lambda: reader.rewind(0), lambda: reader.write_config({})):
        with pytest.raises(StorageError, match="open only for reading"):
            write()
    run.close()
    RunFolder.open(run.path, write=True).close()


def test_another_process_is_refused_too_and_imports_nothing_heavy(run):
    script = f"""
import sys
from rollick.runs import RunFolder
RunFolder.create({str(run.path)!r} + "2", "toy").metrics.write({{"steps": 1, "return": 1}})
assert not {{"torch", "numba", "gymnasium", "tensorboardX"}} & set(sys.modules)
RunFolder.open({str(run.path)!r}, write=True)
"""
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "UsageError: Another trainer is using" in error


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"format": 99}', "in format 99.*Upgrade"), ("{}", "no valid format"), ("[1]", "damaged"), ("", "damaged")],
)
def test_a_newer_or_unknown_format_is_refused(run, content, message):
    (run.path / "run.json").write_text(content)
    with pytest.raises(StorageError, match=message):
        RunFolder.open(run.path)


def test_config_and_summary_read_back(run):
    assert run.summary() == {}
    run.write_config({"env": "1e3", "learning_rate": 1e-4, "net_arch": (64, 64)})
    run.write_summary({"steps": np.int64(5), "results": {"mean": np.float32("nan")}})
    assert run.config() == {"env": "1e3", "learning_rate": 1e-4, "net_arch": [64, 64]}
    assert run.summary() == {"steps": 5, "results": {"mean": None}}


def test_trust_follows_a_rename_but_not_a_copy_or_another_user(run, tmp_path, monkeypatch):
    advance(run, 1)
    run.close()
    moved = RunFolder.open(run.path.rename(tmp_path / "moved"))
    assert moved.trusted
    returned = RunFolder.create(shutil.copytree(moved.path, run.path), "toy", resume_ok=True)
    returned.close()
    assert not returned.trusted
    before = files_in(returned.path)
    returned.mark_trusted()
    assert returned.trusted
    assert files_in(returned.path) == before
    monkeypatch.setenv("ROLLICK_HOME", str(tmp_path / "someone else"))
    assert not moved.trusted


def test_a_home_that_cannot_be_written_does_not_stop_training(tmp_path):
    (tmp_path / "home").touch()
    with pytest.warns(UserWarning, match="ROLLICK_HOME"), RunFolder.create(tmp_path / "run", "toy") as run:
        assert not run.trusted


def test_a_rewind_leaves_the_later_checkpoints_as_a_run_of_their_own(run):
    run.write_config({"env": "Toy-v0"})
    for step in (1, 2, 3):
        advance(run, step)
    assert run.rewind(3) is None
    branch = RunFolder.open(run.rewind(1))
    assert (run.checkpoints.steps(), branch.checkpoints.steps()) == ([1], [2, 3])
    assert [len(read_metrics(folder.path)) for folder in (run, branch)] == [1, 3]
    assert (branch.config(), branch.trusted) == ({"env": "Toy-v0"}, True)


def test_a_rewind_does_not_make_a_strangers_checkpoints_trusted(run, tmp_path):
    advance(run, 1)
    with RunFolder.open(shutil.copytree(run.path, tmp_path / "copy"), write=True) as copy:
        assert not RunFolder.open(copy.rewind(0)).trusted


def test_a_run_is_found_from_any_of_its_checkpoints(run, monkeypatch):
    advance(run, 5)
    for step in (4, 6):
        run.checkpoints.save_best(step, {})
    monkeypatch.chdir(run.path)
    steps = {".": 5, "checkpoints": 5, "checkpoints/5/": 5, "checkpoints/best": 6, "checkpoints/best/4": 4}
    for path, step in steps.items():
        found, which = locate(path)
        assert (found.path, found.checkpoints.load(which).step) == (run.path, step)
    for path, problem in [("tensorboard", r"it has no run\.json"), ("missing", "there is no such folder")]:
        with pytest.raises(UsageError, match=f"{path} is not a run: {problem}"):
            locate(path)


def test_a_folder_of_runs_points_to_one_of_them(tmp_path):
    for name in ("seed-2", "seed-1"):
        RunFolder.create(tmp_path / "lander" / name, "").close()
    with pytest.raises(UsageError, match=r"lander is a folder of runs\. Name one, such as .*lander.seed-1\.$"):
        locate(tmp_path / "lander")


def test_an_output_file_appears_whole_or_not_at_all(tmp_path):
    path = tmp_path / "plots" / "curve.png"
    with atomic_write(path) as temporary:
        assert temporary.suffix == ".png"
        temporary.write_text("first")
        assert not path.exists()
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary:
        temporary.write_text("second")
        raise KeyboardInterrupt
    assert files_in(path.parent) == {Path("curve.png"): b"first"}
    with pytest.raises(StorageError, match=r"Cannot write .*plots"), atomic_write(path.parent) as temporary:
        temporary.touch()


def test_a_folder_that_a_file_manager_has_looked_at_is_still_empty(tmp_path):
    (tmp_path / ".DS_Store").touch()
    RunFolder.create(tmp_path, "ppo").close()
    RunFolder.open(tmp_path)
