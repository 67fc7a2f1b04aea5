"""Measures how the time per step changes with ten times the run, the environments, the replay or the pool.

`threads` reads the clock and needs two idle cores.
"""

import argparse
import resource
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from side_rollick import make_trainer, stepper
from workloads import WORKLOADS

from rollick.engine import set_threads

Advance = Callable[[], int]

_POOL = {"at_once": 5, "mirror": 0, "snapshot_every": 4096}


def started(name: str, steps: int = 0, **settings: Any) -> Advance:
    """A workload that has trained for at least so many steps."""
    workload = WORKLOADS[name]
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
            lambda size: started("selfplay-connect4", 4096 * size, self_play=_POOL | {"window": size}),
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


def threads(rounds: int) -> None:
    def side(name: str, count: int) -> Callable[[], float]:
        advance = started(name, threads=count)

        def measured() -> float:
            set_threads(count)
            return microseconds(advance, time.perf_counter, 1)

        return measured

    print("| Workload | Steps per second | With `threads=2` | Ratio |\n|---|---|---|---|")
    for name in ("sac-pendulum", "ppo-pong"):
        one, two = in_turns([side(name, 1), side(name, 2)], rounds)
        print(f"| `{name}` | {1e6 / one:,.0f} | {1e6 / two:,.0f} | **{one / two:.2f}** |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["level", "memory", "threads"])
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    arguments = parser.parse_args()
    if arguments.what == "memory":
        memory()
    else:
        {"level": level, "threads": threads}[arguments.what](arguments.rounds)
