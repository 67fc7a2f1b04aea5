"""Runs the speed workloads beside the peers, and prints the ratios.

A figure is steps per CPU second of whole training on one thread, after warm-up. Each side has a process of its own.
They train in short turns, so that all meet the same neighbours, and a ratio is the median over the rounds. The peers
are installed into .venv-peers on first use.
"""

import argparse
import fnmatch
import os
import statistics
import subprocess
import sys
import venv
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from workloads import RESULT, SEARCHES, WORKLOADS, Workload

HERE = Path(__file__).parent
PEERS = HERE.parent / ".venv-peers"
_XLA = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
_UNWANTED = ("OPENBLAS_", "PYTHONDONTWRITEBYTECODE")
#: What holds each library to the vectors that most laptops have.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "RL_TOOLS_COMPILER": str(HERE / "peers" / "c++-avx2"),
    "XLA_FLAGS": f"--xla_cpu_max_isa=AVX2 {_XLA}",
}
NAMES = {"sb3": "SB3", "rejax": "rejax", "rltools": "rl-tools", "mctx": "mctx", "eager": "eager"}


def python_for(side: str) -> str:
    if side == "rollick":
        return sys.executable
    python, requirements = PEERS / "bin" / "python", HERE / "peers" / "requirements.txt"
    installed = PEERS / requirements.name
    if not installed.exists() or installed.read_text() != requirements.read_text():
        venv.create(PEERS, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", requirements], check=True)
        installed.write_text(requirements.read_text())
    return str(python)


def one_thread() -> dict[str, str]:
    """The environment for both sides. A forced OpenBLAS core type can halve speed; no bytecode slows a start."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_UNWANTED)}
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    return variables | threads | {"XLA_FLAGS": _XLA}


def started(side: str, workload: str, overrides: list[str], avx2: bool) -> subprocess.Popen[str]:
    if side == "eager":
        side, overrides = "rollick", [*overrides, "engine=eager"]
    command = [python_for(side), str(HERE / f"side_{side}.py"), workload, *overrides * (side == "rollick")]
    variables = one_thread() | (AVX2 if avx2 else {})
    return subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)


def turn(process: subprocess.Popen[str], seconds: float) -> tuple[float, float]:
    """The side's speed, and its megabytes."""
    assert process.stdin and process.stdout
    print(seconds, file=process.stdin)
    for line in process.stdout:
        if line.startswith(RESULT):
            speed, megabytes = line.removeprefix(RESULT).split()
            return float(speed), float(megabytes)
    raise ChildProcessError(f"{process.args!r} failed.")


def rows(turns: dict[str, list[tuple[float, float]]]) -> Iterator[list[str]]:
    speeds = {side: [speed for speed, _ in own] for side, own in turns.items()}
    ours, memory = speeds.pop("rollick"), turns["rollick"][-1][1]
    if not speeds:
        yield [f"{statistics.median(ours):,.0f}", "", "", f"{memory:.0f}"]
    for peer, theirs in speeds.items():
        ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
        yield [
            f"{statistics.median(ours):,.0f}",
            f"{NAMES[peer]} {statistics.median(theirs):,.0f}",
            f"**{statistics.median(ratios):.3g}** ({min(ratios):.3g} to {max(ratios):.3g})",
            f"{memory:.0f} / {turns[peer][-1][1]:.0f}",
        ]


def chosen(workloads: dict[str, Workload], patterns: str, avx2: bool) -> dict[str, Workload]:
    """AVX2 has no bfloat16."""
    names = [name for name in workloads if any(fnmatch.fnmatch(name, pattern) for pattern in patterns.split(","))]
    return {name: workloads[name] for name in names if not (avx2 and name.endswith("bf16"))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="NAME=VALUE", help="settings for Rollick's side")
    parser.add_argument("--only", default="*", help="patterns for workloads, such as '*compiled,dqn-cartpole'")
    parser.add_argument("--seconds", type=float, default=0.5, help="CPU seconds of a turn, at least (%(default)s)")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2, on an x86 processor")
    arguments = parser.parse_args()
    print(f"| Workload | Rollick | Peer | Ratio | MB, Rollick / peer |\n{'|---' * 5}|")
    for name, workload in chosen(WORKLOADS | SEARCHES, arguments.only, arguments.avx2).items():
        processes: dict[str, subprocess.Popen[str]] = {}
        with ExitStack() as stack:
            try:
                for side in ("rollick", *([] if arguments.alone else workload.peers)):
                    processes[side] = stack.enter_context(started(side, name, arguments.overrides, arguments.avx2))
                    turn(processes[side], 1e-3)  # its start-up, and a chunk of warm-up
                rounds = [
                    [turn(each, arguments.seconds) for each in processes.values()] for _ in range(arguments.rounds)
                ]
            except ChildProcessError as failure:
                print(failure, file=sys.stderr)
                continue
        for cells in rows(dict(zip(processes, map(list, zip(*rounds, strict=True)), strict=True))):
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
