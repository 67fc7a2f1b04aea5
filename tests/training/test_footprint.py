"""A run that is too large for the machine is refused, by the name of the setting that makes it so."""

import json
import mmap
import subprocess
import sys

import pytest
from support.toys import Constant

import rollick
from rollick import UsageError

TOO_LARGE = [
    ("n_envs", {"n_envs": 10**7}),
    ("n_envs", {"algo": "dqn", "n_envs": 10**6}),
    ("workers", {"workers": 5000, "n_envs": 5000, "n_steps": 1}),
    ("n_steps", {"n_steps": 10**9}),
    ("n_steps", {"algo": "a2c", "n_steps": 10**7}),
    ("net_arch", {"net_arch": [15_000, 15_000]}),
    ("critic_arch", {"critic_arch": [10**9]}),
    ("memory_size", {"memory": "lstm", "memory_size": 10**5}),
    ("sequence_length", {"algo": "dqn", "memory": "gru", "sequence_length": 10**7}),
    ("batch_size", {"algo": "dqn", "batch_size": 10**7}),
    ("buffer_size", {"algo": "dqn", "buffer_size": 10**9}),
    ("n_quantiles", {"algo": "dqn", "n_quantiles": 10**4}),
    ("frame_stack", {"frame_stack": 10**9}),
    ("motivation.batch_size", {"motivation": {"name": "rnd", "batch_size": 10**9}}),
    ("eval_episodes", {"eval_episodes": 10**10}),
    ("threads", {"threads": 10**6}),
]
UNDER_A_CAP = """
import json, resource, sys
import psutil, rollick
Trainer = rollick.Trainer
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 4 * 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
for settings in json.loads(sys.argv[1]):
    try:
        Trainer("CartPole-v1", preset=False, engine="eager", out=True, **settings)
    except rollick.UsageError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_each_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    command = [sys.executable, "-c", UNDER_A_CAP, json.dumps([settings for _, settings in TOO_LARGE])]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for (name, _), refusal in zip(TOO_LARGE, done.stdout.splitlines(), strict=True):
        assert f"Lower {name}" in refusal or refusal.startswith(f"{name}=")
    assert not list(tmp_path.iterdir())


def test_heavy_copies_are_refused_after_a_few(monkeypatch):
    made = []

    class Heavy(Constant):
        def __init__(self):
            super().__init__()
            # Fresh pages, since the heap may have room to spare from earlier tests.
            self.world = mmap.mmap(-1, 2_000_000)
            self.world.write(b"x" * 2_000_000)
            made.append(1)

    monkeypatch.setattr("rollick.capacity.free_memory", lambda: 500_000_000)
    with pytest.raises(UsageError, match=r"1,000 copies of .* Lower n_envs"):
        rollick.Trainer(Heavy, n_envs=1000, n_steps=1)
    assert len(made) < 500


def test_buffers_that_fit_one_by_one_are_added_up(monkeypatch):
    monkeypatch.setattr("rollick.training.footprint.free_memory", lambda: 100_000_000)
    settings = {"buffer_size": 1_000_000, "net_arch": [8], "engine": "eager", "preset": False}
    rollick.Trainer("rollick/TicTacToe-v0", "dqn", **settings).close()
    with pytest.raises(UsageError, match=r"buffers together .* Lower buffer_size"):
        rollick.Trainer("rollick/TicTacToe-v0", "dqn", policies={"player_1": {}, "player_2": {}}, **settings)
