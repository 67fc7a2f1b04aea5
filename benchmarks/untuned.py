"""Scores the defaults on tasks that have no preset, against CPU seconds and simulator calls, beside Stable-Baselines3.

A score runs from random play (0) to a task's rule or target (1). Every second and every call counts, from making the
learner to having its policy: probes, evaluations and saving too. Only importing, the one-time compile, the verdict
and this script's own scoring do not. Results are appended to a file, and runs that it already holds are not repeated.
"""

import argparse
import contextlib
import fnmatch
import functools
import json
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import applied
import gymnasium
import numpy as np
from untuned_report import draw, tables

import rollick

SLOW_CALLS = 8000
PEER_FACTOR = 10  # times the CPU seconds
MARKS = (0.1, 0.2, 0.4, 0.7)  # shares of the budget at which a curve has its points
LARGE_MARKS = tuple(seconds / 600 for seconds in range(30, 600, 30))

Act = Callable[[Any], Any]


@dataclass(frozen=True)
class Row:
    """It is limited by CPU `seconds` or by simulator `calls`. `anchors` are the returns that score 0 and 1."""

    name: str
    group: str
    task: Any
    seconds: float | None = None
    calls: int | None = None
    anchors: tuple[float, float] | None = None
    units: dict[str, float] = field(default_factory=dict)
    kept_back: bool = False  # no setting was chosen by its results
    enough: float = math.inf  # the score on its curve that ends a run of Rollick's early
    most: float = math.inf  # the seconds that do; a peer gets ten times as many

    @property
    def episodes(self) -> tuple[int, int]:
        """Those that score a point on the curve, and the end."""
        return (4, 20) if self.group == "large" else (10, 100)

    def make(self) -> Any:
        env = gymnasium.make(self.task, disable_env_checker=True) if isinstance(self.task, str) else self.task()
        return applied.Rescaled(env, **self.units) if self.units else env


def _rows() -> list[Row]:
    kept_back = ("Convoy", "Fares", "Chiller", "Soil", "Forklift", "Cargo")
    simple = ("Kiln", "Battery", "Stock", "Servers", "Convoy", "Fares", "Chiller", "Cargo")
    hard = ("Fishery", "Dosing", "Berth", "Soil", "Adverts", "Forklift")
    rows = {
        name: Row(name, group, getattr(applied, name), seconds, kept_back=name in kept_back)
        for group, names, seconds in (("simple", simple, 5), ("hard", hard, 30))
        for name in names
    }
    for name, seconds, anchors in (
        ("CartPole-v1", 2, (22, 475)), ("Acrobot-v1", 2, (-500, -90)), ("Pendulum-v1", 2, (-1230, -200)),
        ("LunarLander-v3", 20, (-180, 200)), ("MountainCar-v0", 20, (-200, -120)),
        ("MountainCarContinuous-v0", 20, (-33, 90)), ("BipedalWalker-v3", 600, (-100, 250)),
        ("HalfCheetah-v5", 600, (-280, 7000)), ("Hopper-v5", 600, (18, 2500)), ("Walker2d-v5", 600, (1, 3500)),
        ("Ant-v5", 600, (-60, 2500)), ("Humanoid-v5", 600, (110, 2000)),
        ("MinAtar/Asterix-v1", 600, (0.5, 17)), ("MinAtar/Breakout-v1", 600, (0.5, 15)),
        ("MinAtar/Freeway-v1", 600, (0, 50)), ("MinAtar/SpaceInvaders-v1", 600, (4, 60)),
    ):  # fmt: skip
        rows[name] = Row(name, "classic" if seconds < 600 else "large", name, seconds, anchors=anchors)
    slow = dict.fromkeys(simple, SLOW_CALLS) | {"Pendulum-v1": 15_000, "LunarLander-v3": 60_000}
    variants = [replace(rows[name], name=f"{name} slow", group="slow", seconds=None, calls=slow[name]) for name in slow]
    # Its shortfall led to the settings for noisy rewards, although they were chosen on other tasks.
    variants = [replace(row, kept_back=False) if row.name == "Fares slow" else row for row in variants]
    units = {"rewards*1000": {"rewards": 1e3}, "rewards/1000": {"rewards": 1e-3}, "observations": {"observations": 100}}
    for name in ("Pendulum-v1", "LunarLander-v3", "Hopper-v5"):
        group = "large" if name == "Hopper-v5" else "rescaled"
        variants += [replace(rows[name], name=f"{name} {key}", group=group, units=each) for key, each in units.items()]
    everything = {"rewards": 1e-6, "observations": 1e3, "actions": 1e-4}
    variants += [replace(rows["Convoy"], name="Convoy all units", group="rescaled", units=everything)]
    return [*rows.values(), *variants]


