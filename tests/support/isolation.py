"""A place to start Ray from which it can reach nothing outside."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Loopback is the only interface in there, and whatever is started inside ends with the first process.
_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_ENTER = [*_UNSHARE, "sh", "-c", 'ip link set lo up && "$@"', "sh"]


def obstacle():
    """Why there can be no such place on this machine, or None."""
    if shutil.which("unshare") is None:
        cause = "there is no `unshare`"
    elif (probe := subprocess.run([*_ENTER, "true"], capture_output=True, text=True)).returncode:
        cause = probe.stderr.strip()
    else:
        return None
    return f"Ray is started only in a network namespace of its own, and none can be made: {cause}"


def in_isolation(*arguments, **options):
    """Run Python there. The options are those of `subprocess.run`."""
    # A short path, because Ray puts its sockets below it.
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").touch()
        paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "PYTHONPATH": os.pathsep.join(paths),
        }
        return subprocess.run([*_ENTER, sys.executable, *map(str, arguments)], env=variables, **options)
