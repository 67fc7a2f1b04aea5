"""CartPole driven from outside, beside `train` with the same settings: the score per step, and steps per CPU second."""

import argparse
import statistics
import time
from typing import Any

import gymnasium

import rollick

SETTINGS: dict[str, dict[str, Any]] = {
    "ppo": {"n_steps": 512, "batch_size": 128, "n_epochs": 4, "learning_rate": 2e-3},
    "dqn": {"train_freq": 4, "batch_size": 64, "learning_rate": 1e-3, "target_update_interval": 250},
}


def inside(algo: str, seed: int, steps: int) -> tuple[float, float]:
    with rollick.Trainer(
        "CartPole-v1", algo, seed=seed, steps=steps, preset=False, adapt=False, **SETTINGS[algo]
    ) as trainer:
        started = time.process_time()
        trainer.train()
        return trainer.summary()["results"]["mean_return"], trainer.steps / (time.process_time() - started)


def outside(algo: str, seed: int, steps: int) -> tuple[float, float]:
    env = gymnasium.make("CartPole-v1")
    with rollick.Agent(
        env.observation_space, env.action_space, algo, seed=seed, steps=steps, adapt=False, **SETTINGS[algo]
    ) as agent:
        observation, started = env.reset(seed=seed)[0], time.process_time()
        for _ in range(steps):
            observation, reward, terminated, truncated, _ = env.step(agent.ask(observation))
            agent.tell(reward)
            if terminated or truncated:
                agent.end(cut_off_at=None if terminated else observation)
                observation = env.reset()[0]
        speed = steps / (time.process_time() - started)
    return agent.summary()["results"]["mean_return"], speed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_480)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for algo in SETTINGS:
        for side in (inside, outside):
            scores, speeds = zip(*(side(algo, seed, arguments.steps) for seed in range(arguments.seeds)), strict=True)
            listed = ", ".join(f"{score:.0f}" for score in scores)
            print(f"{algo} {side.__name__}: training returns {listed}; {statistics.median(speeds):,.0f} steps/s")


if __name__ == "__main__":
    main()
