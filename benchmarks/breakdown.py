"""Shows where the time of each speed workload goes, in microseconds per step. It reads the clock, so run it alone.

Its limit is the environment's own cost, plus its matrix products at the speed of a large one on this machine.
"""

import argparse
import fnmatch
import time
import timeit
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from side_rollick import make_trainer, warm_up
from workloads import WORKLOADS, Workload

from rollick.engine import Engine, Loop, set_threads


def peak_flops() -> float:
    """The better of BLAS and the tape on a product that fits in the cache."""
    set_threads(1)
    square = np.ones((192, 192), np.float32)
    program = Engine().record(lambda batch: {"c": batch["a"] @ batch["b"]}, {"a": square, "b": square})
    runs: list[Callable[[], Any]] = [program.run, lambda: square @ square]
    return 2 * 192**3 / min(min(timeit.repeat(run, number=20, repeat=20)) / 20 for run in runs)


class Clock:
    """Adds up the time of the functions that it wraps."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()

    def wrap(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments)
            self.seconds[name] += time.perf_counter() - started
            return result

        return timed


def compiled_tick_seconds(worlds: Any) -> float:
    """Timed by itself. A game's ticks are left under acting, since they need legal moves."""
    loop = Loop([worlds.routine])
    return timeit.timeit(lambda: loop.run(2000), number=1) / 2000 if len(worlds.seats) == 1 else 0.0


def breakdown(workload: Workload, seconds: float, peak: float) -> list[float]:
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

    before, started = counts(), time.perf_counter()
    while (total := time.perf_counter() - started) < seconds:
        next(reports)
    steps, ticks, updates = (now - then for now, then in zip(counts(), before, strict=True))
    collecting, learning = clock.seconds["collect"], clock.seconds["learn"]

    update: Counter[str] = Counter()
    for program in trainer.engine.programs:
        for timing in program.profile(20) if program.name.startswith("update") else ():
            update["products"] += timing.microseconds / 1e6 * updates if timing.multiplications else 0
            update["flops"] += 2 * timing.multiplications * updates
    environment = clock.seconds["step"] if worlds.routine is None else compiled_tick_seconds(worlds) * ticks
    parts = [environment, collecting - environment, update["products"]]
    parts += [learning - update["products"], total - collecting - learning]
    limit = environment + update["flops"] / peak
    return [1e6 * each / steps for each in (total, *parts, limit)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="*", help="patterns for workloads")
    parser.add_argument("--seconds", type=float, default=2, help="for each workload (%(default)s)")
    arguments = parser.parse_args()
    peak = peak_flops()
    print(f"The peak is {peak / 1e9:.0f} GFLOP/s.\n")
    headings = ["Total", "Environment", "Inference", "Products", "Rest of update", "Trainer", "Limit"]
    print(f"| Workload | {' | '.join(headings)} |\n{'|---' * (len(headings) + 1)}|")
    for name, workload in WORKLOADS.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.only.split(",")):
            cells = (
                f"{each:,.0f}" if each >= 100 else f"{each:.2f}"
                for each in breakdown(workload, arguments.seconds, peak)
            )
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
