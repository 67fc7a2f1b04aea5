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
from collections.abc import Iterator
from pathlib import Path

from workloads import WORKLOADS, Workload

HERE = Path(__file__).parent
PEERS = HERE.parent / ".venv-peers"
_UNWANTED = ("OPENBLAS_", "PYTHONDONTWRITEBYTECODE")
_AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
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
    side, variables = ("rollick", one_thread() | _AVX2) if side == "avx2" else (side, one_thread())
    command = [python_for(side), str(HERE / f"side_{side}.py"), workload, str(seconds)]
    done = subprocess.run(command + overrides * (side == "rollick"), env=variables, capture_output=True, text=True)
    if done.returncode:
        print(f"{side} could not run {workload}:\n{done.stderr[-1500:]}", file=sys.stderr)
        return None
    return json.loads(done.stdout.splitlines()[-1])


def rows(workload: Workload, speed: dict[str, float], memory: dict[str, float]) -> Iterator[list[str]]:
    """One for each peer that ran. The AVX2 cell is a ratio to that peer, or with no peer a speed."""
    ours, narrow = speed["rollick"], [speed["avx2"]] if "avx2" in speed else []
    peers = [peer for peer in workload.goals if peer in speed]
    if not peers:
        yield [f"{ours:,.0f}", "", "", "", f"{memory['rollick']:.0f}", *(f"{each:,.0f}" for each in narrow)]
    for peer in peers:
        yield [
            f"{ours:,.0f}",
            f"{NAMES[peer]} {speed[peer]:,.0f}",
            f"**{ours / speed[peer]:.3g}**",
            str(workload.goals[peer]),
            f"{memory['rollick']:.0f} / {memory[peer]:.0f}",
            *(f"{each / speed[peer]:.3g}" for each in narrow),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="NAME=VALUE", help="settings for Rollick's side")
    parser.add_argument("--only", default="*", help="patterns for workloads, such as '*compiled,dqn-cartpole'")
    parser.add_argument("--seconds", type=float, default=3, help="CPU seconds per side and round (%(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--avx2", action="store_true", help="also run Rollick compiled for an x86 without AVX-512")
    arguments = parser.parse_args()
    headings = ["Workload", "Rollick", "Peer", "Ratio", "Goal", "MB, Rollick / peer", *["With AVX2"] * arguments.avx2]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name, workload in WORKLOADS.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in arguments.only.split(",")):
            continue
        sides = ["rollick", *["avx2"] * arguments.avx2, *([] if arguments.alone else workload.goals)]
        rounds = [
            {side: run(side, name, arguments.seconds, arguments.overrides) for side in sides}
            for _ in range(arguments.rounds)
        ]
        found = {side: [result for each in rounds if (result := each[side])] for side in sides}
        speed, memory = (
            {side: statistics.median(each[key] for each in results) for side, results in found.items() if results}
            for key in ("speed", "megabytes")
        )
        for cells in rows(workload, speed, memory) if "rollick" in speed else ():
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
