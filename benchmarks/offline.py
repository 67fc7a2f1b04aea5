"""Reproduces the figures of docs/recordings.md: `python benchmarks/offline.py [PART]... [--seeds 1 2 3]`."""

import argparse
import functools
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import psutil
from gymnasium import spaces

import rollick
from rollick.datasets import Episode, Labels, MinariWriter, open_sources
from rollick.spaces import ActionLayout, Layout, Seat
from rollick.tools.identify import OpponentIdentifier
from rollick.tools.recording.record import record

POLE, LANDER, CONNECT_FOUR = "CartPole-v1", "LunarLander-v3", "rollick/ConnectFour-v0"
OPPONENTS = ["random", "minimax:2", "minimax:6"]
EPISODES = 100
CONTROLLERS = [[0, 0, 1, -0.05], [0, 0, 1, -0.02], [0, 0, 1, 0], [0, 0, 1, 0.01], [0.1, 0.3, 3, 1]]
HOPPER = "Hopper-v5"
_KEPT = tempfile.TemporaryDirectory()
Figures = dict[str, float]


def balance(observation: np.ndarray) -> int:
    return int(observation @ [0.1, 0.3, 3.0, 1.0] > 0)


def topple(observation: np.ndarray, rng: np.random.Generator) -> int:
    """Pushes the wrong way more often than not."""
    return balance(observation) ^ int(rng.random() < 0.7)


def land(observation: np.ndarray) -> int:
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return heuristic(SimpleNamespace(unwrapped=SimpleNamespace(continuous=False)), observation)


def cloned(env: str, algo: str, dataset: Any, seed: int, episodes: int = EPISODES, **settings: Any) -> float:
    with rollick.Trainer(env, algo, dataset=dataset, seed=seed, eval_every=0, **settings) as trainer:
        trainer.train()
        return trainer.evaluate(episodes).mean_return


def expert(folder: Path, seed: int) -> Figures:
    demos = record(POLE, balance, 20, out=folder / "demos", seed=seed)
    return {algo: cloned(POLE, algo, demos, seed) for algo in ("bc", "marwil")}


def mixed(folder: Path, seed: int) -> Figures:
    good = record(POLE, balance, 1, out=folder / "good", seed=seed)
    bad = record(POLE, topple, 500, out=folder / "bad", seed=seed)
    share = {"expert's share of steps": good.steps / (good.steps + bad.steps)}
    scores = {algo: cloned(POLE, algo, [good, bad], seed) for algo in ("bc", "marwil")}
    return share | scores | mixed_iql(folder, seed, [good, bad])


def mixed_iql(folder: Path, seed: int, dataset: Any) -> Figures:
    """Of the policy that the run gives, which its evaluations choose, and of its last. These episodes are others."""
    with rollick.Trainer(POLE, "iql", dataset=dataset, seed=seed, out=folder / "iql") as trainer:
        trainer.train()
    policies = {"iql": rollick.load(folder / "iql"), "iql, last": trainer.policy}
    return {name: rollick.evaluate(each, POLE, EPISODES, seed=1000).mean_return for name, each in policies.items()}


@functools.cache
def hopper_log() -> Path:
    """Every other episode of PPO's first 200,000 steps. All seeds share it."""
    out, log = Path(_KEPT.name, "hopper"), {"name": "log_episodes", "one_in": 2}
    with rollick.Trainer(HOPPER, "ppo", seed=101, steps=200_000, out=out, eval_every=0, callbacks=[log]) as trainer:
        trainer.train()
    return out / "episodes"


def hopper(folder: Path, seed: int) -> Figures:
    scores = {algo: cloned(HOPPER, algo, hopper_log(), seed, episodes=20) for algo in ("bc", "iql")}
    return scores | {"iql / bc": scores["iql"] / scores["bc"]}


