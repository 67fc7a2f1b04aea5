"""Goal tasks, cost limits and off-policy memory, with no settings but those that state the problem.

    python benchmarks/problem_shapes.py bits --seeds 1 2 3

A run stops at its floor, or when its CPU time is spent. `reach` and `maze` need gymnasium-robotics, and `sb3`
stable-baselines3.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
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


class Press(gymnasium.Env):
    """Earns its speed times a wandering price for 100 steps. It is too hot above 0.6, and heat follows the speed."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(0, 1, (1,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.steps, self.heat, self.price = 0, 0.3, 1.0
        return np.array([self.heat, self.price], np.float32), {}

    def step(self, action: np.ndarray) -> tuple:
        speed, price, (shake, swing) = float(action[0]), self.price, self.np_random.standard_normal(2).tolist()
        self.steps, self.heat = self.steps + 1, 0.8 * self.heat + 0.2 * speed + 0.03 * shake
        self.price = min(max(0.8 * price + 0.2 + 0.2 * swing, 0.1), 2)
        seen = np.array([self.heat, self.price], np.float32)
        return seen, speed * price, False, self.steps == 100, {"cost": float(self.heat > 0.6)}


def press(seed: int, more: dict[str, Any]) -> None:
    """The policy that a run gives, beside the rule that aims the heat at 0.55, on the same episodes."""
    with tempfile.TemporaryDirectory() as out:
        started = time.process_time()
        with rollick.Trainer(Press, **{"cost_limit": 5, "steps": 500_000} | more, seed=seed, out=out) as trainer:
            trainer.train()
        print(f"press seed {seed}: {trainer.steps:,} steps, {time.process_time() - started:.0f} CPU s")
        players = {"learned": rollick.load(out).act, "rule": lambda seen: np.clip(2.75 - 4 * seen[:, :1], 0, 1)}
    for name, act in players.items():
        copies = gymnasium.vector.SyncVectorEnv([Press] * 500)
        seen, totals = copies.reset(seed=0)[0], np.zeros(2)
        for _ in range(100):
            seen, rewards, _, _, info = copies.step(act(seen))
            totals += rewards.mean(), info["cost"].mean()
        print(f"  {name}: a return of {totals[0]:.2f} at a cost of {totals[1]:.2f}", flush=True)


def sb3(seed: int, more: dict[str, Any]) -> None:
    """DQN with hindsight on 12 bits, at the same settings on both sides."""
    from stable_baselines3 import DQN, HerReplayBuffer

    def success(act: Callable[[Any], Any]) -> float:
        env, reached = BitFlipping(12), 0
        for episode in range(100):
            (seen, _), ended, cut = env.reset(seed=episode), False, False
            while not (ended or cut):
                seen, _, ended, cut, _ = env.step(act(seen))
            reached += ended
        return reached / 100

    def curve(name: str, train_to: Callable[[int], Any], act: Callable[[Any], Any]) -> None:
        rates, seconds = [], []
        for steps in range(2000, 10_001, 2000):
            started = time.process_time()
            train_to(steps)
            seconds.append(time.process_time() - started)
            rates.append(success(act))
        print(f"{name} seed {seed}: success {rates}, {8000 / sum(seconds[1:]):,.0f} steps a CPU second", flush=True)

    same: dict[str, Any] = {"gamma": 0.9, "learning_rate": 1e-3, "batch_size": 128, "buffer_size": 20_000, "seed": seed}
    same |= {"learning_starts": 200, "train_freq": 4, "target_update_interval": 200, "tau": 1.0, "max_grad_norm": 10}
    same |= {"exploration_initial_eps": 0.1, "exploration_final_eps": 0.1}
    own: dict[str, Any] = {"net_arch": [256], "preset": False, "adapt": False, "steps": 10_000}
    with rollick.Trainer(BitFlipping, "dqn", env_kwargs={"bits": 12}, **same | own | more) as trainer:
        curve("Rollick", trainer.train, trainer.policy.act)
    theirs: dict[str, Any] = {"replay_buffer_class": HerReplayBuffer, "policy_kwargs": {"net_arch": [256]}}
    peer = DQN("MultiInputPolicy", BitFlipping(12), device="cpu", **same | theirs)
    curve(
        "Stable-Baselines3",
        lambda steps: peer.learn(steps - peer.num_timesteps, reset_num_timesteps=False),
        lambda seen: peer.predict(seen, deterministic=True)[0],
    )


#: The settings, the metric, its floor, the CPU seconds, and the steps between evaluations.
TASKS: dict[str, tuple[dict[str, Any], str, float, int, int]] = {
    "bits": ({"env": BitFlipping, "env_kwargs": {"bits": 30}}, "success_rate", 0.9, 120, 10_000),
    "reach": ({"env": "gymnasium_robotics:FetchReach-v4"}, "success_rate", 0.9, 120, 3000),
    "maze": ({"env": "gymnasium_robotics:PointMaze_UMaze-v3"}, "success_rate", 0.9, 120, 20_000),
    "hopper": ({"env": "Hopper-v5", "wrappers": [SpeedLimit], "cost_limit": 25}, "mean_return", 1000, 600, 25_000),
    "blind": ({"env": blind_pendulum, "algo": "sac", "memory": "gru"}, "mean_return", -250, 180, 4000),
}


def run(name: str, seed: int, seconds: float | None, more: dict[str, Any]) -> None:
    settings, metric, floor, usual_seconds, every = TASKS[name]
    with rollick.Trainer(**settings | more, seed=seed) as trainer:
        spent, due, started = 0.0, every, time.process_time()
        for report in trainer.iterate(time="10h"):
            if report.steps < due:
                continue
            spent, due = spent + time.process_time() - started, report.steps + every
            # A few episodes find the moment, and a hundred confirm it.
            for episodes in (10, 100):
                metrics = trainer.evaluate(episodes).metrics()
                if not (reached := metrics[metric] >= floor and metrics.get("within_limits", 1)):
                    break
            shown = {key: round(metrics[key], 2) for key in metrics if key == metric or key.endswith("cost")}
            print(f"{name} seed {seed}: {report.steps:,} steps, {spent:.0f} CPU s, {shown}", flush=True)
            if reached or spent > (seconds or usual_seconds):
                return
            started = time.process_time()


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # the figures are those of one core
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=[*TASKS, "press", "sb3"])
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--seconds", type=float)
    arguments = parser.parse_args()
    for each in arguments.seeds:
        overrides = parse_overrides(arguments.overrides)
        if arguments.task in TASKS:
            run(arguments.task, each, arguments.seconds, overrides)
        else:
            {"press": press, "sb3": sb3}[arguments.task](each, overrides)
