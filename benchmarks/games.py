"""Trains the games with their presets and measures them against fixed players. Each seed prints a line of JSON.

Run: python benchmarks/games.py connect4 tictactoe tag spread elo --seeds 1 2 3
"""

import argparse
import itertools
import json
import time
from typing import Any

import numpy as np

import rollick
from rollick.selfplay.ratings import rate
from rollick.settings import parse_overrides

EPISODES = 100
TAG, SPREAD = "mpe2:simple_tag_v4", "mpe2:simple_spread_v4"
PUSHES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])  # what each action does in both

Results = dict[str, Any]


def flee(observation: np.ndarray) -> int:
    """simple_tag's prey: away from the hunters, the nearest most of all, and back from the edge."""
    position, hunters = observation[2:4], observation[8:14].reshape(3, 2)
    away = -(hunters / (np.square(hunters).sum(1, keepdims=True) + 1e-6)).sum(0)
    return int((PUSHES @ (away - 30 * np.sign(position) * (np.abs(position) - 0.7).clip(0))).argmax())


def go_to_landmark(observation: np.ndarray) -> int:
    """simple_spread's agents all work out the assignment with the least total distance, and brake as they arrive."""
    velocity, landmarks = observation[:2], observation[4:10].reshape(3, 2)
    agents = np.vstack([[0, 0], observation[10:14].reshape(2, 2)])
    order = min(itertools.permutations(range(3)), key=lambda each: np.hypot(*(landmarks[list(each)] - agents).T).sum())
    return int(np.square(landmarks[order[0]] - 0.4 * velocity - 0.2 * PUSHES).sum(1).argmin())


def train(env: str, seed: int, settings: Results) -> tuple[rollick.Trainer, Results]:
    started = time.process_time()
    with rollick.Trainer(env, seed=seed, **{"algo": "ppo"} | settings) as trainer:
        trainer.train()
    return trainer, {"steps": trainer.steps, "cpu_seconds": round(time.process_time() - started)}


def against(env: str, policy: rollick.Policy, opponent: str, games: int, seed: int, opening: int = 0) -> Results:
    standings = rollick.arena(env, {"agent": policy, "opponent": opponent}, games, seed=seed, opening=opening)
    return standings.to_data()["players"]["agent"]


def mean_return(env: str, players: Results, seat: str, seed: int) -> float:
    """Of the seats whose names start with `seat`. `players` gives a policy or a rule for each such start."""
    import pettingzoo

    game, rng, total = pettingzoo.make("parallel", env), np.random.default_rng(seed), 0.0
    for episode in range(EPISODES):
        observations, _ = game.reset(seed=1000 * seed + episode)
        while game.agents:
            actions = {}
            for name, observation in observations.items():
                player = players[name.rpartition("_")[0]]
                actions[name] = rng.integers(5) if player is None else getattr(player, "act", player)(observation)
            observations, rewards, *_ = game.step(actions)
            total += np.mean([reward for name, reward in rewards.items() if name.startswith(seat)])
    return round(total / EPISODES, 2)


def connect4(seed: int, settings: Results) -> Results:
    """Trained on the compiled game, and measured on PettingZoo's."""
    trainer, results = train("rollick/ConnectFour-v0", seed, settings)
    env, policy = "classic/connect_four-v3", trainer.policy
    return results | {
        "wins_against_random": against(env, policy, "random", 1000, seed)["wins"] / 1000,
        "score_against_minimax_4": against(env, policy, "minimax:4", 1000, seed)["score"],
        "after_4_random_moves": against(env, policy, "minimax:4", 1000, seed, opening=4)["score"],
    }


def tictactoe(seed: int, settings: Results) -> Results:
    trainer, results = train("classic/tictactoe-v3", seed, settings)
    seats = against("classic/tictactoe-v3", trainer.policy, "minimax:9", 2000, seed)["seats"]
    return results | {f"losses_in_1000_as_{seat}": record["losses"] for seat, record in seats.items()}


def tag(seed: int, settings: Results) -> Results:
    policies = {"hunters": {"seats": "adversary_*"}, "prey": {"scripted": flee}}
    trainer, results = train(TAG, seed, {"policies": policies} | settings)
    for name, hunter in (("random", None), ("trained", trainer.policy)):
        paid = mean_return("mpe/simple_tag-v4", {"adversary": hunter, "agent": flee}, "adversary", seed)
        results[f"catches_{name}"] = round(paid / 10, 3)
    return results


def spread(seed: int, settings: Results) -> Results:
    trainer, results = train(SPREAD, seed, settings)
    for name, team in (("random", None), ("scripted", go_to_landmark), ("trained", trainer.policy)):
        results[name] = mean_return("mpe/simple_spread-v4", {"agent": team}, "agent", seed)
    gap = (results["trained"] - results["random"]) / (results["scripted"] - results["random"])
    return results | {"gap_closed": round(gap, 2)}


def elo(seed: int, settings: Results) -> Results:
    """2,000 simulated round robins of 100 games a pair, among four players of known strength who also draw."""
    rng, strengths, ratings = np.random.default_rng(seed), np.array([750.0, 950, 1050, 1250]), []
    for _ in range(2000):
        results = np.zeros((4, 4, 3), np.int64)
        for one, other in itertools.combinations(range(4), 2):
            score = 1 / (1 + 10 ** ((strengths[other] - strengths[one]) / 400))
            half = 0.3 * min(score, 1 - score)
            results[one, other] = rng.multinomial(100, [score - half, 2 * half, 1 - score - half])
            results[other, one] = results[one, other, ::-1]
        ratings.append(rate(results))
    found, low, high = np.stack(ratings, 1)
    covered = (low <= strengths) & (strengths <= high)
    return {"largest_bias": round(np.abs(found.mean(0) - strengths).max(), 1), "coverage": covered.mean()}


BENCHMARKS = {each.__name__: each for each in (connect4, tictactoe, tag, spread, elo)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="Settings over the presets.")
    arguments = parser.parse_args()
    for name, seed in itertools.product(arguments.benchmarks, arguments.seeds):
        results = BENCHMARKS[name](seed, parse_overrides(arguments.set))
        print(json.dumps({"benchmark": name, "seed": seed, **results}), flush=True)


if __name__ == "__main__":
    main()
