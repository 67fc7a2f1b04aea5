"""The figures of docs/search.md and docs/clusters-and-gpus.md.

python benchmarks/cluster.py search       a ten-minute search on LunarLander, then its winner on fresh seeds
python benchmarks/cluster.py collectors   1 and 8 remote collectors on a slow environment, and what a round costs
python benchmarks/cluster.py precision    an Atari-sized update in float32 and in bf16
python benchmarks/cluster.py gpu          the cuda back end beside eager PyTorch; this needs a GPU
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import typer

import rollick
from rollick.settings import read_config

app = typer.Typer(add_completion=False, no_args_is_help=True)

LANDER = {"env": "LunarLander-v3", "preset": False, "steps": 100_000}


@app.command()
def search(time: str = "10m", out: Path | None = None) -> None:
    """Search PPO's default space on one core, then compare the winner with the plain defaults on seeds 1 to 5."""
    from rollick.cluster.search import tune

    with tempfile.TemporaryDirectory() as scratch:
        found = tune(LANDER | {"search": {"time": time, "jobs": 1}}, out or scratch, resume=True, announce=print)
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


@app.command()
def collectors() -> None:
    pass


if __name__ == "__main__":
    app()
