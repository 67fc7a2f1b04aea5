"""Kills runs at random moments and resumes them, and watches memory and speed over long runs. It needs POSIX."""

import argparse
import fnmatch
import os
import random
import signal
import statistics
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import rollick
from rollick.loading.policies import load_all
from rollick.runs import RunFolder, read_metrics

_ON = {"n_envs": 2, "n_steps": 32, "net_arch": [16], "steps": 3200}
_PPO = _ON | {"algo": "ppo", "n_epochs": 2}
_OFF = {"n_envs": 2, "net_arch": [16], "batch_size": 16, "buffer_size": 700, "steps": 2000}
_LSTM = {"memory": "lstm", "memory_size": 8}
_SMALL_CNN = {"encoder": {"name": "cnn", "channels": [4], "kernels": 8, "strides": 8, "features": 8}, "steps": 640}
_PHASES = [{"env": {"difficulty": 0.0}, "promote": 0.01}, {"env": {"difficulty": 0.3}, "settings": {"gamma": 0.9}}]
_CURRICULUM = {"phases": _PHASES, "metric": "success_rate", "episodes": 9}
CELLS: dict[str, dict[str, Any]] = {
    "ppo": _PPO | {"env": "CartPole-v1", "eval_every": 800, "eval_episodes": 2, "learning_rate": "linear(1e-3, 0)"},
    "ppo-memory": _PPO | _LSTM | {"env": "Pendulum-v1"},
    "ppo-workers": _PPO | {"env": "Acrobot-v1", "workers": 2},
    "ppo-box2d": _PPO | {"env": "LunarLander-v3"},
    "ppo-mujoco": _PPO | {"env": "Hopper-v5"},
    "ppo-ale": _PPO | _SMALL_CNN | {"env": "ALE/Pong-v5"},
    "ppo-minigrid-bonus": _PPO | {"env": "MiniGrid-Empty-5x5-v0", "encoder": "flatten", "motivation": "rnd"},
    "ppo-pettingzoo": _PPO | {"env": "mpe2:simple_tag_v4"},
    "ppo-self-play": _PPO | {"env": "rollick/TicTacToe-v0", "self_play": {"snapshot_every": 300, "swap_every": 100}},
    "ppo-curriculum": _PPO | {"env": "rollick/Maze-v0", "curriculum": _CURRICULUM},
    "a2c": _ON | {"algo": "a2c", "env": "rollick/CartPole-v1"},
    "trpo": _ON | {"algo": "trpo", "env": "MountainCar-v0"},
    "dqn-memory": _OFF | _LSTM | {"algo": "dqn", "env": "CartPole-v1", "batch_size": 4},
    "dqn-ale": _OFF | _SMALL_CNN | {"algo": "dqn", "env": "ALE/Breakout-v5", "buffer_size": 300},
    "rainbow-prioritised": _OFF | {"algo": "rainbow", "env": "CartPole-v1", "learning_starts": 100},
    "ddpg": _OFF | {"algo": "ddpg", "env": "Pendulum-v1"},
    "td3": _OFF | {"algo": "td3", "env": "Pendulum-v1"},
    "sac-bonus": _OFF | {"algo": "sac", "env": "Pendulum-v1", "motivation": "icm"},
    "marwil-offline": {"algo": "marwil", "net_arch": [16], "batch_size": 32, "steps": 200_000},
    "bc-offline": {"algo": "bc", "net_arch": [16], "batch_size": 32, "steps": 200_000},
}  # fmt: skip


