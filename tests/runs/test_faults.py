import errno
import itertools
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support import toy_run
from support.toy_run import advance, assert_whole, files_in, parts_at

from rollick.errors import StorageError
from rollick.runs import RunFolder, disk, read_metrics

pytestmark = pytest.mark.heavy


@pytest.fixture(autouse=True)
def two_steps(run):
    advance(run, 1)
    advance(run, 2)


def kill(run, method, argument):
    run.close()
    subprocess.run([sys.executable, toy_run.__file__, method, run.path, argument], check=True)


def newest_files(run):
    """The files that step 2 needs and step 1 does not."""
    manifest = (run.path / "checkpoints/1/manifest.json").read_text()
    segments = [path for path in (run.path / "checkpoints/segments").iterdir() if path.stem not in manifest]
    return [*(run.path / "checkpoints/2").iterdir(), *segments]


@pytest.mark.parametrize(
    ("action", "outcomes"),
    [("save", {(2, 0), (3, 0)}), ("save again", {(2, 0), (2, 1)}), ("rewind", {(2, 0), (1, 0)})],
)
def test_sigkill_before_any_change_leaves_the_old_state_or_the_new(run, action, outcomes):
    kill(run, "kill_before_each_change", action)
    seen = set()
    for path in run.path.with_name("killed").iterdir():
        with RunFolder.open(path, write=True) as survivor:
            for step in survivor.checkpoints.steps():
                assert_whole(survivor.checkpoints.load(step))
            latest = survivor.checkpoints.load()
            seen.add((latest.step, latest.parts["trainer"]["edition"]))
            if latest.step == 1:
                assert_whole(RunFolder.open(path / "rewound/1").checkpoints.load(2))
            advance(survivor, 4)
            assert not list((path / "checkpoints").glob("**/.partial-*"))
    assert seen == outcomes


@pytest.mark.parametrize("times", [15, pytest.param(200, marks=pytest.mark.slow)])
def test_a_run_killed_at_random_moments_resumes_with_every_report_once(run, times):
    kill(run, "kill_at_random", str(times))
    with RunFolder.open(run.path, write=True) as survivor:
        step = survivor.checkpoints.load().step
        survivor.rewind(step)
    assert [row["steps"] for row in read_metrics(run.path)] == list(range(1, step + 1))


@pytest.mark.parametrize("damage", ["cut", "emptied", "removed"])
def test_a_damaged_file_is_named_and_the_checkpoint_before_is_loaded(run, damage):
    paths = newest_files(run)
    assert len(paths) == 5
    for path in paths:
        content = path.read_bytes()
        path.unlink() if damage == "removed" else path.write_bytes(content[:-1] if damage == "cut" else b"")
        checkpoint = run.checkpoints.load()
        assert checkpoint.step == 1
        assert [message.partition(" is damaged")[0] for message in checkpoint.skipped] == [str(path)]
        assert_whole(checkpoint)
        with pytest.raises(StorageError, match=path.name):
            run.checkpoints.load(2)
        path.write_bytes(content)


@pytest.mark.parametrize("stride", [23, pytest.param(1, marks=pytest.mark.slow)])
def test_one_changed_byte_is_noticed_wherever_it_is(run, stride):
    for path in newest_files(run):
        content = path.read_bytes()
        for index in range(0, len(content), stride):
            path.write_bytes(content[:index] + bytes([content[index] ^ 2]) + content[index + 1 :])
            assert run.checkpoints.load().skipped == [f"{path} is damaged: it does not match its checksum."]
        path.write_bytes(content)


def test_damage_that_spells_a_newer_format_is_still_damage(run):
    path = run.path / "checkpoints/2/manifest.json"
    path.write_bytes(path.read_bytes().replace(b'"format": ', b'"format": 9'))
    assert run.checkpoints.load().step == 1


def test_resuming_past_a_damaged_segment_mends_it(run):
    newest_files(run)[-1].write_bytes(b"x" * 1000)
    assert_whole(run.checkpoints.load())
    run.rewind(1)
    advance(run, 2)
    assert_whole(run.checkpoints.load(2))


def test_with_no_whole_checkpoint_the_files_are_named(run):
    for path in run.path.glob("checkpoints/*/manifest.json"):
        path.write_bytes(b"")
    with pytest.raises(StorageError, match=r"No checkpoint .* is whole.*2.manifest\.json.*1.manifest\.json"):
        run.checkpoints.load()


@pytest.mark.parametrize("step", [2, 3])
def test_a_disk_that_fills_during_any_file_leaves_the_run_as_it_was(run, monkeypatch, step):
    before, write_bytes = files_in(run.path), Path.write_bytes
    for fatal in itertools.count():
        writes = itertools.count()

        def fill_up(path, content, writes=writes, fatal=fatal):
            if next(writes) < fatal:
                return write_bytes(path, content)
            write_bytes(path, content[:10])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(Path, "write_bytes", fill_up)
        try:
            run.checkpoints.save(step, parts_at(step, edition=1), keep=1)
            break
        except StorageError as error:
            assert "No space left on device. The earlier checkpoints are intact; the latest is at step 2" in str(error)
            assert files_in(run.path) == before
    assert fatal >= 4
    assert_whole(run.checkpoints.load(step))


def test_a_read_only_disk_is_reported_and_can_be_read(run, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    for name in ("mkdir", "rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, refuse)
    with pytest.raises(StorageError, match=r"Read-only file system\. The earlier checkpoints are intact"):
        run.checkpoints.save(3, parts_at(3))
    with pytest.raises(StorageError, match=r"summary\.json: Read-only file system"):
        run.write_summary({})
    assert_whole(RunFolder.open(run.path).checkpoints.load(2))


def test_a_manifest_that_cannot_be_read_for_now_costs_no_files(run, monkeypatch):
    read_bytes = Path.read_bytes

    def flaky(path):
        if path == run.path / "checkpoints/1/manifest.json":
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return read_bytes(path)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="The one at step 4 was saved"):
        patch.setattr(Path, "read_bytes", flaky)
        run.checkpoints.save(4, parts_at(4), keep=1)
    assert_whole(run.checkpoints.load(1))


def test_a_report_that_does_not_fit_leaves_no_half_line(run):
    resource = pytest.importorskip("resource")
    path = run.path / "metrics.jsonl"
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(StorageError, match="Cannot write the metrics"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 5, limits[1]))
        try:
            run.metrics.write({"steps": 3})
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before


def test_a_write_waits_for_a_reader_that_blocks_renaming(tmp_path, monkeypatch):
    replace, refusals = os.replace, [PermissionError()] * 2

    def held_open(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(disk, "_RETRIES", 5)
    monkeypatch.setattr(os, "replace", held_open)
    disk.write_file(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"
    assert not refusals


@pytest.mark.parametrize("held", ["summary.json", "checkpoints/1/manifest.json", "checkpoints/segments/*"])
def test_saving_goes_on_while_another_program_has_a_file_open_for_a_moment(run, held):
    run.write_summary({"steps": 2})
    for path in run.path.glob(held):
        threading.Timer(0.5, path.open("rb").close).start()
    run.write_summary({"steps": 4})
    run.checkpoints.save(4, parts_at(4), keep=1)
    assert (run.summary(), run.checkpoints.steps()) == ({"steps": 4}, [4])
    assert not list(run.path.rglob(".partial-*"))
