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
    """Adds up the time of the functions that it wraps, less what it takes to read the clock."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self._reading = min(timeit.repeat(time.thread_time, number=100)) / 100

    def wrap(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            started = time.thread_time()
            result = function(*arguments)
            self.seconds[name] += time.thread_time() - started - self._reading
            return result

        return timed


def compiled_tick_seconds(worlds: Any) -> float:
    """Timed by itself. A game's ticks are left under acting, since they need legal moves."""
    loop = Loop([worlds.routine])
    return min(timeit.repeat(lambda: loop.run(200), number=1, repeat=10)) / 200 if len(worlds.seats) == 1 else 0.0


def breakdown(workload: Workload, rounds: int, peak: float) -> list[float]:
    trainer: Any = make_trainer(workload, report_every=workload.chunk)
    reports, learner, worlds = trainer.iterate(), trainer.roster.learning[0].learner, trainer.stage.worlds
    trainer.engine.verify = lambda: True  # it thins out over a run, and would loom large in so short a one
    warm_up(workload, lambda: next(reports))
    optimizer, clock = next(part for name, part in learner.parts().items() if name.startswith("optimizer")), Clock()

    def counts() -> Counter[str]:
        """RMSprop counts no gradient steps, but A2C takes one per update."""
        updates = optimizer.state_dict()["steps"].item() or trainer.session.loop.updates
        return Counter(ticks=trainer.stage.ticks, updates=updates) + clock.seconds

    def per_step() -> dict[str, float]:
        before, steps, started = counts(), trainer.steps, time.thread_time()
        while (spent := time.thread_time() - started) < 0.1:
            next(reports)
        return {name: each / (trainer.steps - steps) for name, each in dict(counts() - before, total=spent).items()}

    total = min(per_step()["total"] for _ in range(rounds))  # before the clock adds to it
    learner.learn = clock.wrap("learning", learner.learn)
    if worlds.routine is None:
        worlds.step = clock.wrap("environment", worlds.step)
    parts = min((per_step() for _ in range(rounds)), key=lambda each: each["total"])
    environment = parts["environment"] if worlds.routine is None else compiled_tick_seconds(worlds) * parts["ticks"]
    updates = [program for program in trainer.engine.programs if program.name.startswith("update")]
    multiplications = sum(timing.multiplications for program in updates for timing in program.profile(1))
    limit = environment + 2 * multiplications * parts["updates"] / peak
    trainer.close()
    seconds = total, environment, parts["learning"], total - environment - parts["learning"], limit
    return [*(1e6 * each for each in seconds), total / limit]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="*", help="patterns for workloads")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--avx2", action="store_true", help="hold everything to AVX2, on an x86 processor")
    arguments = parser.parse_args()
    if _RESTARTED not in os.environ:  # libraries read these variables as they are imported
        variables = one_thread() | (AVX2 if arguments.avx2 else {}) | {_RESTARTED: "1"}
        os.execve(sys.executable, [sys.executable, *sys.argv], variables)
    peak = peak_flops()
    print(f"The peak is {peak / 1e9:.0f} GFLOP/s.\n")
    headings = ["Total", "Environment", "Learning", "The rest", "Limit", "Over the limit"]
    print(f"| Workload | {' | '.join(headings)} |\n{'|---' * (len(headings) + 1)}|")
    for name, workload in chosen(WORKLOADS, arguments.only, arguments.avx2).items():
        figures = breakdown(workload, arguments.rounds, peak)
        cells = (f"{each:,.0f}" if each >= 100 else f"{each:.2f}" for each in figures)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
