"""Board games from self-play alone, with no preset: the score against fixed players as the CPU seconds pass.

Run: python benchmarks/boards.py connect4 hex othello breakthrough --seeds 1 2 3 --seconds 60 300 600
Each line of JSON is one seed at one time. Games start with four random moves, and the agent takes both seats.
`--solver` also counts Connect Four's mistakes against an exact solver, which needs `pip install bitbully`.
"""

import argparse
import functools
import itertools
import json
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pettingzoo

import rollick
from rollick.envs.compiled import register
from rollick.envs.construction.openspiel import observation_of
from rollick.search.lookahead import with_search
from rollick.settings import parse_overrides

OPENING = 4
#: Pascal Pons' classes of positions: the moves that have been made, and those that perfect play has left.
POSITIONS = {"hard openings": (range(1, 15), range(28, 43)), "middle games": (range(15, 29), range(14, 28))}


class Game(NamedTuple):
    env: str
    env_kwargs: dict[str, Any]
    #: The same game in OpenSpiel, with the same numbers for its moves.
    spiel: str | None
    #: The agent's simulations, and its opponent. "openspiel:equal" gets the CPU time per move that the agent takes.
    matches: list[tuple[int, str]]


BREAKTHROUGH = "breakthrough(rows=6,columns=6)"
GAMES = {
    "connect4": Game(
        "rollick/ConnectFour-v0", {}, "connect_four", [(0, "minimax:4"), (200, "minimax:8"), (100, "openspiel:equal")]
    ),
    "hex": Game("rollick/Hex-v0", {"size": 7}, "hex(board_size=7)", [(100, "mcts:1000"), (100, "openspiel:equal")]),
    "othello": Game("rollick/Othello-v0", {"size": 6}, None, [(100, "mcts:1000")]),
    "breakthrough": Game(f"openspiel:{BREAKTHROUGH}", {}, BREAKTHROUGH, [(0, "openspiel:100")]),
}


def move_after(env: Any, history: list[int], policy: rollick.Policy) -> int:
    env.reset()
    for move in history:
        env.step(move)
    return int(policy.act(env.observe(env.agent_selection), game=env))


def against_openspiel(game: Game, policy: rollick.Policy, playouts: int | None, games: int, seed: int) -> float:
    """The score against OpenSpiel's own compiled MCTS. With no `playouts`, they follow each side's time."""
    import pyspiel

    spiel, rng, total = pyspiel.load_game(game.spiel), np.random.default_rng(seed), 0.0
    env = None if game.env.startswith("openspiel:") else pettingzoo.make("aec", game.env, **game.env_kwargs)
    count = playouts or 1000
    for index in range(-2 * (playouts is None), games):  # the first two only find the time
        evaluator, own_seed = pyspiel.RandomRolloutEvaluator(1, seed + index + 2), seed + index + 2
        bot = pyspiel.MCTSBot(spiel, evaluator, 2.0, count, 1000, False, own_seed, False)
        state, own, seconds = spiel.new_initial_state(), index % 2, ([], [])
        while not state.is_terminal():
            started, player = time.process_time(), state.current_player()
            if state.move_number() < OPENING:
                state.apply_action(rng.choice(state.legal_actions()))
                continue
            if player != own:
                move = bot.step(state)
            elif env is None:
                move = policy.act(observation_of(state, own), game=state)
            else:
                move = move_after(env, state.history(), policy)
            seconds[player].append(time.process_time() - started)
            state.apply_action(move)
        if playouts is None and all(seconds):
            count = round(count * np.median(seconds[own]) / np.median(seconds[1 - own]))
        total += (index >= 0) * (1 + np.sign(state.returns()[own])) / 2
    return total / games


def score(game: Game, policy: rollick.Policy, simulations: int, opponent: str, games: int, seed: int) -> float:
    kind, _, playouts = opponent.partition(":")
    try:
        with_search(policy, simulations)
        if kind == "openspiel":
            return against_openspiel(game, policy, None if playouts == "equal" else int(playouts), games, seed)
        players = {"agent": policy, "opponent": opponent}
        standings = rollick.arena(game.env, players, games, opening=OPENING, seed=seed, env_kwargs=game.env_kwargs)
        return standings.to_data()["players"]["agent"]["score"]
    finally:
        policy.search = None


@functools.cache
def solved_positions(kind: str, count: int) -> list[tuple[list[int], set[int]]]:
    """Positions from random play, each as its moves, and the moves that keep its win, draw or loss."""
    from bitbully import BitBully, Board

    (made, left), solver, rng = POSITIONS[kind], BitBully(opening_book="12-ply-dist"), np.random.default_rng(0)
    found = []
    while len(found) < count:
        board, history, length = Board(), [], rng.choice(made)
        while len(history) < length and not board.is_game_over():
            history.append(int(rng.choice(board.legal_moves())))
            board.play(history[-1])
        if not board.is_game_over() and solver.score_to_moves_left(value := solver.mtdf(board), board) in left:
            scores = solver.score_all_moves(board)
            found.append((history, {move for move in scores if np.sign(scores[move]) == np.sign(value)}))
    return found


def mistakes(policy: rollick.Policy, count: int) -> dict[str, float]:
    """The share of Connect Four's positions in which a search of 600 simulations loses value."""
    env = pettingzoo.make("aec", GAMES["connect4"].env)
    try:
        with_search(policy, 600)
        return {
            f"mistakes in {kind}": np.mean(
                [move_after(env, history, policy) not in best for history, best in solved_positions(kind, count)]
            )
            for kind in POSITIONS
        }
    finally:
        policy.search = None


def measure(name: str, seed: int, arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """Only training counts toward the seconds."""
    game, settings = GAMES[name], {"report_every": 10_000, "max_time": "10h"} | parse_overrides(arguments.set)
    with rollick.Trainer(game.env, env_kwargs=game.env_kwargs, seed=seed, **settings) as trainer:
        reports, spent = trainer.iterate(10**10), 0.0
        for seconds in sorted(arguments.seconds):
            while spent < seconds:
                started = time.process_time()
                next(reports)
                spent += time.process_time() - started
            line = {"algo": trainer.config.run.algo.name, "cpu_seconds": round(spent), "steps": trainer.steps}
            for simulations, opponent in game.matches:
                if not arguments.against or opponent in arguments.against:
                    games = arguments.games * (1 if simulations else 5)
                    result = score(game, trainer.policy, simulations, opponent, games, seed)
                    line[f"{simulations} simulations against {opponent}"] = round(result, 3)
            yield line | (mistakes(trainer.policy, arguments.solver) if arguments.solver and name == "connect4" else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=GAMES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--seconds", nargs="+", type=float, default=[60, 300, 600])
    parser.add_argument("--games", type=int, default=100, help="With a search; five times as many without.")
    parser.add_argument("--against", nargs="+", help="Only these opponents.")
    parser.add_argument("--solver", type=int, metavar="POSITIONS")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="Such as algo=alphazero.")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*games repeated")
    register()
    for name, seed in itertools.product(arguments.names, arguments.seeds):
        for line in measure(name, seed, arguments):
            print(json.dumps({"game": name, "seed": seed, **line}), flush=True)


if __name__ == "__main__":
    main()
