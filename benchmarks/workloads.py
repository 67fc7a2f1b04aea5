"""The speed workloads, and the timing that every side shares. This runs in the peers' environment too."""

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Workload:
    """`settings` have Stable-Baselines3's names, and whatever is left out has its defaults."""

    env: str
    algo: str
    #: "eager" is Rollick with `engine=eager`.
    peers: list[str]
    n_envs: int = 1
    settings: dict[str, Any] = field(default_factory=dict)
    #: Steps between two looks at the clock: a whole number of updates.
    chunk: int = 2048
    #: Settings for Rollick alone, which the peers do not have.
    ours: dict[str, Any] = field(default_factory=dict)


_WIDE = {"n_steps": 128, "batch_size": 512, "n_epochs": 4}
_LSTM = {"n_steps": 32, "batch_size": 256, "n_epochs": 4, "memory": "lstm", "memory_size": 64, "net_arch": [64]}
_PONG = {"n_steps": 128, "batch_size": 256, "n_epochs": 4}
_PENDULUM = {"n_steps": 1024, "batch_size": 256, "n_epochs": 2, "activation": "relu"}
# The network of MinAtar's authors: 16 filters of 3x3, and then 128 units.
_MINATAR = {"encoder": {"name": "cnn", "channels": [16], "padding": 0, "features": 128}}
_THINGS = {"n_steps": 64, "attention_layers": 1, "env_kwargs": {"fewest": 16, "most": 16}}
_WORKSHOP = f"{Path(__file__).parents[1] / 'examples' / 'sets_of_jobs.py'}:Workshop"
_GAME = {"n_steps": 64, "batch_size": 512, "n_epochs": 4, "net_arch": [128, 128]}
_SEARCH = {"simulations": 32, "net_arch": [256, 128], "activation": "relu"}

WORKLOADS = {
    "ppo-cartpole": Workload("CartPole-v1", "ppo", ["sb3"]),
    "ppo-cartpole-wide": Workload("CartPole-v1", "ppo", ["sb3"], 64, _WIDE, 8192),
    "ppo-cheetah": Workload("HalfCheetah-v5", "ppo", ["sb3", "rltools"]),
    "a2c-cartpole": Workload("CartPole-v1", "a2c", ["sb3"], 8, chunk=4000),
    "dqn-cartpole": Workload("CartPole-v1", "dqn", ["sb3"], chunk=2000),
    "sac-pendulum": Workload("Pendulum-v1", "sac", ["sb3", "rltools"], chunk=150),
    "lstm-cartpole": Workload("CartPole-v1", "ppo", ["sb3"], 8, _LSTM),
    "ppo-pong": Workload("ALE/Pong-v5", "ppo", ["sb3"], 8, _PONG, 1024),
    "ppo-pong-bf16": Workload("ALE/Pong-v5", "ppo", ["sb3"], 8, _PONG, 1024, ours={"precision": "bf16"}),
    "ppo-minatar": Workload("MinAtar/Breakout-v1", "ppo", ["sb3"], 8, _PONG, 1024, ours=_MINATAR),
    "ppo-attention": Workload(_WORKSHOP, "ppo", ["eager"], 8, _THINGS, 1024),
    "ppo-cartpole-compiled": Workload("rollick/CartPole-v1", "ppo", ["rejax"], chunk=16384),
    "ppo-wide-compiled": Workload("rollick/CartPole-v1", "ppo", ["rejax"], 64, _WIDE, 65536),
    "ppo-pendulum-compiled": Workload("rollick/Pendulum-v1", "ppo", ["rltools"], 4, _PENDULUM, 65536),
    "selfplay-connect4": Workload("rollick/ConnectFour-v0", "ppo", ["sb3"], 64, _GAME, 4096),
}
#: These train nothing. They search the first position of each game, and a step is one simulation.
SEARCHES = {
    "search-connect4": Workload("rollick/ConnectFour-v0", "alphazero", ["mctx"], 128, _SEARCH),
    "search-connect4-wide": Workload("rollick/ConnectFour-v0", "alphazero", ["mctx"], 1024, _SEARCH),
}

#: Sets a result apart from whatever else a peer prints.
RESULT = "result: "
#: Makes a trainer for a workload. Each call of the result trains one more chunk, and returns how many steps that was.
Side = Callable[[Workload], Callable[[], int]]


def measure(side: Side) -> None:
    """For each line of input, train the workload named on the command line for that many CPU seconds."""
    advance = side((WORKLOADS | SEARCHES)[sys.argv[1]])
    for line in sys.stdin:
        steps, started = 0, time.process_time()
        while (spent := time.process_time() - started) < float(line):
            steps += advance()
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"\n{RESULT}{steps / spent} {megabytes}", flush=True)
