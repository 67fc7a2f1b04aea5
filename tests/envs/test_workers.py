import json
import os
import signal
import subprocess
import sys
import time

import gymnasium
import psutil
import pytest
from support.toy_envs import Counter, Dice, Fragile, act, as_saved, play

from rollick.errors import EnvError, UsageError
from rollick.spaces import TRUNCATED

pytestmark = pytest.mark.heavy
needs_signals = pytest.mark.skipif(os.name != "posix", reason="Windows has no such signals.")


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_results_and_checkpoints_do_not_depend_on_the_workers(make):
    settings = {"env_kwargs": {"source": "numpy"}, "n_envs": 5, "info_keys": ["die"]}
    alone, shared = make(Dice, **settings), make(Dice, workers=2, **settings)
    assert play(alone, 60) == play(shared, 60)
    assert alone.take_numbers() == shared.take_numbers()
    saved_alone, saved_shared = as_saved(alone.state_dict()), as_saved(shared.state_dict())
    expected = play(alone, 30)
    assert alone.load_state_dict(saved_shared) == shared.load_state_dict(saved_alone) == []
    assert play(alone, 30) == play(shared, 30) == expected


@needs_signals
def test_workers_take_controls_ignore_interrupts_and_end_on_close(make):
    worlds = make(lambda: gymnasium.Wrapper(Counter(1)), n_envs=3, workers=2)
    pids = [worker.process.pid for worker in worlds.workers]
    for pid in pids:
        os.kill(pid, signal.SIGINT)
    with pytest.raises(UsageError, match="Did you mean 'level'"):
        worlds.control("levle", 1)
    worlds.control("level", 1)
    worlds.control("double", 3, worlds=[2])
    act(worlds, 0)
    assert worlds.observation[0]["observation"][:, 1].tolist() == [1, 1, 6]
    worlds.close()
    assert all(map(is_gone, pids))


def test_a_game_is_played_and_drawn_in_a_worker(make):
    pytest.importorskip("pygame")
    alone, shared = (make("classic/tictactoe_v3", n_envs=2, render=True, workers=workers) for workers in (0, 1))
    assert play(alone, 21) == play(shared, 21)
    assert (alone.render(1) == shared.render(1)).all()


@pytest.mark.parametrize(
    ("how", "message", "traced"),
    [
        ("raise", r"copy 2\) raised KeyError at step 2", True),
        ("exit", "exited with code 7", False),
        pytest.param("kill", "was killed by SIGKILL", False, marks=needs_signals),
        ("sleep", "gave no answer in 2 s", os.name == "posix"),
    ],
)
def test_a_failing_worker_is_named_and_the_worlds_can_still_be_saved(make, how, message, traced):
    settings = {"env_kwargs": {"how": how}, "count": 2, "first_index": 1}
    worlds = make(Fragile, workers=1, worker_timeout=2 if how == "sleep" else 60, **settings)
    with pytest.raises(EnvError, match=rf"Worker 0 \(Fragile, copies 1-2\).*{message}") as caught:
        play(worlds, 2)
    assert ("in break_down" in str(caught.value.__cause__)) == traced
    assert make(Counter, count=2).load_state_dict(as_saved(worlds.state_dict())) == [0, 1]
    worlds.close()
    assert is_gone(worlds.workers[0].process.pid)


def test_a_restart_cuts_off_only_that_workers_episodes_and_keeps_the_controls(make, tmp_path):
    said, arguments = [], {"how": "exit", "once": str(tmp_path / "failed")}
    worlds = make(Fragile, env_kwargs=arguments, n_envs=3, workers=2, restarts=1, announce=said.append)
    worlds.control("level", 4)
    act(worlds, 1)
    act(worlds, 1)
    assert said == ["Worker 1 (Fragile, copies 1-2) exited with code 7. (restart 1 of 1)"]
    assert worlds.ending[:, 0].tolist() == [0, TRUNCATED, TRUNCATED]
    assert (worlds.over.tolist(), worlds.reward[:, 0].tolist()) == ([0, 1, 1], [1, 1, 0])
    assert worlds.final_observation[0]["observation"][1:, 0].tolist() == [2, 1]
    assert worlds.observation[0]["observation"].tolist() == [[2, 0], [0, 4], [0, 4]]
    (tmp_path / "failed").unlink()
    with pytest.raises(EnvError, match="exited with code 7"):
        play(worlds, 2)


def test_a_vector_is_refused(make):
    with pytest.raises(UsageError, match="workers and restarts do not combine"):
        make(lambda: gymnasium.make_vec("CartPole-v1", 2), workers=1)


SCRIPT = """
import json, sys
sys.path[:] = json.loads(sys.argv[1])
import gymnasium
from rollick.envs import EnvSettings, make_worlds
from support.toy_envs import Fragile, play

class Own(Fragile):
    pass

gymnasium.register("Own-v0", "__main__:Own")
factory = lambda: gymnasium.make("Own-v0", env_index=2, how="native", once=sys.argv[2], disable_env_checker=True)
worlds = make_worlds(EnvSettings(env=factory, workers=1), 0)
worlds.reset()
print(worlds.workers[0].process.pid, flush=True)
play(worlds, 2)
"""


def test_a_hung_worker_does_not_outlive_a_killed_parent(tmp_path):
    hung = tmp_path / "hung"
    with subprocess.Popen([sys.executable, "-c", SCRIPT, json.dumps(sys.path), hung], stdout=subprocess.PIPE) as parent:
        try:
            worker = psutil.Process(int(parent.stdout.readline()))
            wait_for(lambda: hung.exists() and (not psutil.LINUX or worker.status() == psutil.STATUS_SLEEPING))
        finally:
            parent.kill()
    try:
        wait_for(lambda: is_gone(worker.pid))
    finally:
        if not is_gone(worker.pid):
            worker.kill()
