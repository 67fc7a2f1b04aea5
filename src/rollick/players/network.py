"""A policy in the form that the collector calls."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rollick.collector.actor import Actor, Binding
from rollick.engine import Engine, Program
from rollick.envs.base import Worlds
from rollick.experience import Lanes
from rollick.experience.columns import COMMAND, IMPROVED, carried_columns
from rollick.players.searching import bind_search
from rollick.policies import Batch, Policy
from rollick.search.lookahead import Lookahead, SearchBudget, next_seed, require_searchable
from rollick.search.searches import GumbelSearch
from rollick.spaces import MASK, Seat


class NetworkActor(Actor):
    """A policy in a `seat` whose spaces fit it."""

    def __init__(
        self, name: str, policy: Policy, seat: Seat, engine: Engine, explore: bool, lanes: Lanes | None = None
    ) -> None:
        self.name = name
        self.policy = policy = policy.sized_for(seat)
        self.lanes = lanes
        self.carried = carried_columns(policy.memory_size, policy.drift_size)
        self.seat = seat.ordered_like(policy.seat)
        self._engine = engine.on(policy.device)
        self.explore = explore
        self._programs: list[Program] = []

    def bind(self, worlds: Worlds, rows: int, members: np.ndarray, count: np.ndarray) -> Binding:
        policy, explore = self.policy if self.lanes is None else self.policy.behaviour, self.explore
        if isinstance(policy.search, Lookahead):
            return self._bind_search(policy.search.budget, 0.0, worlds, rows, members, count)
        if self.lanes is not None and IMPROVED in self.lanes.spec.names("decided"):
            settings: Any = policy.settings
            budget = SearchBudget(simulations=settings.simulations)
            return self._bind_search(budget, settings.random_moves, worlds, rows, members, count)
        carried = {column.name: column.zeros(rows) for column in self.carried}
        kept = [COMMAND, *carried, *([] if self.lanes is None else self.lanes.spec.names("decided"))]

        @torch.no_grad()
        def act(batch: Batch) -> dict[str, Tensor]:
            decision = policy.decide(batch, explore)
            return {name: getattr(decision, name) for name in kept}

        read = [*policy.inputs.actor_keys, MASK]
        example = {key: column for key, column in self.seat.columns(rows).items() if key in read}
        program = self._engine.record(act, example | carried, "act")
        self._programs.append(program)
        return Binding(program, program.inputs, program.outputs)

    def prepare(self) -> None:
        for program in self._programs:
            program.prepare()

    def _bind_search(
        self,
        budget: SearchBudget,
        random_moves: float,
        worlds: Worlds,
        rows: int,
        members: np.ndarray,
        count: np.ndarray,
    ) -> Binding:
        require_searchable(self.policy)
        search = GumbelSearch(worlds.simulator(rows, rows * (budget.most + 1)), self.policy, self._engine)
        search.random_moves = random_moves
        self._programs.append(search.program)
        return bind_search(
            search, lambda games: budget.run(search, games, next_seed(self.policy), self.explore), members, count
        )
