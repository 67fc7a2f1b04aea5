"""Goal tasks, cost limits and off-policy memory, with no settings but those that state the problem.

    python benchmarks/problem_shapes.py bits --seeds 1 2 3

A run stops at its floor, or when its CPU time is spent. `reach` and `maze` need gymnasium-robotics.
"""

import argparse
import os
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import rollick
from rollick.settings import parse_overrides

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from reach_a_goal import BitFlipping


def blind_pendulum() -> gymnasium.Env:
    space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)
    return gymnasium.wrappers.TransformObservation(gymnasium.make("Pendulum-v1"), lambda seen: seen[:2], space)


class SpeedLimit(gymnasium.Wrapper):
    """The cost of Safety-Gymnasium's Hopper."""

    def step(self, action: np.ndarray) -> tuple:
        *rest, info = self.env.step(action)
        return *rest, info | {"cost": float(info["x_velocity"] > 0.7402)}


#: The settings, the metric, its floor, the CPU seconds, and the steps between evaluations.
TASKS: dict[str, tuple[dict[str, Any], str, float, int, int]] = {
    "bits": ({"env": BitFlipping, "env_kwargs": {"bits": 30}}, "success_rate", 0.9, 120, 10_000),
    "reach": ({"env": "gymnasium_robotics:FetchReach-v4"}, "success_rate", 0.9, 120, 3000),
    "maze": ({"env": "gymnasium_robotics:PointMaze_UMaze-v3"}, "success_rate", 0.9, 120, 20_000),
    "hopper": ({"env": "Hopper-v5", "wrappers": [SpeedLimit], "cost_limit": 25}, "mean_return", 1000, 600, 100_000),
    "blind": ({"env": blind_pendulum, "algo": "sac", "memory": "gru"}, "mean_return", -250, 180, 4000),
}


def run(name: str, seed: int, seconds: float | None, more: dict[str, Any]) -> None:
    settings, metric, floor, usual_seconds, every = TASKS[name]
    with rollick.Trainer(**settings | more, seed=seed) as trainer:
        spent, due, started = 0.0, every, time.process_time()
        for report in trainer.iterate(time="1h"):
            if report.steps < due:
                continue
            spent, due = spent + time.process_time() - started, report.steps + every
            metrics = trainer.evaluate(30).metrics()
            shown = {key: round(metrics[key], 2) for key in metrics if key == metric or key.endswith("cost")}
            print(f"{name} seed {seed}: {report.steps:,} steps, {spent:.0f} CPU s, {shown}", flush=True)
            if (metrics[metric] >= floor and metrics.get("within_limits", 1)) or spent > (seconds or usual_seconds):
                return
            started = time.process_time()


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # the figures are those of one core
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--seconds", type=float)
    arguments = parser.parse_args()
    for each in arguments.seeds:
        run(arguments.task, each, arguments.seconds, parse_overrides(arguments.overrides))