def d3rlpy(folder: Path, seed: int) -> Figures:
    """IQL with the paper's settings and 64-64 networks, on both sides. It needs `pip install d3rlpy`."""
    import d3rlpy as peer
    import gymnasium

    updates, (log,) = 5000, open_sources(hopper_log())
    settings: dict[str, Any] = {"batch_size": 256, "expectile": 0.7, "tau": 0.005, "max_weight": 100}
    own: dict[str, Any] = {"net_arch": [64, 64], "learning_rate": 3e-4, "beta": 3, "max_grad_norm": None}
    own |= {"normalize_rewards": False, "normalize_advantage": False, "eval_every": 0}
    with rollick.Trainer(HOPPER, "iql", dataset=log, seed=seed, **settings | own) as trainer:
        started = time.process_time()
        trainer.train(updates * 256)
        figures = {"updates/s": updates / (time.process_time() - started), "return": trainer.evaluate(20).mean_return}

    episodes = [
        peer.dataset.Episode(
            each.observations[:-1].astype("f"), each.actions, each.rewards[:, None].astype("f"), each.terminated
        )
        for each in log.read(range(len(log.lengths)))
    ]
    peer.seed(seed)
    layers = peer.models.VectorEncoderFactory([64, 64])
    networks = {f"{name}_encoder_factory": layers for name in ("actor", "critic", "value")}
    scaler = peer.preprocessing.StandardObservationScaler()
    learner = peer.algos.IQLConfig(weight_temp=3, observation_scaler=scaler, **settings, **networks).create()
    data, started = peer.dataset.create_infinite_replay_buffer(episodes), time.process_time()
    learner.fit(data, updates, updates, logger_adapter=peer.logging.NoopAdapterFactory(), show_progress=False)
    figures["d3rlpy's updates/s"] = updates / (time.process_time() - started)
    figures["d3rlpy's return"] = peer.metrics.evaluate_qlearning_with_environment(learner, gymnasium.make(HOPPER), 20)
    return figures


def linear_policy(weights: list[float]) -> rollick.Policy:
    with rollick.Trainer(POLE, "a2c", preset=False, adapt=False, net_arch=[], normalize_observations=False) as trainer:
        state = trainer.policy.state_dict()
        (name,) = (name for name in state if name.startswith("head") and name.endswith("weight"))
        trainer.policy.load_state_dict(state | {name: np.array([[0] * 4, weights], np.float32)})
        return trainer.policy


def estimates(folder: Path, seed: int) -> Figures:
    """Five linear controllers, judged by a log in which each of them plays with 40% of its actions at random."""
    policies = [linear_policy(weights) for weights in CONTROLLERS]
    log = [
        record(POLE, policy, 50, out=folder / str(index), noise=0.4, seed=10 * seed + index)
        for index, policy in enumerate(policies)
    ]
    figures = {}
    for index, policy in enumerate(policies):
        found = rollick.estimate(policy, log)
        lengths = rollick.evaluate(policy, POLE, EPISODES).returns
        figures[f"{index}: true"] = float(
            np.mean(1 - found.gamma ** np.minimum(lengths, found.horizon)) / (1 - found.gamma)
        )
        figures[f"{index}: estimate"] = np.nan if found.value is None else found.value
        figures[f"{index}: low"], figures[f"{index}: high"] = found.interval or (np.nan, np.nan)
    return figures


def lander(folder: Path, seed: int) -> Figures:
    demos = record(LANDER, land, 200, out=folder / "demos", seed=seed)
    figures = {"teacher": demos.mean_returns.popitem()[1]}
    figures["clone"] = cloned(LANDER, "bc", demos, seed, out=folder / "clone")
    rollout = 16 * 1024
    settings: dict[str, Any] = {"init_from": str(folder / "clone"), "eval_every": rollout, "eval_episodes": 20}
    with rollick.Trainer(LANDER, "ppo", seed=seed, critic_warmup=rollout, learning_rate=1e-4, **settings) as trainer:
        scores = [report.metrics.get("eval/mean_return") for report in trainer.iterate(11 * rollout)]
    before, _warmed_up, *after = (score for score in scores if score is not None)
    assert len(after) == 10
    return figures | {
        "clone / teacher": figures["clone"] / figures["teacher"],
        "worst PPO / clone": min(after) / before,
    }


