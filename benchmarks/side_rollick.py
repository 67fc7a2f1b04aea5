"""Rollick's side of the speed benchmark."""

import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from workloads import SEARCHES, Workload, measure

import rollick
from rollick.search.searches import GumbelSearch
from rollick.settings import parse_overrides


def make_trainer(workload: Workload, **more: Any) -> rollick.Trainer:
    """With the normalisers off, since the peers have none by default."""
    settings = {"n_envs": workload.n_envs, "normalize_observations": False, **workload.settings, **workload.ours}
    settings |= {"threads": 1, "workers": 0}
    if workload.algo in ("ppo", "a2c"):
        settings["normalize_rewards"] = False
    if "ConnectFour" in workload.env:
        settings["encoder"] = "flatten"
        settings["picture_codes"] = 0
        settings["self_play"] = {"window": 5, "at_once": 5, "mirror": 0, "snapshot_every": 4096}
    if workload.algo == "dqn":
        settings["exploration_steps"] = 1000
    return rollick.Trainer(workload.env, workload.algo, preset=False, adapt=False, steps=10**9, **settings | more)


def warm_up(workload: Workload, chunk: Callable[[], Any]) -> None:
    """Until the pool is full and the first checks of the tapes have gone by. Slow workloads need only one chunk."""
    for _ in range(8 if workload.chunk > 1024 else 1):
        chunk()


def stepper(trainer: rollick.Trainer, workload: Workload) -> Callable[[], int]:
    """Warms up. Each call of the result trains up to the next report, and returns the number of moves."""
    reports, game = trainer.iterate(), len(trainer.stage.seats) > 1

    def moves() -> int:
        return trainer.stage.ticks * workload.n_envs if game else trainer.steps

    def advance() -> int:
        before = moves()
        next(reports)
        return moves() - before

    warm_up(workload, advance)
    return advance


def searcher(trainer: rollick.Trainer, workload: Workload) -> Callable[[], int]:
    """Each call of the result searches every game once, and returns the number of simulations."""
    games, simulations, seeds = workload.n_envs, workload.settings["simulations"], itertools.count()
    trainer.stage.worlds.reset()
    simulator = trainer.stage.worlds.simulator(games, games * (simulations + 1))
    search = GumbelSearch(simulator, trainer.policy, trainer.engine)

    def advance() -> int:
        search.program.prepare()
        search.run(np.arange(games), simulations, next(seeds), explore=True)
        return games * simulations

    warm_up(workload, advance)
    return advance


def side(workload: Workload) -> Callable[[], int]:
    trainer = make_trainer(workload, report_every=workload.chunk, **parse_overrides(sys.argv[2:]))
    return (searcher if workload in SEARCHES.values() else stepper)(trainer, workload)


if __name__ == "__main__":
    measure(side)
