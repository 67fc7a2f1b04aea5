"""Learn which job to run next from days of 5 to 10 jobs, and use that on days of 20.

The observation is a Gymnasium `Sequence` with a row for each waiting job, and the action is the place of one of them.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import rollick


class Workshop(gym.Env):
    """One machine. A job has a length, a weight and the time until it is due, and costs its weight while it is late."""

    observation_space = spaces.Sequence(spaces.Box(-np.inf, np.inf, (3,), np.float32), stack=True)

    def __init__(self, fewest: int = 5, most: int = 10, choices: int | None = None) -> None:
        self.fewest, self.most = fewest, most
        self.action_space = spaces.Discrete(choices or most)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        random = self.np_random
        count = random.integers(self.fewest, self.most + 1)
        length, weight = random.uniform(1, 10, count), random.uniform(1, 5, count)
        self.jobs = np.stack([length, weight, random.uniform(0.1, 0.8, count) * length.sum()], 1)
        return self.jobs.astype(np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        spent = self.jobs[action, 0]
        cost = self.jobs[:, 1] @ np.clip(spent - self.jobs[:, 2], 0, spent)
        self.jobs = np.delete(self.jobs, action, 0) - [0, 0, spent]
        return self.jobs.astype(np.float32), -cost, not len(self.jobs), False, {}


def shortest_first(jobs: np.ndarray) -> int:
    return jobs[:, 0].argmin()


def mean_cost(choose: Callable[[np.ndarray], int], days: int = 100) -> float:
    env, total = Workshop(20, 20), 0.0
    for day in range(days):
        jobs, _ = env.reset(seed=day)
        while len(jobs):
            jobs, reward, *_ = env.step(choose(jobs))
            total -= reward
    return total / days


def main(steps: int = 40_000) -> dict[str, float]:
    with rollick.Trainer(Workshop, "ppo", n_envs=8, n_steps=128, batch_size=256, learning_rate=1e-3) as trainer:
        trainer.train(steps=steps)
    return {"learned": mean_cost(trainer.policy.resized(20).act), "shortest first": mean_cost(shortest_first)}


if __name__ == "__main__":
    print(main())