def identification(folder: Path, seed: int) -> Figures:
    known = record(CONNECT_FOUR, "minimax:4", 6000, opponents=OPPONENTS, out=folder / "known", seed=seed)
    unseen = record(CONNECT_FOUR, "minimax:4", 1800, opponents=OPPONENTS, out=folder / "unseen", seed=seed + 1000)
    identifier = OpponentIdentifier.train(known, folder / "identifier", players="minimax:4", seed=seed)
    return {f"{games} games": share for games, share in identifier.accuracy(unseen, players="minimax:4").items()}


def write_noise(folder: Path, episodes: int, seed: int) -> Path:
    """Episodes of 1,000 steps with 32 numbers in an observation. Neither speed nor memory depends on their meaning."""
    rng, space = np.random.default_rng(seed), spaces.Box(-np.inf, np.inf, (32,))
    writer = MinariWriter(folder, Seat(Layout(space), ActionLayout(spaces.Discrete(4))), space, "Noise.")
    for _ in range(episodes):
        observations = rng.standard_normal((1001, 32), np.float32)
        writer.add(Episode(observations, rng.integers(0, 4, 1000), rng.random(1000)), Labels())
    return folder


def speed(folder: Path, seed: int) -> Figures:
    """Steps per CPU second after the first report. When streamed, every step is read from disk and checked again."""
    demos = record(POLE, balance, 100, out=folder / "demos", seed=seed)
    settings: dict[str, Any] = {"batch_size": 512, "holdout": 0, "report_every": 100_000, "seed": seed}
    figures = {}
    for name, megabytes in (("in memory", 256), ("streamed", 1)):
        for engine in ("tape", "eager"):
            with rollick.Trainer(
                None, "marwil", dataset=demos, engine=engine, dataset_megabytes=megabytes, **settings
            ) as trainer:
                trainer.train(100_000)
                started, before = time.process_time(), trainer.steps
                trainer.train(2_000_000 if engine == "tape" else 500_000)
                figures[f"{name}, {engine}"] = (trainer.steps - before) / (time.process_time() - started)
        figures[f"{name}, ratio"] = figures[f"{name}, tape"] / figures[f"{name}, eager"]
    return figures


def peak_megabytes(dataset: Path, steps: int) -> float:
    process = psutil.Process()
    with rollick.Trainer(None, "marwil", dataset=dataset, batch_size=512, dataset_megabytes=16) as trainer:
        return max(process.memory_info().rss for _ in trainer.iterate(steps)) / 2**20


def memory(folder: Path, seed: int) -> Figures:
    """Peak resident memory over one epoch of the larger data set, each in a new process."""
    figures = {}
    for episodes in (300, 3000):
        dataset = write_noise(folder / str(episodes), episodes, seed)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            figures[f"MB at {episodes / 1000:g}M steps"] = pool.submit(peak_megabytes, dataset, 3_000_000).result()
    return figures


PARTS = {
    part.__name__: part for part in (expert, mixed, hopper, d3rlpy, estimates, lander, identification, speed, memory)
}


def report(part: Callable[[Path, int], Figures], seeds: Sequence[int]) -> None:
    rows = []
    for seed in seeds[:1] if part in (speed, memory) else seeds:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(part(Path(folder), seed))
    for name in rows[0]:
        values = [row[name] for row in rows]
        listed = ", ".join(f"{value:.3g}" for value in values)
        print(f"{part.__name__}: {name}: median {statistics.median(values):.3g} of {listed}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; the default is all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}")
    for name in arguments.parts or PARTS:
        report(PARTS[name], arguments.seeds)


if __name__ == "__main__":
    main()
