"""How near self-play comes to an equilibrium: `python benchmarks/equilibrium.py kuhn leduc rps --seeds 1 2 3`.

Each task trains for its CPU seconds, or until it has reached its aim or, with --floor, its floor.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pyspiel
from gymnasium import spaces
from pettingzoo import ParallelEnv

import rollick
from rollick.evaluation.equilibrium import exact_exploitability
from rollick.settings import parse_overrides


class DoubleRock(ParallelEnv):
    """Rock-paper-scissors in which rock's win pays double. At the equilibrium, paper is played half of the time."""

    PAYS = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])
    metadata: ClassVar = {"name": "double_rock"}
    possible_agents: ClassVar = ["left", "right"]

    def observation_space(self, agent: str) -> spaces.Box:
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent: str) -> spaces.Discrete:
        return spaces.Discrete(3)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], ...]:
        self.agents = list(self.possible_agents)
        return self._each(np.ones(1, np.float32)), self._each({})

    def step(self, actions: dict[str, int]) -> tuple[dict[str, Any], ...]:
        pay, self.agents = float(self.PAYS[actions["left"], actions["right"]]), []
        rewards = {"left": pay, "right": -pay}
        return self._each(np.ones(1, np.float32)), rewards, self._each(True), self._each(False), self._each({})

    def _each(self, value: Any) -> dict[str, Any]:
        return dict.fromkeys(self.possible_agents, value)


def poker(name: str) -> Callable[[rollick.Policy], float]:
    return lambda policy: exact_exploitability(pyspiel.load_game(name), [policy] * 2, [True] * 2)


def distance(policy: rollick.Policy) -> float:
    """The total variation distance from the equilibrium."""
    return np.abs(policy.probabilities(np.ones(1, np.float32)) - [0.25, 0.5, 0.25]).sum() / 2


#: The environment, its measure, the CPU seconds, the floor and the aim.
TASKS = {
    "kuhn": ("openspiel:kuhn_poker", poker("kuhn_poker"), 60, 0.02, 0.005),
    "leduc": ("openspiel:leduc_poker", poker("leduc_poker"), 600, 0.15, 0.06),
    "rps": (DoubleRock, distance, 10, 0.05, 0.01),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--seconds", type=float, help="In place of each task's own.")
    parser.add_argument("--floor", action="store_true")
    parser.add_argument("--set", nargs="*", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    for name in arguments.tasks:
        env, measure, seconds, floor, aim = TASKS[name]
        seconds, enough = arguments.seconds or seconds, floor if arguments.floor else aim
        for seed in arguments.seeds:
            settings = {"report_every": 10_000, "max_time": "10h"} | parse_overrides(arguments.set)
            with rollick.Trainer(env, seed=seed, **settings) as trainer:
                reports, spent, figures = trainer.iterate(10**10), 0.0, []
                # Two figures in a row, so that a policy which only passes by does not count.
                while spent < seconds and (len(figures) < 2 or max(figures[-2:]) > enough):
                    until = max(1.2 * spent, spent + seconds / 30)
                    while spent < min(until, seconds):
                        began = time.process_time()
                        next(reports)
                        spent += time.process_time() - began
                    figures.append(measure(trainer.policy))
                    print(
                        f"{name}, seed {seed}: {figures[-1]:.3f} after {spent:.0f} s, {trainer.steps:,} steps",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
