"""Stand-ins for a Ray cluster, and a safe place to start a real one."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cloudpickle
import pytest
import torch

from rollick.cluster.outpost import Outpost

TESTS = Path(__file__).parents[1]
# Loopback is the only interface in there, and whatever is started inside ends with the first process.
_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_ENTER = [*_UNSHARE, "sh", "-c", 'ip link set lo up && "$@"', "sh"]


def copied(value):
    return pickle.loads(cloudpickle.dumps(value))


class HomeCrew:
    """A `Crew` whose collectors live in this process, and get copies of whatever they are sent."""

    def __init__(self, config):
        self.config, self.outposts, self.opening = config, {}, {}
        #: The collectors that have died, and the rounds that a replacement takes to start.
        self.dead, self.delay = set(), 0

    def require_room(self):
        pass

    def start(self, index, generation):
        self.dead.discard(index)
        self.outposts[index] = Outpost()
        with torch.random.fork_rng(devices=[]):
            self.opening[index] = self.outposts[index].open(copied(self.config), index, generation)

    def opened(self, at_least):
        if self.opening and self.delay and not at_least:
            self.delay -= 1
            return {}
        opened, self.opening = self.opening, {}
        return opened

    def serve(self, briefing, orders):
        live = sorted(orders.keys() - self.dead)
        with torch.random.fork_rng(devices=[]):
            return {index: copied(self.outposts[index].serve(briefing, *copied(orders[index]))) for index in live}

    def close(self):
        for outpost in self.outposts.values():
            outpost.close()


def in_isolation(*arguments, cwd, timeout=900):
    """Run Python where Ray can reach nothing outside, or skip the test. Returns the finished process."""
    if shutil.which("unshare") is None:
        pytest.skip("Ray is started only in a network namespace, and there is no `unshare`.")
    if (probe := subprocess.run([*_ENTER, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"Ray is started only in a network namespace, and none can be made: {probe.stderr.strip()}")
    # Short, because Ray puts its sockets below it.
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").touch()
        variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "PYTHONPATH": os.pathsep.join([str(TESTS), *filter(None, [os.environ.get("PYTHONPATH")])]),
        }
        command = [*_ENTER, sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=timeout)
