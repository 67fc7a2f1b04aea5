"""Runs the speed workloads beside the peers, and prints the ratios.

A figure is steps per CPU second of whole training on one thread, after warm-up. Each side runs in a process of its
own, in turns, and the median of the rounds counts. The peers are installed into .venv-peers on first use.
"""

import argparse
import fnmatch
import json
import os
import statistics
import subprocess
import sys
import venv
from pathlib import Path

from workloads import WORKLOADS

HERE = Path(__file__).parent
PEERS = HERE.parent / ".venv-peers"
_UNWANTED = ("OPENBLAS_", "PYTHONDONTWRITEBYTECODE")
NAMES = {"sb3": "SB3", "rejax": "rejax", "rltools": "rl-tools"}


def python_for(side: str) -> str:
    if side == "rollick":
        return sys.executable
    python, requirements = PEERS / "bin" / "python", HERE / "peers" / "requirements.txt"
    if not (PEERS / requirements.name).exists():
        venv.create(PEERS, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", requirements], check=True)
        (PEERS / requirements.name).write_text(requirements.read_text())
    return str(python)


def one_thread() -> dict[str, str]:
    """The environment for both sides. A forced OpenBLAS core type can halve speed; no bytecode slows a start."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_UNWANTED)}
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    return variables | threads | {"XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"}


def run(side: str, workload: str, seconds: float, overrides: list[str]) -> dict[str, float] | None:
    command = [python_for(side), str(HERE / f"side_{side}.py"), workload, str(seconds)]
    done = subprocess.run(command + overrides * (side == "rollick"), env=one_thread(), capture_output=True, text=True)
    if done.returncode:
        print(f"{side} could not run {workload}:\n{done.stderr[-1500:]}", file=sys.stderr)
        return None
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="NAME=VALUE", help="settings for Rollick's side")
    parser.add_argument("--only", default="*", help="patterns for workloads, such as '*compiled,dqn-cartpole'")
    parser.add_argument("--seconds", type=float, default=3, help="CPU seconds per side and round (%(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    arguments = parser.parse_args()
    print("| Workload | Rollick | Peer | Ratio | Goal | MB, Rollick / peer |\n|---|---|---|---|---|---|")
    for name, workload in WORKLOADS.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in arguments.only.split(",")):
            continue
        sides = ["rollick", *([] if arguments.alone else workload.goals)]
        rounds = [
            {side: run(side, name, arguments.seconds, arguments.overrides) for side in sides}
            for _ in range(arguments.rounds)
        ]
        found = {side: [result for each in rounds if (result := each[side])] for side in sides}
        speed, memory = (
            {side: statistics.median(each[key] for each in results) for side, results in found.items() if results}
            for key in ("speed", "megabytes")
        )
        if "rollick" not in speed:
            continue
        if len(speed) == 1:
            print(f"| `{name}` | {speed['rollick']:,.0f} | | | | {memory['rollick']:.0f} |", flush=True)
        for peer in list(speed)[1:]:
            print(
                f"| `{name}` | {speed['rollick']:,.0f} | {NAMES[peer]} {speed[peer]:,.0f} "
                f"| **{speed['rollick'] / speed[peer]:.3g}** | {workload.goals[peer]} "
                f"| {memory['rollick']:.0f} / {memory[peer]:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
