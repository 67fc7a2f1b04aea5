"""Trains the score table with the presets, or the chosen settings where there is none, and prints it.

A score is the mean return of 100 fresh episodes of the policy that `rollick.load` gives, on the outside library's
own environment. Results are appended to a file, and runs that it already holds are not repeated.
"""

import argparse
import fnmatch
import json
import os
import statistics
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import rollick
from rollick.settings import parse_count, parse_overrides

EPISODES = 100


class WithoutVelocities(gymnasium.ObservationWrapper):
    """CartPole's two positions alone."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        space = env.observation_space
        self.observation_space = gymnasium.spaces.Box(space.low[::2], space.high[::2])

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return observation[::2]


@dataclass(frozen=True)
class Row:
    algo: str
    env: str
    steps: str
    target: float
    seeds: int = 5
    variant: str = ""
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return ":".join(filter(None, (self.algo, self.env, self.variant)))


_BLIND = {"wrappers": [WithoutVelocities], "memory": "lstm", "memory_size": 64, "net_arch": [64], "activation": "relu"}
_BLIND |= {"normalize_observations": True, "init": "torch"}  # the preset is for the full observation
ROWS = [
    Row("ppo", "CartPole-v1", "100k", 495),
    Row("ppo", "Acrobot-v1", "1M", -80),
    Row("ppo", "MountainCar-v0", "1M", -115),
    Row("ppo", "Pendulum-v1", "300k", -185),
    Row("ppo", "LunarLander-v3", "1M", 245),
    Row("ppo", "HalfCheetah-v5", "1M", 5000),
    Row("ppo", "Hopper-v5", "1M", 2500),
    Row("ppo", "Walker2d-v5", "1M", 3500),
    Row("ppo", "CartPole-v1", "100k", 490, variant="no-velocities", settings=_BLIND),
    Row("ppo", "popgym-RepeatPreviousEasy-v0", "500k", 0.95),
    Row("a2c", "CartPole-v1", "500k", 490),
    Row("a2c", "Acrobot-v1", "500k", -88),
    Row("a2c", "LunarLander-v3", "200k", 150),
    Row("trpo", "CartPole-v1", "100k", 495),
    Row("trpo", "Acrobot-v1", "100k", -88),
    Row("trpo", "Hopper-v5", "1M", 3000),
    Row("dqn", "CartPole-v1", "50k", 480),
    Row("dqn", "Acrobot-v1", "100k", -82),
    Row("dqn", "MountainCar-v0", "120k", -108, seeds=3),
    Row("dqn", "LunarLander-v3", "100k", 160),
    Row("dqn", "MinAtar/Breakout-v0", "1M", 9, seeds=3),
    Row("sac", "Pendulum-v1", "20k", -165, seeds=3),
    Row("td3", "Pendulum-v1", "20k", -165),
    Row("ddpg", "Pendulum-v1", "20k", -165),
    Row("sac", "HalfCheetah-v5", "1M", 9500, seeds=1),
]


def score(row: Row, seed: int, overrides: dict[str, Any]) -> dict[str, Any]:
    started = time.process_time()
    settings = {"steps": parse_count(row.steps), "seed": seed} | row.settings | overrides
    with tempfile.TemporaryDirectory() as folder:
        with rollick.Trainer(row.env, row.algo, out=folder, **settings) as trainer:
            trainer.train()
        seconds = time.process_time() - started
        own = {name: settings[name] for name in settings.keys() & {"wrappers"}}  # which a folder cannot store
        result = rollick.evaluate(folder, episodes=EPISODES, seed=1_000_000, **own).mean_return
    return {"row": row.name, "seed": seed, "overrides": overrides, "score": result, "cpu_seconds": seconds}


def read_results(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def table(rows: list[Row], results: list[dict[str, Any]]) -> str:
    lines = ["| Algorithm | Environment | Steps | Target | Median | Each seed |", "|---" * 6 + "|"]
    for row in rows:
        found = {each["seed"]: each for each in results if each["row"] == row.name}
        if not found:
            continue
        digits = 2 if abs(row.target) < 2 else 1 if abs(row.target) < 20 else 0
        scores = [found[seed]["score"] for seed in sorted(found)]
        median = statistics.median(scores)
        cells = [
            row.algo.upper(),
            f"{row.env} {row.variant}".strip(),
            row.steps,
            f"{row.target:,}",
            f"{median:,.{digits}f}" + ("" if median >= row.target else " (short)"),
            " / ".join(f"{each:,.{digits}f}" for each in scores),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="NAME=VALUE", help="settings over the presets, for tuning")
    parser.add_argument("--only", default="*", help="patterns for rows, such as 'dqn:*,sac:Pendulum-v1'")
    parser.add_argument("--seeds", help="such as 101,102; the default is each row's own, from 1 up")
    parser.add_argument("--results", type=Path, default=Path("runs/scores.jsonl"), help="default: %(default)s")
    parser.add_argument("--again", action="store_true", help="repeat runs that the file holds, as after a change")
    parser.add_argument("--show", action="store_true", help="train nothing; print what the file holds")
    arguments = parser.parse_args()
    overrides = parse_overrides(arguments.overrides)
    rows = [row for row in ROWS if any(fnmatch.fnmatch(row.name, each) for each in arguments.only.split(","))]
    if not rows:
        parser.error(f"no row matches. The rows are: {', '.join(row.name for row in ROWS)}")

    def seeds(row: Row) -> list[int]:
        return [int(each) for each in arguments.seeds.split(",")] if arguments.seeds else [*range(1, row.seeds + 1)]

    def known() -> list[dict[str, Any]]:
        wanted = {(row.name, seed) for row in rows for seed in seeds(row)}
        results = read_results(arguments.results)
        return [each for each in results if each["overrides"] == overrides and (each["row"], each["seed"]) in wanted]

    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    done = set() if arguments.again else {(each["row"], each["seed"]) for each in known()}
    for row in [] if arguments.show else rows:
        for seed in seeds(row):
            if (row.name, seed) not in done:
                result = score(row, seed, overrides)
                print(f"{row.name} seed {seed}: {result['score']:.2f} in {result['cpu_seconds']:.0f} s", flush=True)
                with arguments.results.open("a") as file:
                    file.write(json.dumps(result) + "\n")
    print(table(rows, known()))


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # the figures are those of one core
    main()