def train(settings: dict[str, Any], out: Path) -> None:
    intervals = {"checkpoint_every": settings["steps"] // 40, "report_every": settings["steps"] // 15}
    with rollick.Trainer(out=out, resume=True, preset=False, adapt=False, **intervals, **settings) as trainer:
        trainer.train()


def attempt(settings: dict[str, Any], out: Path, seconds: float) -> str:
    """Start or continue the run in a child, and SIGKILL it at a random moment after it has got going."""
    going, signalling = os.pipe()
    child = os.fork()
    if not child:
        try:
            train(settings | {"callbacks": [_Going(signalling)]}, out)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(signalling)
    os.read(going, 1)
    os.close(going)
    time.sleep(random.uniform(0, seconds))
    os.kill(child, signal.SIGKILL)
    status = os.waitpid(child, 0)[1]
    return "killed" if os.WIFSIGNALED(status) else "failed" if os.WEXITSTATUS(status) else "finished"


class _Going(rollick.Callback):
    """Tells the parent when the run has been read, just before the folder is first written to."""

    def __init__(self, pipe: int) -> None:
        self.pipe = pipe

    def on_start(self, trainer: rollick.Trainer) -> None:
        os.write(self.pipe, b".")


def outcome(run: Path) -> tuple[list[bytes], list[dict[str, Any]]]:
    weights = [values.tobytes() for policy in load_all(run).values() for values in policy.state_dict().values()]
    clocked = ("seconds", "steps_per_second")
    return weights, [{key: value for key, value in row.items() if key not in clocked} for row in read_metrics(run)]


def kill_and_resume(name: str, kills: int, folder: Path) -> bool:
    """Kill runs of one cell this many times in all, and compare each that ends with a straight run."""
    settings = CELLS[name]
    if "env" not in settings:
        rollick.record("CartPole-v1", "random", 30, out=folder / "data")
        settings = settings | {"dataset": str(folder / "data")}
    started = time.perf_counter()
    train(settings, folder / "straight")
    pause = min(time.perf_counter() - started, RunFolder.open(folder / "straight").summary()["seconds"] + 1) / 2
    expected, killed, runs, equal, exact = outcome(folder / "straight"), 0, 0, 0, 0
    while killed < kills:
        run, result = folder / f"killed-{runs}", "killed"
        while result == "killed" and killed < kills:
            result = attempt(settings, run, pause)
            killed += result == "killed"
        if result == "failed":
            print(f"| {name} | a resume failed after {killed} kills | | |")
            return False
        train(settings | {"callbacks": []}, run)
        runs, equal = runs + 1, equal + (outcome(run) == expected)
        exact += RunFolder.open(run).summary()["exact"]
    print(f"| {name} | {killed} of {killed} | {equal} of {runs} | {exact} of {runs} |", flush=True)
    return equal == runs


def soak(name: str, env: str, steps: float, **settings: Any) -> None:
    """Speed and memory in the second and the last tenth of a run."""
    marks = []
    with (
        tempfile.TemporaryDirectory() as out,
        rollick.Trainer(env, out=out, preset=False, adapt=False, **settings) as trainer,
    ):
        for report in trainer.iterate(steps):
            marks.append((report.steps, time.process_time(), psutil.Process().memory_info().rss / 2**20))
    tenths = np.array_split(np.array(marks), 10)
    cells = [
        f"{np.ptp(part[:, 0]) / np.ptp(part[:, 1]):,.0f} steps/s, {statistics.median(part[:, 2]):.0f} MB"
        for part in (tenths[1], tenths[-1])
    ]
    print(f"| {name} | {steps:,.0f} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["kills", "soak"])
    parser.add_argument("--only", default="*", help=f"patterns for the cells: {', '.join(CELLS)}")
    parser.add_argument("--kills", type=int, default=10, help="for each cell (%(default)s)")
    parser.add_argument("--share", type=float, default=1.0, help="of the soak's steps (%(default)s)")
    arguments = parser.parse_args()
    if arguments.what == "soak":
        print("| Run | Steps | Second tenth | Last tenth |\n|---|---|---|---|")
        wide = {"n_envs": 64, "n_steps": 128, "batch_size": 512, "n_epochs": 1}
        soak("PPO, `rollick/CartPole-v1`", "rollick/CartPole-v1", 1e8 * arguments.share, **wide)
        pool = {"self_play": {"snapshot_every": 50_000, "window": 10}, "encoder": "flatten"}
        soak("Self-play, `rollick/ConnectFour-v0`", "rollick/ConnectFour-v0", 1e7 * arguments.share, **wide, **pool)
        return
    print("| Cell | Kills resumed from | Runs bit-equal | Runs reported as exact |\n|---|---|---|---|", flush=True)
    results = []
    for name in CELLS:
        if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.only.split(",")):
            with tempfile.TemporaryDirectory() as folder:
                os.environ["ROLLICK_HOME"] = f"{folder}/home"
                results.append(kill_and_resume(name, arguments.kills, Path(folder)))
    raise SystemExit(not (results and all(results)))


if __name__ == "__main__":
    main()