def mean_return(env: Any, act: Act, episodes: int) -> float:
    total = 0.0
    for episode in range(episodes):
        observation, done = env.reset(seed=1_000_000 + episode)[0], False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, done = total + float(reward), terminated or truncated
    return total / episodes


@functools.cache
def rule_anchors(task: Any, episodes: int) -> tuple[float, float]:
    env = task()
    env.action_space.seed(0)

    def at_random(observation: Any) -> Any:
        return env.action_space.sample(*([observation["action_mask"]] if isinstance(observation, dict) else []))

    return mean_return(env, at_random, episodes), mean_return(env, env.rule, episodes)


class Clock:
    """Counts a run's CPU seconds and simulator calls, and scores its policy as they pass the marks."""

    calls = 0  # in the class, as the environments are made by the learner

    def __init__(self, row: Row, factor: float = 1) -> None:
        self.row, self.factor, self.curve = row, factor, []
        marks = LARGE_MARKS if row.group == "large" else MARKS
        self.marks = list(marks) if factor == 1 else [mark / factor for mark in (*marks, 1, 2, 4, 7)]
        self._started, Clock.calls = time.process_time(), 0

    def make(self) -> Any:
        return Counted(self.row.make())

    @property
    def seconds(self) -> float:
        return time.process_time() - self._started

    @property
    def share(self) -> float:
        return Clock.calls / self.row.calls if self.row.calls else self.seconds / (self.row.seconds * self.factor)

    def look(self, act: Act) -> None:
        if self.marks and (share := self.share) >= self.marks[0]:
            self.marks = [mark for mark in self.marks if mark > share]
            self.score(act, self.row.episodes[0])

    def score(self, act: Act, episodes: int) -> None:
        row, spent = self.row, {"seconds": self.seconds, "calls": Clock.calls}
        with self.paused():
            earned = mean_return(row.make(), act, episodes) / row.units.get("rewards", 1)
            low, high = row.anchors or rule_anchors(row.task, episodes)
        self.curve.append(spent | {"return": earned, "score": (earned - low) / (high - low)})

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        seconds, calls = self.seconds, Clock.calls
        yield
        self._started, Clock.calls = time.process_time() - seconds, calls


class Counted(gymnasium.Wrapper):
    def step(self, action: Any) -> Any:
        Clock.calls += 1
        return self.env.step(action)


class Timekeeper(rollick.Callback):
    every = 250

    def __init__(self, clock: Clock) -> None:
        self.clock = clock

    def on_interval(self, trainer: Any) -> None:
        clock, row = self.clock, self.clock.row
        clock.look(trainer.policy.act)
        if row.seconds is None:
            return
        # The rest is for the last evaluation and for saving.
        is_late = clock.seconds >= 0.96 * min(row.seconds, row.most) - 0.2
        if is_late or (clock.curve and clock.curve[-1]["score"] >= row.enough):
            trainer.stop()


