"""Measures how the time per step changes with ten times the run, the environments, the replay or the pool.

`cores` sets a run that takes what is free against one that keeps to one core. It reads the clock.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import psutil
from side_rollick import make_trainer, stepper
from workloads import WORKLOADS, Workload

from rollick.cores import count_cores
from rollick.settings import parse_overrides

Advance = Callable[[], int]

_POOL = {"at_once": 5, "mirror": 0, "snapshot_every": 4096}
_TO_SETTLE = 12  # seconds, in which a run finds the free cores and starts its workers
_EIGHT = {"n_steps": 256, "batch_size": 256, "n_epochs": 10}
_WORKLOADS = WORKLOADS | {
    f"ppo-{name.lower()}-8": Workload(f"{name}-v5", "ppo", {}, 8, _EIGHT) for name in ("HalfCheetah", "Ant", "Humanoid")
}
_SHARED = ["sac-pendulum", "ppo-pong", "ppo-halfcheetah-8", "ppo-ant-8", "ppo-humanoid-8"]


def started(name: str, steps: int = 0, **settings: Any) -> Advance:
    """A workload that has trained for at least so many steps."""
    workload = _WORKLOADS[name]
    workload = replace(workload, n_envs=settings.pop("n_envs", workload.n_envs))
    trainer = make_trainer(workload, report_every=workload.chunk, **settings)
    advance = stepper(trainer, workload)
    while trainer.steps < steps:
        advance()
    return advance


def microseconds(advance: Advance, clock: Callable[[], float] = time.process_time, seconds: float = 0.5) -> float:
    steps, began = 0, clock()
    while (spent := clock() - began) < seconds:
        steps += advance()
    return 1e6 * spent / steps


def in_turns(sides: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    return [statistics.median(each) for each in zip(*([side() for side in sides] for _ in range(rounds)), strict=True)]


def full_replay(size: int, **settings: Any) -> Advance:
    return started("dqn-cartpole", size + 20_000, buffer_size=size, learning_starts=size, **settings)


def level(rounds: int) -> None:
    cases: dict[str, tuple[Callable[[int], Advance], int]] = {
        "Steps so far, in `ppo-wide-compiled`": (lambda size: started("ppo-wide-compiled", size), 1_000_000),
        "Python environments, in `ppo-cartpole-wide`": (lambda size: started("ppo-cartpole-wide", n_envs=size), 64),
        "Compiled worlds, in `ppo-wide-compiled`": (lambda size: started("ppo-wide-compiled", n_envs=size), 64),
        "A full replay, in `dqn-cartpole`": (full_replay, 100_000),
        "The same, prioritised": (lambda size: full_replay(size, prioritized_replay=True), 100_000),
        "A full pool, in `selfplay-connect4`": (
            lambda size: started("selfplay-connect4", 5 * 4096 * size, self_play=_POOL | {"window": size}),
            5,
        ),
    }
    print("| What grows | From | µs per step | At ten times | Ratio |\n|---|---|---|---|---|")
    for name, (make, size) in cases.items():
        runs = [make(size), make(10 * size)]
        small, large = in_turns([partial(microseconds, run) for run in runs], rounds)
        print(f"| {name} | {size:,} | {small:.1f} | {large:.1f} | {large / small:.2f} |", flush=True)


def memory() -> None:
    advance, steps = started("ppo-cartpole"), 0
    for target in (100_000, 1_000_000):
        while steps < target:
            steps += advance()
        print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10:.0f} MB after {target:,} steps")


def cores(rounds: int, names: Sequence[str], overrides: Sequence[str]) -> None:
    unpinned = {"threads": None, "workers": None} | parse_overrides(overrides)
    print("| Workload | One core | By default | Ratio | CPU time |\n|---|---|---|---|---|")
    for name in names:
        sides = [partial(by_the_clock, started(name, **settings)) for settings in ({}, unpinned)]
        (one, one_cpu), (many, many_cpu) = settled_in_turns(sides, rounds)
        figures = f"{1e6 / one:,.0f} | {1e6 / many:,.0f} | **{one / many:.2f}** | {many_cpu / one_cpu:.2f}"
        print(f"| `{name}` | {figures} |", flush=True)


def by_the_clock(advance: Advance, seconds: float = 1) -> tuple[float, float]:
    """Microseconds per step: by the clock, and of this process and its workers."""

    def now() -> np.ndarray:
        workers = sum(sum(each.cpu_times()[:2]) for each in psutil.Process().children())
        return np.array([time.perf_counter(), time.process_time() + workers])

    steps, began = 0, now()
    while time.perf_counter() - began[0] < seconds:
        steps += advance()
    return tuple(1e6 * (now() - began) / steps)


def settled_in_turns(sides: Sequence[Callable[..., tuple[float, float]]], rounds: int) -> np.ndarray:
    sides[-1](_TO_SETTLE)
    return np.median([[side() for side in sides] for _ in range(rounds)], 0)


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for other in others:
            other.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["level", "memory", "cores"])
    parser.add_argument("overrides", nargs="*", metavar="NAME=VALUE", help="for cores: settings to try")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--only", nargs="+", default=_SHARED, help="for cores: the workloads")
    parser.add_argument("--busy", action="store_true", help="for cores: keep every core busy with other work")
    arguments = parser.parse_args()
    if arguments.what == "memory":
        memory()
    elif arguments.what == "level":
        level(arguments.rounds)
    else:
        with busy_cores(count_cores() * arguments.busy):
            cores(arguments.rounds, arguments.only, arguments.overrides)
