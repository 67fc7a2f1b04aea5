"""Sets, graphs and text: python benchmarks/sets.py jobs paths fetch door [--seeds 1 2 3] [--seconds N]

Each task is scored at intervals, until it is past its floor or its CPU seconds are spent.
 NAME=VALUE gives a setting. `fetch` and `door` need
`pip install minigrid`.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import yaml
from gymnasium import spaces

import rollick

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from sets_of_jobs import Workshop, mean_cost

#: Whether a policy is past the floor, and its figures.
Score = tuple[bool, str]


class Roads(gym.Env):
    """Drive to a goal along the roads of a random map, and pay their length. An action picks the next town.

    A town's features say only whether the car is there and whether it is the goal. Each has a road to the next on a
    random ring and to one other town, of a length from 0.1 to 1.
    """

    observation_space = spaces.Graph(spaces.MultiBinary(2), spaces.Box(0, 1, (1,)))

    def __init__(self, towns: int = 10) -> None:
        self.towns, self.action_space = towns, spaces.Discrete(towns)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        random, count = self.np_random, self.towns
        ring, linked = random.permutation(count), np.zeros((count, count), bool)
        linked[ring, np.roll(ring, 1)] = linked[ring, (ring + random.integers(1, count, count)) % count] = True
        lengths = np.triu(random.uniform(0.1, 1, (count, count)), 1)
        self.lengths = np.where(linked | linked.T, lengths + lengths.T, np.inf)
        self.links = np.argwhere(np.isfinite(self.lengths))
        self.edges = self.lengths[tuple(self.links.T)][:, None].astype(np.float32)
        (self.at, self.goal), self.moves = random.choice(count, 2, replace=False), 0
        return self._show()

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        length, self.at, self.moves = self.lengths[self.at, action], action, self.moves + 1
        observation, info = self._show()
        return observation, -length, self.at == self.goal, self.moves == self.towns, info

    def shortest(self) -> float:
        """By Bellman-Ford."""
        distance = np.where(np.arange(self.towns) == self.goal, 0, np.inf)
        for _ in range(self.towns):
            distance = np.minimum(distance, (self.lengths + distance).min(1))
        return distance[self.at]

    def _show(self) -> tuple[Any, dict[str, Any]]:
        nodes = (np.arange(self.towns)[:, None] == [self.at, self.goal]).astype(np.int8)
        return spaces.GraphInstance(nodes, self.edges, self.links), {"action_mask": np.isfinite(self.lengths[self.at])}


def score_jobs(policy: rollick.Policy) -> Score:
    def weighted_shortest(jobs: np.ndarray) -> int:
        return (jobs[:, 1] / jobs[:, 0]).argmax()

    def apparent_tardiness(jobs: np.ndarray) -> int:
        length, weight, due = jobs.T
        return (weight / length * np.exp(-np.maximum(due - length, 0) / (2 * length.mean()))).argmax()

    own, first, second = (mean_cost(rule, 200) for rule in (policy.act, weighted_shortest, apparent_tardiness))
    rules = f"weighted-shortest-first {first:.0f}, apparent tardiness cost {second:.0f}"
    return own < second, f"a cost of {own:.0f} with 20 jobs; {rules}"


def score_paths(policy: rollick.Policy) -> Score:
    env, act, driven, best, lost = Roads(20), policy.resized(20).act, 0.0, 0.0, 0
    for seed in range(300):
        (observation, info), arrived, cut = env.reset(seed=seed), False, False
        best += env.shortest()
        while not (arrived or cut):
            observation, reward, arrived, cut, info = env.step(act(observation, info["action_mask"]))
            driven -= reward
        lost += not arrived
    return driven < 1.1 * best, f"{driven / best - 1:.1%} longer than the shortest with 20 towns ({lost} of 300 lost)"


def score_mission(name: str) -> Callable[[rollick.Policy], Score]:
    def score(policy: rollick.Policy) -> Score:
        env, successes = gym.make(name), 0
        for seed in range(200):
            (observation, _), ended, cut = env.reset(seed=seed), False, False
            policy.reset()
            while not (ended or cut):
                observation, reward, ended, cut, _ = env.step(policy.act(observation))
            successes += reward > 0
        return successes >= 180, f"{successes / 200:.1%} success"

    return score


_FETCH, _DOOR = "MiniGrid-Fetch-5x5-N2-v0", "MiniGrid-GoToDoor-5x5-v0"
#: The environment, the CPU seconds, the steps between scores, and the score.
TASKS: dict[str, tuple[Any, int, int, Callable[[rollick.Policy], Score]]] = {
    "jobs": (lambda: Workshop(choices=30), 120, 50_000, score_jobs),
    "paths": (Roads, 120, 30_000, score_paths),
    "fetch": (_FETCH, 300, 80_000, score_mission(_FETCH)),
    "door": (_DOOR, 300, 40_000, score_mission(_DOOR)),
}


def train(task: str, seed: int, seconds: float | None, settings: dict[str, Any]) -> None:
    env, budget, every, score = TASKS[task]
    with rollick.Trainer(env, seed=seed, eval_share=0, **settings) as trainer:
        spent, due, start = 0.0, every, time.process_time()
        for report in trainer.iterate(time="10h"):
            if report.steps >= due:
                spent, due = spent + time.process_time() - start, due + every
                is_past, figures = score(trainer.policy)
                print(f"{task} seed {seed}, {report.steps:,} steps in {spent:.0f} s: {figures}", flush=True)
                if is_past or spent > (seconds or budget):
                    return
                start = time.process_time()


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # the figures are those of one core
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--seconds", type=float)
    arguments = parser.parse_args()
    given = {key: yaml.safe_load(value) for key, _, value in (word.partition("=") for word in arguments.words) if value}
    for task in (word for word in arguments.words if "=" not in word):
        for seed in arguments.seeds:
            train(task, seed, arguments.seconds, given)
