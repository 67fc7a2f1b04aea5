"""Searches of a batch of games: Gumbel search with a policy's network, and plain search with random playouts."""

import zlib
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rollick.engine import Engine
from rollick.envs.simulator import OVER, Simulator
from rollick.errors import UsageError
from rollick.policies import Batch, Policy
from rollick.search.tree import Forest
from rollick.spaces import MASK


class TreeSearch(ABC):
    """Chooses a move in each of a simulator's rows. After `run`, `forest` holds the moves and improved policies."""

    #: The share of its moves that are drawn evenly instead, as in training.
    random_moves = 0.0

    def __init__(self, simulator: Simulator, discount: float, uct: bool) -> None:
        action = simulator.seat.action
        if len(action.categories) != 1 or action.continuous_size or action.table is not None:
            raise UsageError(f"Tree search needs one Discrete action, all of it allowed, not {action.space}.")
        self.simulator = simulator
        self.forest = Forest(simulator, discount, uct)

    def run(self, worlds: np.ndarray, simulations: int, seed: int, explore: bool = False) -> np.ndarray:
        """The move for each of these worlds, numbered as in a mask. The seed is its only source of chance."""
        forest, simulator, count = self.forest, self.simulator, len(worlds)
        self._rng = rng = np.random.default_rng(seed)
        forest.streams[:] = rng.integers(2**63, size=simulator.n_rows)
        forest.noise[:] = rng.gumbel(size=forest.noise.shape) if explore else 0
        forest.targets[:count], forest.targets[count:] = forest.roots[:count], -1
        simulator.copy(np.resize(worlds, simulator.n_rows), forest.targets)
        simulator.reward[:] = 0
        self._judge()
        forest.plant(count, simulations)
        while forest.descend():
            simulator.step(forest.slots, forest.moves, forest.targets, forest.seeds)
            if simulator.by_chance.any():
                self._tell_outcomes_apart()
            self._judge()
            forest.expand()
        forest.conclude()
        if self.random_moves:
            drawn = (rng.random(forest.improved.shape) * (forest.improved > 0)).argmax(1)
            np.copyto(forest.moves, drawn, where=rng.random(len(drawn)) < self.random_moves)
        return forest.moves[:count]

    @abstractmethod
    def _judge(self) -> None:
        """Fill the forest's `logits` and `values` for the positions that the simulator shows."""

    def _tell_outcomes_apart(self) -> None:
        simulator = self.simulator
        for row in np.flatnonzero(simulator.by_chance):
            shown = () if simulator.turn[row] == OVER else simulator.observation.values()
            parts = [array[row].tobytes() for array in (simulator.turn, simulator.reward, *shown)]
            self.forest.outcome[row] = zlib.crc32(b"".join(parts))


class PlayoutSearch(TreeSearch):
    """UCT (Kocsis and Szepesvári 2006) with one random playout from each new position."""

    def __init__(self, simulator: Simulator) -> None:
        super().__init__(simulator, 1.0, uct=True)

    def _judge(self) -> None:
        forest = self.forest
        self._rng.random(out=forest.logits, dtype=np.float32)
        unfinished = np.where(self.simulator.turn == OVER, -1, forest.targets)
        forest.values[:] = self.simulator.play_out(unfinished, self._rng.integers(2**63, size=len(unfinished)))


class GumbelSearch(TreeSearch):
    """Gumbel search (Danihelka et al. 2022), with one policy's network judging for every seat.

    The network values a position for the seat to move, and the other seats share the opposite evenly.
    """

    def __init__(self, simulator: Simulator, policy: Policy, engine: Engine) -> None:
        settings: Any = policy.settings
        super().__init__(simulator, settings.gamma.at(0, 1.0) ** (1 / simulator.n_seats), uct=False)

        @torch.no_grad()
        def judge(batch: Batch) -> dict[str, Tensor]:
            logits, value = policy.prior_and_value(batch)
            return {"logits": logits, "value": value / policy.value_scale}

        read = [*policy.inputs.actor_keys, MASK]
        example = {key: column for key, column in simulator.observation.items() if key in read}
        self.program = engine.on(policy.device).record(judge, example, "search")
        others = -1 / max(simulator.n_seats - 1, 1)
        self._shares = np.where(np.eye(simulator.n_seats, dtype=bool), 1.0, others)

    def _judge(self) -> None:
        simulator = self.simulator
        if simulator.n_seats > 1 and np.count_nonzero(simulator.reward):
            self._require_zero_sum(simulator.reward)
        judged = self.program(simulator.observation)
        self.forest.logits[:] = judged["logits"]
        np.multiply(self._shares[simulator.turn], judged["value"][:, None], out=self.forest.values)

    def _require_zero_sum(self, rewards: np.ndarray) -> None:
        excess = np.abs(rewards.sum(1))
        if excess.max() > 1e-6 * np.abs(rewards).max():
            raise UsageError(
                f"A search with a network needs a game in which one seat wins what the others lose, but a move in "
                f"{self.simulator.name} pays {rewards[excess.argmax()].tolist()}. Pay the losers the opposite, "
                "or play without simulations. The player mcts:N takes any rewards."
            )
