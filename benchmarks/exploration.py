"""What bonuses and curricula achieve, beside plain PPO on the same budget, and what bonuses cost.

Run: python benchmarks/exploration.py {doorkey,multiroom,maze,speed} [--seeds 1 2 3]
The first two need `pip install minigrid`. Each run prints a line as soon as it ends.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import rollick

MAZE = "rollick/Maze-v0"
TRAINING_LEVELS = 1000


def minigrid(env: str, steps: int, seeds: Sequence[int]) -> None:
    """The preset with its bonus and without: the final policy's return, and when training first passed 0.5."""
    variants: dict[str, dict[str, Any]] = {"bonus": {}, "plain": {"motivation": None}}
    for seed in seeds:
        for label, settings in variants.items():
            with rollick.Trainer(env, "ppo", steps=steps, seed=seed, **settings) as trainer:
                passed = [report.steps for report in trainer.iterate() if (report.mean_return or 0) >= 0.5]
                score = trainer.evaluate(100).mean_return
            when = f"at step {passed[0]:,}" if passed else "never"
            print(f"{env} {label} seed {seed}: {score:.3f} after {trainer.steps:,} steps; 0.5 {when}", flush=True)


def maze(seeds: Sequence[int]) -> None:
    """Success in 1,000 of the hardest mazes, from levels that training never saw."""
    variants: dict[str, dict[str, Any]] = {"adaptive": {"adaptive_difficulty": {"step": 0.002}}, "hardest": {}}
    training = {"difficulty": 1, "levels": TRAINING_LEVELS}
    held_out = {"difficulty": 1, "first_level": TRAINING_LEVELS}
    for label, settings in variants.items():
        for seed in seeds:
            with rollick.Trainer(MAZE, "ppo", seed=seed, env_kwargs=training, **settings) as trainer:
                trainer.train()
            success = rollick.evaluate(trainer.policy, MAZE, 1000, env_kwargs=held_out).metrics()["success_rate"]
            print(f"{MAZE} {label} seed {seed}: {success:.1%} after {trainer.steps:,} steps", flush=True)


def speed(seeds: Sequence[int]) -> None:
    """Steps per CPU second of PPO's defaults on Gymnasium's CartPole, after a warm-up. Medians over the seeds."""
    speeds: dict[str | None, list[float]] = {name: [] for name in (None, "rnd", "icm", "e3b", "counts", "progress")}
    for seed in seeds:
        for motivation, measured in speeds.items():
            with rollick.Trainer("CartPole-v1", adapt=False, seed=seed, motivation=motivation) as trainer:
                trainer.train(2048)
                steps, started = trainer.steps, time.process_time()
                trainer.train(steps + 51_200)
                measured.append((trainer.steps - steps) / (time.process_time() - started))
    plain = statistics.median(speeds[None])
    for motivation, measured in speeds.items():
        median = statistics.median(measured)
        print(f"{motivation or 'no bonus'}: {median:,.0f} steps/s, {median / plain:.0%}")


EXPERIMENTS: dict[str, Callable[[Sequence[int]], None]] = {
    "doorkey": partial(minigrid, "MiniGrid-DoorKey-8x8-v0", 500_000),
    "multiroom": partial(minigrid, "MiniGrid-MultiRoom-N4-S5-v0", 200_000),
    "maze": maze,
    "speed": speed,
}

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # the figures are those of one core
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    arguments = parser.parse_args()
    EXPERIMENTS[arguments.experiment](arguments.seeds)