def run_rollick(row: Row, seed: int) -> dict[str, Any]:
    # Some calls are left for the probe and the evaluations. The run's own time limit is by the wall clock.
    limit = {"steps": row.calls * 85 // 100} if row.calls else {"max_time": "10h"}
    limit |= {"threads": 1, "workers": 0}  # another process's seconds and calls would go uncounted
    with tempfile.TemporaryDirectory() as folder:
        clock, out = Clock(row), Path(folder, "run")
        with rollick.Trainer(clock.make, seed=seed, out=out, callbacks=[Timekeeper(clock)], **limit) as trainer:
            trainer.train()
            with clock.paused():
                faults = list(trainer.verdict().faults)
        clock.score(rollick.load(out).act, row.episodes[1])
    return {"algo": trainer.config.run.algo.name, "curve": clock.curve, "faults": faults}


class Unmasked(gymnasium.Wrapper):
    """Stable-Baselines3 takes no masks, so the first legal action replaces an illegal one."""

    def reset(self, **options: Any) -> Any:
        self.shown, info = self.env.reset(**options)
        return self.shown, info

    def step(self, action: Any) -> Any:
        self.shown, *rest = self.env.step(legal(action, self.shown))
        return self.shown, *rest


def legal(action: Any, observation: Any) -> Any:
    if not isinstance(observation, dict) or observation["action_mask"][action]:
        return action[()] if isinstance(action, np.ndarray) else action
    return observation["action_mask"].argmax()


def run_peer(row: Row, seed: int, on_policy: bool) -> dict[str, Any]:
    import stable_baselines3 as peer
    import torch

    torch.set_num_threads(1)
    clock = Clock(row, PEER_FACTOR if row.seconds else 1)
    env = Unmasked(clock.make())
    learner = peer.PPO if on_policy else peer.SAC if isinstance(env.action_space, gymnasium.spaces.Box) else peer.DQN
    policy = "MultiInputPolicy" if isinstance(env.observation_space, gymnasium.spaces.Dict) else "MlpPolicy"
    model = learner(policy, env, seed=seed, device="cpu")

    def act(observation: Any) -> Any:
        return legal(model.predict(observation, deterministic=True)[0], observation)

    def goes_on(*_: Any) -> bool:
        clock.look(act)
        return clock.share < 1 and (row.seconds is None or clock.seconds < PEER_FACTOR * row.most)

    # DQN spreads its exploration over the budget, so it is told about as many steps as it will get.
    steps = row.calls or math.ceil(3000 * PEER_FACTOR * min(row.seconds, row.most)) * (
        1 if learner is peer.DQN else 100
    )
    model.learn(steps, goes_on)
    clock.score(act, row.episodes[1])
    return {"algo": learner.__name__.lower(), "curve": clock.curve}


SIDES: dict[str, Callable[[Row, int], dict[str, Any]]] = {
    "rollick": run_rollick,
    "sb3-ppo": functools.partial(run_peer, on_policy=True),
    "sb3-replay": functools.partial(run_peer, on_policy=False),
}


def warm_up(sides: set[str]) -> None:
    """So that no run pays for imports, which PyTorch's first optimiser makes too."""
    for algo in ("ppo", "sac"):
        with tempfile.TemporaryDirectory() as folder, rollick.Trainer(applied.Kiln, algo, out=folder) as trainer:
            trainer.train(steps=1100)
    for side in sides - {"rollick"}:
        SIDES[side](Row("Kiln", "slow", applied.Kiln, calls=110, anchors=(0, 1)), 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="simple,hard,slow,classic,rescaled", help="patterns for rows or groups")
    parser.add_argument("--sides", default="rollick", help=f"any of {', '.join(SIDES)}")
    parser.add_argument("--seeds", default="1,2,3")
    parser.add_argument("--enough", type=float, default=math.inf, help="end a run once its curve shows this score")
    parser.add_argument("--most", type=float, default=math.inf, help="end a run after these CPU seconds at the latest")
    parser.add_argument("--results", type=Path, default=Path("runs/untuned.jsonl"), help="default: %(default)s")
    parser.add_argument("--show", action="store_true", help="train nothing; print what the file holds")
    parser.add_argument("--picture", type=Path, help="draw the results in this file")
    arguments = parser.parse_args()
    patterns = arguments.only.split(",")
    rows = [row for row in _rows() if any(each == row.group or fnmatch.fnmatch(row.name, each) for each in patterns)]
    rows = [replace(row, enough=arguments.enough, most=arguments.most) for row in rows]
    path = arguments.results
    results = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    done = {(each["row"], each["side"], each["seed"]) for each in results}
    seeds = [] if arguments.show else [int(seed) for seed in arguments.seeds.split(",")]
    jobs = [(row, side, seed) for seed in seeds for row in rows for side in arguments.sides.split(",")]
    if jobs:
        path.parent.mkdir(parents=True, exist_ok=True)
        warm_up({side for _, side, _ in jobs})
        if any("MinAtar" in row.name for row in rows):
            from minatar.gym import register_envs

            register_envs()
    for row, side, seed in jobs:
        if (row.name, side, seed) not in done:
            about = {"row": row.name, "group": row.group, "kept_back": row.kept_back, "side": side, "seed": seed}
            ours = [each for each in results if (each["row"], each["side"]) == (row.name, "rollick")]
            most = max(each["curve"][-1]["seconds"] for each in ours) if ours and side != "rollick" else row.most
            result = about | {"limit": row.calls or row.seconds} | SIDES[side](replace(row, most=most), seed)
            scores, last = " ".join(f"{each['score']:.2f}" for each in result["curve"]), result["curve"][-1]
            spent = f"{last['seconds']:.1f} s, {last['calls']:,} calls"
            spent += "".join(f"; the verdict names {fault}" for fault in result.get("faults", ()))
            print(f"{row.name}, {side} {result['algo']}, seed {seed}: {scores} in {spent}", flush=True)
            results.append(result)
            with path.open("a") as file:
                file.write(json.dumps(result) + "\n")
    results.sort(key=lambda each: each["seed"])
    print(tables([each for row in rows for each in results if each["row"] == row.name]))
    if arguments.picture:
        draw(results, arguments.picture)


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # the figures are those of one core
    main()
