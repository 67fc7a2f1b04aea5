"""The figures of docs/search.md and docs/clusters-and-gpus.md.

python benchmarks/cluster.py search       a ten-minute search on LunarLander, then its winner on fresh seeds
python benchmarks/cluster.py collectors   1 and 8 remote collectors on a slow environment, and what a round costs
python benchmarks/cluster.py precision    an Atari-sized update in float32 and in bf16
python benchmarks/cluster.py gpu          the cuda back end beside eager PyTorch; this needs a GPU
"""

import os
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium
import numpy as np
import torch
import typer

import rollick
from rollick.settings import read_config

app = typer.Typer(add_completion=False, no_args_is_help=True)

LANDER = {"env": "LunarLander-v3", "preset": False, "adapt": False, "steps": 100_000}
PENDULUM = {"env": "Pendulum-v1", "algo": "sac", "preset": False, "adapt": False, "steps": 2000}
ATARI = {"env": f"{__file__}:Pictures", "n_envs": 8, "n_steps": 32, "batch_size": 256, "n_epochs": 1, "steps": 256 * 8}


@app.command()
def search(duration: str = "10m", out: Path | None = None) -> None:
    """Search PPO's default space on one core, then compare the winner with the plain defaults on seeds 1 to 5."""
    from rollick.tuning.search import tune

    with tempfile.TemporaryDirectory() as scratch:
        found = tune(LANDER | {"search": {"time": duration, "jobs": 1}}, out or scratch, resume=True, announce=print)
        best = read_config(found.path / "best.yaml")
    complete = sum(trial.state == "complete" for trial in found.trials)
    print(f"{len(found.trials)} trials, {complete} complete, in {sum(os.times()[:4]):.0f} s of processor time")
    print(f"Best: {found.best}")
    for name, settings in {"defaults": LANDER, "searched": best}.items():
        returns = []
        for seed in range(1, 6):
            with rollick.Trainer(**settings, seed=seed) as trainer:
                trainer.train()
                returns.append(trainer.evaluate(50).mean_return)
        print(f"{name}: mean {statistics.fmean(returns):.0f}; seeds", *(f"{each:.0f}" for each in returns))


class Slow(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Waits 5 ms a step, as a simulator in another process might."""

    def step(self, action: Any) -> Any:
        time.sleep(0.005)
        return self.env.step(action)


class Pictures(gymnasium.Env[Any, Any]):
    """Atari's shapes, at no cost."""

    observation_space = gymnasium.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gymnasium.spaces.Discrete(6)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.picture = self.np_random.integers(256, size=(4, 84, 84), dtype=np.uint8)
        return self.picture, {}

    def step(self, action: Any) -> Any:
        return self.picture, float(action == 0), False, False, {}


@contextmanager
def timed(owner: Any, method: str, clock: Callable[[], float] = time.process_time) -> Iterator[list[float]]:
    """The duration of each call of a method."""
    durations, call = list[float](), getattr(owner, method)

    def wrapper(*arguments: Any) -> Any:
        start = clock()
        result = call(*arguments)
        durations.append(clock() - start)
        return result

    with mock.patch.object(owner, method, wrapper):
        yield durations


@app.command()
def collectors(rounds: int = 8) -> None:
    """PPO's defaults with one slow copy per collector. Ray starts only where loopback is the one network interface."""
    if [name for _, name in socket.if_nameindex()] != ["lo"] or "RAY_TMPDIR" not in os.environ:
        sys.path.append(str(Path(__file__).parents[1] / "tests"))
        from support.isolation import in_isolation, obstacle

        if reason := obstacle():
            sys.exit(f"Skipped. {reason}")
        sys.exit(in_isolation(*sys.argv).returncode)
    speeds = {}
    for count in (1, 8):
        settings = {
            "preset": False,
            "adapt": False,
            "wrappers": [Slow],
            "n_steps": 256,
            "n_envs": count,
            "collectors": count,
        }
        with rollick.Trainer("CartPole-v1", **settings) as trainer:
            rollout = trainer.train(256 * count).steps
            with (
                timed(trainer.stage, "collect") as collect,
                timed(trainer.roster.learning[0].learner, "learn") as learn,
            ):
                start = time.perf_counter()
                trainer.train((rounds + 1) * rollout)
                speeds[count] = rounds * rollout / (time.perf_counter() - start)
        print(
            f"{count} collectors: {speeds[count]:,.0f} steps/s at load {os.getloadavg()[0]:.1f}. The learner takes "
            f"{statistics.median(collect) / count * 1e3:.2f} ms per collector and round, "
            f"{statistics.median(learn) / rollout * 1e6:.1f} µs per step to learn."
        )
    print(f"Ratio: {speeds[8] / speeds[1]:.2f}")


def update_time(workload: dict[str, Any], clock: Callable[[], float], **machine: Any) -> float:
    """The median time of the later half of a run's updates."""
    with rollick.Trainer(**workload, **machine) as trainer:
        learner = trainer.roster.learning[0].learner
        with timed(learner, "learn", clock) as durations:
            trainer.train()
    return statistics.median(durations[len(durations) // 2 :])


@app.command()
def precision() -> None:
    """On one core."""
    for name in ("float32", "bf16"):
        print(f"{name}: {update_time(ATARI, time.process_time, precision=name) * 1e3:.0f} ms per update")


@app.command()
def gpu() -> None:
    """Both sides run on the GPU."""

    def clock() -> float:
        torch.cuda.synchronize()
        return time.perf_counter()

    workloads = {"Atari-sized": ATARI | {"steps": 256 * 40}, "sac-pendulum": PENDULUM}
    for name, workload in workloads.items():
        eager, graphs = (update_time(workload, clock, device="cuda", engine=engine) for engine in ("eager", "auto"))
        print(f"{name}: eager {eager * 1e3:.2f} ms, graphs {graphs * 1e3:.2f} ms, {eager / graphs:.1f} times as fast")


if __name__ == "__main__":
    app()
