"""Stores small runs under tests/stored, in the format that this version writes, with what each must do ever after.

Run it once when the format is raised. It leaves alone every run that is already there.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import rollick
from rollick.runs.manifest import FORMAT

FOLDER = Path(__file__).parents[1] / "tests" / "stored" / f"format-{FORMAT}"
REPLAY = {"buffer_size": 100, "learning_starts": 20, "batch_size": 8, "n_envs": 1}
ROLLOUT = {"n_steps": 16, "n_envs": 2}
POLE, PENDULUM = [0.01, 0.2, -0.03, 0.1], [0.6, 0.8, -1.0]
BOARD = {"observation": np.zeros((3, 3, 2), int).tolist(), "action_mask": [1] * 9}
EPISODES = [
    {"observations": [[k, 1], [k, 2], [k, 3]], "actions": [[0.5], [-0.5]], "rewards": [0, 1], "terminated": True}
    for k in range(4)
]
PHASES = [{"env": {"gravity": 5.0}, "promote": 0}, {"env": {"gravity": 9.8}, "settings": {"gamma": 0.9}}]

# The settings of each run, and an observation to act on.
RUNS: dict[str, tuple[dict[str, Any], Any]] = {
    "auto": ({"env": "CartPole-v1", "memory": "gru", "memory_size": 4, "motivation": "counts", **ROLLOUT}, POLE),
    "dqn": ({"env": "rollick/CartPole-v1", "algo": "dqn", **REPLAY}, POLE),
    "klent": ({"env": "rollick/TicTacToe-v0", "algo": "klent", **ROLLOUT}, BOARD),
    "mmd": ({"env": "rollick/TicTacToe-v0", "algo": "mmd", **ROLLOUT}, BOARD),
    "iql": ({"algo": "iql", "dataset": EPISODES, "batch_size": 4}, [1, 2]),
    "sac": ({"env": "Pendulum-v1", "algo": "sac", **REPLAY}, PENDULUM),
    "td3": ({"env": "rollick/Pendulum-v1", "algo": "td3", **REPLAY}, PENDULUM),
    "trpo": ({"env": "Pendulum-v1", "algo": "trpo", **ROLLOUT}, PENDULUM),
    "bc": ({"algo": "bc", "dataset": EPISODES, "batch_size": 4}, [1, 2]),
    "ladder": (
        {
            "env": "rollick/TicTacToe-v0",
            "algo": "ppo",
            "ladder": {"rungs": ["random", "minimax:1"], "score": 0.1, "games": 4},
            **ROLLOUT,
        },
        BOARD,
    ),
    "curriculum": (
        {
            "env": "CartPole-v1",
            "algo": "ppo",
            "max_episode_steps": 4,
            "curriculum": {"metric": "mean_length", "episodes": 2, "phases": PHASES},
            **ROLLOUT,
        },
        POLE,
    ),
}


def store(name: str, settings: dict[str, Any], observation: Any) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        with rollick.Trainer(**settings, net_arch=[4], preset=False, steps=64, out=scratch) as trainer:
            steps = trainer.train().steps
        policy = rollick.load(scratch)
        expected = {"observation": observation, "action": np.asarray(policy.act(observation)).tolist(), "steps": steps}
        if "dataset" in settings:
            expected["pass_again"] = {"dataset": settings["dataset"]}
        shutil.copytree(scratch, FOLDER / name, ignore=shutil.ignore_patterns(".*", "tensorboard", "events.*"))
    (FOLDER / f"expected-{name}.json").write_text(json.dumps({name: expected}) + "\n")


if __name__ == "__main__":
    for name, (settings, observation) in RUNS.items():
        if not (FOLDER / name).exists():
            store(name, settings, observation)
