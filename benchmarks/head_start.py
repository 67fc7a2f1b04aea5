"""The steps to a score of 0.95 on applied tasks, with and without a mediocre rule as `baseline`.

A score runs from random play (0) to the task's own good rule (1), in 10 episodes that are not counted as steps.
"""

import argparse
import statistics
from collections.abc import Callable
from typing import Any

import applied
import numpy as np
from applied import clip
from untuned import mean_return, rule_anchors

import rollick

MEDIOCRE: dict[str, Callable[[Any], Any]] = {
    "Kiln": lambda seen: [clip(2000 + 12 * (seen[1] - seen[0]), 0, 6000)],
    "Battery": lambda seen: [80 if seen[1] < 0.1 else -80 if seen[1] > 0.14 else 0],
    "Stock": lambda seen: 8 if seen.sum() < 15 else 0,
    "Servers": lambda seen: int(seen["action_mask"].argmax()),
    "Convoy": lambda seen: [clip(30 * (seen[0] - 30) + 150 * (seen[2] - seen[1]), -6000, 3000)],
    "Fares": lambda seen: 2,
    "Chiller": lambda seen: 3 if seen[0] > 278.5 else 0,
    "Cargo": lambda seen: int(np.argmax(seen["action_mask"] * seen["parcels"][:, 1])),
    "Berth": lambda seen: [clip(14 * seen[0], -4000, 4000)],
    "Forklift": lambda seen: (
        (3 if seen[1] >= 6 else 1) if seen[2] else (2 if seen[1] <= 24 else 0 if seen[0] > 3 else 1)
    ),
}
SLOW_STEPS = 6400


def score(name: str, act: Callable[[Any], Any], episodes: int = 10) -> float:
    task = getattr(applied, name)
    low, high = rule_anchors(task, episodes)
    return (mean_return(task(), act, episodes) - low) / (high - low)


class StopAtGoal(rollick.Callback):
    def __init__(self, name: str, every: int) -> None:
        self.name, self.every = name, every

    def on_interval(self, trainer: Any) -> None:
        self.every = max(self.every, 100 * (trainer.steps // 1000))
        if score(self.name, trainer.policy.act) >= 0.95:
            trainer.stop()


def steps_to_goal(name: str, seed: int, most: int, **settings: Any) -> int:
    callbacks = [StopAtGoal(name, 100)]
    with rollick.Trainer(getattr(applied, name), seed=seed, callbacks=callbacks, eval_share=0, **settings) as trainer:
        trainer.train(most)
        return trainer.steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", default=",".join(MEDIOCRE))
    parser.add_argument("--seeds", default="1,2,3")
    parser.add_argument("--ppo", action="store_true", help="PPO with up to 100k steps, in place of a slow simulator")
    parser.add_argument("--control", action="store_true", help="also learn as early as with a rule, but without one")
    arguments = parser.parse_args()
    settings: dict[str, Any] = (
        {"algo": "ppo", "steps": 1_000_000, "n_envs": 8} if arguments.ppo else {"steps": SLOW_STEPS}
    )
    most, ratios = 100_000 if arguments.ppo else SLOW_STEPS, []
    for name in arguments.tasks.split(","):
        sides = {"alone": {}, "with it": {"baseline": MEDIOCRE[name]}}
        sides |= {"alone, as early": {"learning_starts": 100}} if arguments.control else {}
        found = {
            side: [steps_to_goal(name, int(seed), most, **settings, **more) for seed in arguments.seeds.split(",")]
            for side, more in sides.items()
        }
        ratios.append(statistics.median(found["with it"]) / statistics.median(found["alone"]))
        print(f"{name}, whose rule scores {score(name, MEDIOCRE[name], 30):.2f}: {found}", flush=True)
    print(f"With the rule it takes {statistics.geometric_mean(ratios):.2f} of the steps. A run stops at {most:,}.")


if __name__ == "__main__":
    main()
