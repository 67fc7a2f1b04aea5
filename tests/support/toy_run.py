"""A run whose state at every step is known, and a script that kills the process writing it."""

import itertools
import multiprocessing
import os
import random
import shutil
import sys
import time
from pathlib import Path

import numpy as np

from rollick.runs import RunFolder, Segments


def replay_at(step):
    """Four segments of two rows. Step s fills segment s % 3 with s; the last is never written."""
    versions = [max((s for s in range(1, step + 1) if s % 3 == index), default=0) for index in range(3)] + [0]
    return np.repeat(np.array(versions, np.float32), 2), versions


def parts_at(step, edition=0):
    return {
        "trainer": {"steps": step, "edition": edition},
        "learner.main": {"weights": np.full(5, step + edition), "replay": Segments(*replay_at(step), 2)},
    }


def assert_whole(checkpoint):
    trainer, learner = checkpoint.parts["trainer"], checkpoint.parts["learner.main"]
    replay = np.full(8, -1, np.float32)
    learner["replay"].read_into(replay)
    assert trainer["steps"] == checkpoint.step
    assert learner["weights"].tolist() == [checkpoint.step + trainer["edition"]] * 5
    assert replay.tolist() == replay_at(checkpoint.step)[0].tolist()


def advance(run, step, keep=3):
    run.metrics.write({"steps": step, "return": step / 2})
    run.checkpoints.save(step, parts_at(step), keep=keep)


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


ACTIONS = {
    "save": lambda run: run.checkpoints.save(3, parts_at(3), keep=1),
    "save again": lambda run: run.checkpoints.save(2, parts_at(2, edition=1)),
    "rewind": lambda run: run.rewind(1),
}


_PROCESSES = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
_SIGKILL = 9  # which Windows takes as the exit code of a process that it ends as abruptly


def _start(work, *arguments):
    child = _PROCESSES.Process(target=work, args=arguments)
    child.start()
    return child


def _was_killed(child):
    child.join()
    assert abs(child.exitcode) in (0, _SIGKILL)
    return child.exitcode != 0


def _act_until(path, action, fatal):
    run, changes = RunFolder.open(path, write=True), itertools.count()

    def die(event, _):
        if event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link") and next(changes) == fatal:
            os.kill(os.getpid(), _SIGKILL)

    sys.addaudithook(die)
    ACTIONS[action](run)


def kill_before_each_change(path, action):
    """Leave copies of the run in killed/<n>, in which `action` died just before its nth change to a folder."""
    for fatal in itertools.count():
        copy = shutil.copytree(path, path.with_name("killed") / str(fatal))
        if not _was_killed(_start(_act_until, copy, action, fatal)):
            return


def _train_on(path, started):
    started.send(None)
    run = RunFolder.open(path, write=True)
    checkpoint = run.checkpoints.load()
    assert_whole(checkpoint)
    run.rewind(checkpoint.step)
    for step in itertools.count(checkpoint.step + 1):
        advance(run, step, keep=2)


def kill_at_random(path, times):
    delays, (waiting, started) = random.Random(0), multiprocessing.Pipe()
    for _ in range(int(times)):
        child = _start(_train_on, path, started)
        waiting.recv()
        time.sleep(delays.uniform(0, 0.04))
        os.kill(child.pid, _SIGKILL)
        assert _was_killed(child)
        checkpoint = RunFolder.open(path).checkpoints.load()
        assert not checkpoint.skipped
        assert_whole(checkpoint)


if __name__ == "__main__":
    import filelock  # noqa: F401  (once, instead of in every child)

    globals()[sys.argv[1]](Path(sys.argv[2]), sys.argv[3])
