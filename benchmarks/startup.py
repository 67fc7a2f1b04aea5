"""Measures what a user waits for: start-up, the one-time compile, `act`, and the time from a command to a solved task.

All run in fresh processes. Except for `solve`, times are by the clock, so run it on a quiet machine.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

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


def cpu_seconds(command: list[str]) -> tuple[float, str]:
    """On one thread they are what a user waits for, and other work on the machine adds less to them."""
    before = os.times()
    output, after = clock(command)[1], os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system, output


def seconds_until(line: str, command: list[str]) -> float:
    """Until the command writes a line that begins so."""
    with tempfile.TemporaryDirectory() as folder:
        started, output = time.perf_counter(), {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, env=one_thread(), cwd=folder, text=True, **output) as process:
            if not any(each.startswith(line) for each in process.stdout):
                raise SystemExit(f"{command} failed.")
            seconds = time.perf_counter() - started
            process.kill()
    return seconds


def first_step(rounds: int) -> None:
    """A run's header, whose last line begins with "Run", comes just before its first step."""
    python, done = [sys.executable, "-u", "-c"], "; print('Run')"
    train = [sys.executable, "-m", "rollick", "train", "CartPole-v1"]
    with tempfile.TemporaryDirectory() as folder:
        clock([*train, "--steps", "1000", "--algo", "ppo", "--out", run := f"{folder}/run"])
        act = f"import rollick; rollick.load({run!r}).act([0] * 4)"
        commands = {
            "The same, without its exit": [*python, "import torch" + done],
            "`rollick train CartPole-v1`, to its first step": train,
            "With `--algo ppo`": [*train, "--algo", "ppo"],
            "`rollick.load` and the first action": [
                *python,
                act + done,
            ],
        }
        sides = {'`python -c "import torch"`': lambda: clock([*python, "import torch"])[0]}
        sides |= {name: partial(seconds_until, "Run", command) for name, command in commands.items()}
        times = in_turns(list(sides.values()), rounds)
    print("| | Seconds | Ratio |\n|---|---|---|")
    for name, seconds in zip(sides, times, strict=True):
        print(f"| {name} | {seconds:.2f} | {seconds / times[0]:.2f} |")


def in_turns(sides: list[Callable[[], float]], rounds: int) -> list[float]:
    """Medians, after a round that fills the caches."""
    _, *results = ([side() for side in sides] for _ in range(1 + rounds))
    return [statistics.median(each) for each in zip(*results, strict=True)]


def median_seconds(command: list[str]) -> float:
    return in_turns([lambda: clock(command)[0]], 3)[0]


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
            runs = [cpu_seconds([*command, f"seed={seed}"]) for seed in range(1, seeds + 1)]
            scores = [float(out.split("Mean return ")[1].split()[0].replace(",", "")) for _, out in runs]
            pairs = zip(runs, scores, strict=True)
            cells.append(" / ".join(f"{run[0]:.1f}" + " (unsolved)" * (score < target) for run, score in pairs))
        print(f"| {env} to {target} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["first", "start", "solve"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    arguments = parser.parse_args()
    if arguments.what == "first":
        first_step(arguments.rounds)
    elif arguments.what == "start":
        start()
    else:
        solve(arguments.seeds, arguments.tasks)
