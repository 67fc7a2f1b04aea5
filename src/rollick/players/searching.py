"""Tree searches in the form that the collector calls."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rollick.collector.actor import Binding
from rollick.engine.routines import InPython
from rollick.envs.base import Worlds
from rollick.experience.columns import ACTION, COMMAND, IMPROVED, LOG_PROB
from rollick.players.scripted import ScriptedActor
from rollick.search.searches import PlayoutSearch, TreeSearch
from rollick.seeds import derive


def bind_search(
    search: TreeSearch, run: Callable[[np.ndarray], np.ndarray], members: np.ndarray, count: np.ndarray
) -> Binding:
    """`run` takes the worlds in which the actor is to move, and gives the moves of `search`."""
    simulator = search.simulator
    rows, first = simulator.n_rows, simulator.seat.action.leaves[0].low
    commands, actions = np.zeros((2, rows, 1), np.float32)
    improved = np.zeros(search.forest.improved.shape, np.float32)

    def decide() -> None:
        actions[: count[0], 0] = run(members[: count[0]] // simulator.n_seats)
        commands[:], improved[:] = actions + first, search.forest.improved

    outputs = {COMMAND: commands, ACTION: actions, LOG_PROB: np.zeros(rows, np.float32), IMPROVED: improved}
    return Binding(InPython(decide), {}, outputs)


class Playouts:
    """The rule of the player `mcts:N`: its simulations, and its stream of seeds."""

    _seed: int

    def __init__(self, simulations: int, seed: int) -> None:
        self.simulations = simulations
        self.reseed(seed)

    def next_seed(self) -> int:
        self._seed = derive(self._seed, "move")
        return self._seed

    def reseed(self, seed: int) -> None:
        self._seed = derive(seed, "mcts")

    def state_dict(self) -> dict[str, Any]:
        return {"seed": self._seed}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._seed = state["seed"]


class PlayoutActor(ScriptedActor):
    rule: Playouts

    def bind(self, worlds: Worlds, rows: int, members: np.ndarray, count: np.ndarray) -> Binding:
        rule = self.rule
        search = PlayoutSearch(worlds.simulator(rows, rows * (rule.simulations + 1)))
        return bind_search(search, lambda games: search.run(games, rule.simulations, rule.next_seed()), members, count)
