"""Shows where the time of each speed workload goes, in CPU microseconds per step, in the quickest of a few rounds.

Its limit is the environment's own cost, plus its updates' matrix products at the speed of a large one on this machine.
"""

import argparse
import os
import sys
import time
import timeit
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from side_rollick import make_trainer, warm_up
from speed import AVX2, chosen, one_thread
from workloads import WORKLOADS, Workload

from rollick.engine import Engine, Loop, set_threads

_RESTARTED = "BREAKDOWN_RESTARTED"


def peak_flops() -> float:
    """The better of BLAS and the tape on a product that fits in the cache."""
    set_threads(1)
    square = np.ones((192, 192), np.float32)
    program = Engine().record(lambda batch: {"c": batch["a"] @ batch["b"]}, {"a": square, "b": square})
    runs: list[Callable[[], Any]] = [program.run, lambda: square @ square]
    return 2 * 192**3 / min(min(timeit.repeat(run, number=2, repeat=500)) / 2 for run in runs)


class Clock:
    """Adds up the time of the functions that it wraps."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()

    def wrap(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            started = time.thread_time()
            result = function(*arguments)
            self.seconds[name] += time.thread_time() - started
            return result

        return timed


def compiled_tick_seconds(worlds: Any) -> float:
    """Timed by itself. A game's ticks are left under acting, since they need legal moves."""
    loop = Loop([worlds.routine])
    return min(timeit.repeat(lambda: loop.run(200), number=1, repeat=10)) / 200 if len(worlds.seats) == 1 else 0.0


def breakdown(workload: Workload, rounds: int, peak: float) -> list[float]:
    trainer: Any = make_trainer(workload, report_every=workload.chunk)
    reports, learner, clock = trainer.iterate(), trainer.roster.learning[0].learner, Clock()
    trainer.engine.verify = lambda: True  # it thins out over a run, and would loom large in so short a one
    warm_up(workload, lambda: next(reports))
    trainer.stage.collect, learner.learn = (
        clock.wrap("collect", trainer.stage.collect),
        clock.wrap("learn", learner.learn),
    )
    worlds = trainer.stage.worlds
    if worlds.routine is None:
        worlds.step = clock.wrap("step", worlds.step)
    optimizer = next(part for name, part in learner.parts().items() if name.startswith("optimizer"))

    def counts() -> tuple[int, int, int]:
        """RMSprop counts no gradient steps, but A2C takes one per update."""
        return (
            trainer.steps,
            trainer.stage.ticks,
            optimizer.state_dict()["steps"].item() or trainer.session.loop.updates,
        )

    def one_round() -> tuple[float, list[int], Counter[str]]:
        clock.seconds, before, started = Counter(), counts(), time.thread_time()
        while (spent := time.thread_time() - started) < 0.1:
            next(reports)
        return spent, [now - then for now, then in zip(counts(), before, strict=True)], clock.seconds

    measured = [one_round() for _ in range(rounds)]
    total, (steps, ticks, updates), seconds = min(measured, key=lambda each: each[0] / each[1][0])
    collecting, learning = seconds["collect"], seconds["learn"]
    learned = [program for program in trainer.engine.programs if program.name.startswith("update")]
    timings = [timing for program in learned for timing in program.profile(1)]
    environment = seconds["step"] if worlds.routine is None else compiled_tick_seconds(worlds) * ticks
    products = 2 * sum(each.multiplications for each in timings) * updates / peak
    parts = environment, collecting - environment, learning, total - collecting - learning, environment + products
    return [*(1e6 * each / steps for each in (total, *parts)), total / parts[-1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="*", help="patterns for workloads")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--avx2", action="store_true", help="hold everything to AVX2, on an x86 processor")
    arguments = parser.parse_args()
    if _RESTARTED not in os.environ:  # libraries read these variables as they are imported
        variables = one_thread() | (AVX2 if arguments.avx2 else {}) | {_RESTARTED: "1"}
        os.execve(sys.executable, [sys.executable, *sys.argv], variables)
    peak = peak_flops()
    print(f"The peak is {peak / 1e9:.0f} GFLOP/s.\n")
    headings = ["Total", "Environment", "Acting", "Learning", "Trainer", "Limit", "Over the limit"]
    print(f"| Workload | {' | '.join(headings)} |\n{'|---' * (len(headings) + 1)}|")
    for name in chosen(arguments.only):
        figures = breakdown(WORKLOADS[name], arguments.rounds, peak)
        cells = (f"{each:,.0f}" if each >= 100 else f"{each:.2f}" for each in figures)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
