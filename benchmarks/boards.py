"""Board games from self-play alone, with no preset: the score against fixed players as the CPU seconds pass.

Run: python benchmarks/boards.py connect4 hex othello breakthrough --seeds 1 2 3 --seconds 60 300 600
Each line of JSON is one seed at one time. Games start with four random moves, and the agent takes both seats.
"""

import argparse
import itertools
import json
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import rollick
from rollick.envs.construction.openspiel import observation_of
from rollick.search.lookahead import with_search
from rollick.settings import parse_overrides

OPENING = 4


class Game(NamedTuple):
    env: str
    env_kwargs: dict[str, Any]
    #: The agent's simulations, and its opponent.
    matches: list[tuple[int, str]]


GAMES = {
    "connect4": Game("rollick/ConnectFour-v0", {}, [(0, "minimax:4"), (200, "minimax:8")]),
    "hex": Game("rollick/Hex-v0", {"size": 7}, [(100, "mcts:1000")]),
    "othello": Game("rollick/Othello-v0", {"size": 6}, [(100, "mcts:1000")]),
    "breakthrough": Game("openspiel:breakthrough(rows=6,columns=6)", {}, [(0, "openspiel:100")]),
}


def against_openspiel(name: str, policy: rollick.Policy, playouts: int, games: int, seed: int) -> float:
    """The score against OpenSpiel's own compiled MCTS, in OpenSpiel's own game."""
    import pyspiel

    game, rng, total = pyspiel.load_game(name), np.random.default_rng(seed), 0.0
    bot = pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(1, seed), 2.0, playouts, 1000, False, seed, False)
    for index in range(games):
        state, own = game.new_initial_state(), index % 2
        while not state.is_terminal():
            if state.move_number() < OPENING:
                state.apply_action(rng.choice(state.legal_actions()))
            elif state.current_player() == own:
                state.apply_action(policy.act(observation_of(state, own), game=state))
            else:
                state.apply_action(bot.step(state))
        total += (1 + np.sign(state.returns()[own])) / 2
    return total / games


def score(game: Game, policy: rollick.Policy, simulations: int, opponent: str, games: int, seed: int) -> float:
    kind, _, playouts = opponent.partition(":")
    try:
        with_search(policy, simulations)
        if kind == "openspiel":
            return against_openspiel(game.env.partition(":")[2], policy, int(playouts), games, seed)
        players = {"agent": policy, "opponent": opponent}
        standings = rollick.arena(game.env, players, games, opening=OPENING, seed=seed, env_kwargs=game.env_kwargs)
        return standings.to_data()["players"]["agent"]["score"]
    finally:
        policy.search = None


def measure(game: Game, seed: int, times: list[float], games: int, settings: dict[str, Any]) -> Iterator[dict]:
    """Only training counts toward the seconds."""
    with rollick.Trainer(game.env, env_kwargs=game.env_kwargs, seed=seed, report_every=10_000, **settings) as trainer:
        reports, spent = trainer.iterate(10**10), 0.0
        for seconds in sorted(times):
            while spent < seconds:
                started = time.process_time()
                next(reports)
                spent += time.process_time() - started
            scores = {
                f"{simulations} simulations against {opponent}": round(
                    score(game, trainer.policy, simulations, opponent, games, seed), 3
                )
                for simulations, opponent in game.matches
            }
            yield {"algo": trainer.config.run.algo.name, "cpu_seconds": round(spent), "steps": trainer.steps} | scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=GAMES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--seconds", nargs="+", type=float, default=[60, 300, 600])
    parser.add_argument("--games", type=int, default=200)
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="Such as algo=alphazero.")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*games repeated")
    for name, seed in itertools.product(arguments.names, arguments.seeds):
        for line in measure(GAMES[name], seed, arguments.seconds, arguments.games, parse_overrides(arguments.set)):
            print(json.dumps({"game": name, "seed": seed, **line}), flush=True)


if __name__ == "__main__":
    main()
