"""Measures what a user waits for: start-up, the one-time compile, `act`, and the time from a command to a solved task.

Times are by the clock, in fresh processes, so run it on a quiet machine.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time

from speed import HERE, one_thread, python_for

FIRST_UPDATE = {
    "rollick": "import rollick; rollick.Trainer('CartPole-v1', adapt=False, n_steps=64, out=True).train(64)",
    "sb3": "import stable_baselines3 as sb3; sb3.PPO('MlpPolicy', 'CartPole-v1', n_steps=64).learn(64)",
}
ACT = {
    "rollick": "import rollick; act = rollick.Trainer('CartPole-v1', adapt=False).policy.act",
    "sb3": "import stable_baselines3 as sb3, functools; "
    "act = functools.partial(sb3.PPO('MlpPolicy', 'CartPole-v1').predict, deterministic=True)",
}
TIME_ACT = """
import numpy, time, timeit
observation = numpy.zeros(4, numpy.float32)
print(min(timeit.repeat(lambda: act(observation), timer=time.process_time, number=3000, repeat=4)) / 3000 * 1e6)
"""
#: The mean return of 10 deterministic episodes that counts as solved, and the steps between such evaluations.
TASKS = {"CartPole-v1": (475, 2048), "Pendulum-v1": (-200, 8192), "LunarLander-v3": (200, 32768)}


def clock(command: list[str], **variables: str) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        done = subprocess.run(command, env=one_thread() | variables, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - started, done.stdout


def median_seconds(command: list[str], times: int = 3) -> float:
    clock(command)
    return statistics.median(clock(command)[0] for _ in range(times))


def start() -> None:
    first = {side: median_seconds([python_for(side), "-c", code]) for side, code in FIRST_UPDATE.items()}
    with tempfile.TemporaryDirectory() as cache:
        cold = clock([sys.executable, "-c", FIRST_UPDATE["rollick"]], NUMBA_CACHE_DIR=cache)[0]
    act = {side: float(clock([python_for(side), "-c", code + TIME_ACT])[1]) for side, code in ACT.items()}
    print("| | Rollick | SB3 |\n|---|---|---|")
    print(f"| A script's start to its end, with one update | {first['rollick']:.1f} s | {first['sb3']:.1f} s |")
    print(f"| The one-time compile | {cold - first['rollick']:.0f} s | |")
    print(f"| `--help` | {median_seconds([sys.executable, '-m', 'rollick', '--help']):.2f} s | |")
    print(f"| One action from the default policy | {act['rollick']:.1f} µs | {act['sb3']:.0f} µs |")


def solve(seeds: int, tasks: list[str]) -> None:
    print("| Task | Rollick, seconds for each seed | SB3 |\n|---|---|---|")
    for env in tasks:
        target, every = TASKS[env]
        ours = [sys.executable, "-m", "rollick", "train", env, "--algo", "ppo"]
        ours += [f"target_return={target}", f"eval_every={every}"]
        theirs = [python_for("sb3"), str(HERE / "solve_sb3.py"), env, str(target), str(every)]
        cells = []
        for command in (ours, theirs):
            runs = [clock([*command, f"seed={seed}"]) for seed in range(1, seeds + 1)]
            scores = [float(out.split("Mean return ")[1].split()[0].replace(",", "")) for _, out in runs]
            pairs = zip(runs, scores, strict=True)
            cells.append(" / ".join(f"{run[0]:.1f}" + " (unsolved)" * (score < target) for run, score in pairs))
        print(f"| {env} to {target} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["start", "solve"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    arguments = parser.parse_args()
    if arguments.what == "start":
        start()
    else:
        solve(arguments.seeds, arguments.tasks)
