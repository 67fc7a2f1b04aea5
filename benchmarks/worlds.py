"""Measures environments by themselves, under random actions and with resets included, beside the outside library.

The sides of a row take turns, and the quickest round of each counts. `workers` needs two idle cores.
"""

import argparse
import functools
import time
import timeit
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any

import gymnasium
import numpy as np
import pettingzoo

from rollick.cores import count_cores
from rollick.envs import EnvSettings, Worlds, compiled, make_worlds
from rollick.spaces import MASK

#: Plays for a while, and returns the seconds that a step of one copy took.
Side = Callable[[], float]

GAMES = {"rollick/ConnectFour-v0": "classic/connect_four-v3", "rollick/TicTacToe-v0": "classic/tictactoe-v3"}
FAMILIES = ("winding", "branching", "looped", "rooms")
random = np.random.default_rng(0)


def quickest(sides: Sequence[Side], rounds: int) -> list[float]:
    return np.min([[side() for side in sides] for _ in range(rounds)], axis=0).tolist()


def started(env: Any, **settings: Any) -> Worlds:
    worlds = make_worlds(EnvSettings(env=env, **settings), seed=0)
    worlds.reset()
    return worlds


def choose_at_random(worlds: Worlds) -> None:
    for seat, seen, commands in zip(worlds.seats, worlds.observation, worlds.commands, strict=True):
        if seat.action.categories:
            commands[:, 0] = (random.random((worlds.count, seat.action.mask_size)) + seen.get(MASK, 0)).argmax(1)
        else:
            commands[:] = random.uniform(seat.action.space.low, seat.action.space.high, commands.shape)


def play_worlds(worlds: Worlds, ticks: int) -> float:
    seconds = 0.0
    for _ in range(ticks):
        choose_at_random(worlds)
        began = time.perf_counter()
        worlds.step()
        seconds += time.perf_counter() - began
    return seconds / ticks / worlds.count


def play_gymnasium(env: gymnasium.Env, steps: int = 200) -> float:
    actions = [env.action_space.sample() for _ in range(steps)]
    began = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return (time.perf_counter() - began) / steps


def play_pettingzoo(env: pettingzoo.AECEnv, moves: int = 60) -> float:
    draws = random.random((moves, env.action_space(env.agents[0]).n))
    began = time.perf_counter()
    for draw in draws:
        env.step((draw + env.observe(env.agent_selection)["action_mask"]).argmax())
        if any(env.terminations.values()):
            env.reset()
    return (time.perf_counter() - began) / moves


def play_vector(vector: gymnasium.vector.VectorEnv, ticks: int) -> float:
    actions = vector.action_space.sample()
    return timeit.timeit(lambda: vector.step(actions), number=ticks) / ticks / vector.num_envs


def original(id: str) -> Side | None:
    """The environment of which a compiled world is the twin."""
    if id in GAMES:
        env, play = pettingzoo.make("aec", GAMES[id]), play_pettingzoo
    elif (name := id.removeprefix("rollick/")) in gymnasium.registry:
        env, play = gymnasium.make(name), play_gymnasium
    else:
        return None
    env.reset(seed=0)
    return functools.partial(play, env)


def compiled_worlds(rounds: int) -> None:
    print("| Id | Step | The original's | Ratio |\n|---|---|---|---|")
    for id in compiled.IDS:
        sides = [functools.partial(play_worlds, started(id, n_envs=256), 50), original(id)]
        ours, *theirs = quickest([side for side in sides if side], rounds)
        beside = f"{theirs[0] * 1e6:.1f} µs | **{theirs[0] / ours:.0f}**" if theirs else "|"
        print(f"| `{id}` | {ours * 1e9:.0f} ns | {beside} |", flush=True)


class Busy(gymnasium.Env):
    """Adds up some numbers in each step."""

    observation_space = gymnasium.spaces.Box(0, 1, (4,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, numbers: int) -> None:
        self.numbers = range(numbers)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return np.zeros(4, np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        sum(self.numbers)
        return np.zeros(4, np.float32), 0.0, False, False, {}


def workers(rounds: int, copies: int = 8) -> None:
    print("| A step takes | `AsyncVectorEnv` | `workers: 0` | `workers: 2` |\n|---|---|---|---|")
    per_number = min(timeit.repeat(lambda: sum(range(10_000)), number=1, repeat=200)) / 10_000
    for microseconds in (10, 100, 1000):
        make, ticks = functools.partial(Busy, round(microseconds / 1e6 / per_number)), max(1000 // microseconds, 3)
        with ExitStack() as stack:
            sides: list[Side] = []
            for kind in (gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv):
                vector = stack.enter_context(closing(kind([make] * copies)))
                vector.reset()
                sides.append(functools.partial(play_vector, vector, ticks))
            for count in (0, 2):
                worlds = stack.enter_context(closing(started(make, n_envs=copies, workers=count)))
                worlds.use_cores(count_cores())
                play_worlds(worlds, 128)  # until it is known that the global generators are not used
                sides.append(functools.partial(play_worlds, worlds, ticks))
            baseline, *others = quickest(sides, rounds)
        print(f"| {microseconds:,} µs | {' | '.join(f'{baseline / each:.2f}' for each in others)} |", flush=True)


def maze(levels: int = 2000) -> None:
    def least_tried(worlds: Worlds) -> None:
        here = worlds.observation[0]["observation"][:, :-3].reshape(-1, 3, 3, 4, 2)[
            :, 1, 1
        ]  # each side's wall and marks
        worlds.commands[0][:, 0] = (here @ [100, 1]).argmin(1)

    def success(family: str, choose: Callable[[Worlds], None]) -> float:
        worlds = started("rollick/Maze-v0", n_envs=levels, env_kwargs={"family": family, "difficulty": 1})
        first = np.full(levels, np.nan)
        while np.isnan(first).any():
            choose(worlds)
            worlds.step()
            first = np.where(np.isnan(first) & (worlds.over == 1), worlds.success, first)
        return float(first.mean())

    print(f"| Success at difficulty 1 | {' | '.join(f'`{family}`' for family in FAMILIES)} |\n{'|---' * 5}|")
    for name, choose in (("Random actions", choose_at_random), ("Always the least tried opening", least_tried)):
        print(f"| {name} | {' | '.join(f'{success(family, choose):.1%}' for family in FAMILIES)} |", flush=True)


def minimax(rounds: int, positions: int = 64) -> None:
    from rollick.policies.minimax import Minimax

    worlds = started("rollick/ConnectFour-v0", n_envs=positions)
    play_worlds(worlds, 100)
    boards, masks = (
        np.stack([worlds.observation[seat][key][world] for world, seat in np.argwhere(worlds.acting)])
        for key in worlds.observation[0]
    )
    print("| Depth | A move |\n|---|---|")
    for depth in (4, 6, 8):
        player = Minimax(worlds.seats[0], depth, seed=0)
        routine = player.bind(boards, masks, np.zeros((positions, 1), np.float32), np.array([positions]))
        print(f"| {depth} | {min(timeit.repeat(routine.run, number=1, repeat=rounds)) / positions * 1e6:.0f} µs |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["compiled", "workers", "maze", "minimax"])
    parser.add_argument("--rounds", type=int, default=20, help="default: %(default)s")
    arguments = parser.parse_args()
    if arguments.what == "maze":
        maze()
    else:
        {"compiled": compiled_worlds, "workers": workers, "minimax": minimax}[arguments.what](arguments.rounds)
