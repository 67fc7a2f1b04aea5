"""A policy in the form that the collector calls."""

import numpy as np
import torch
from torch import Tensor

from rollick.collector.actor import Actor, Binding
from rollick.engine import Engine, Program
from rollick.experience import Lanes
from rollick.experience.columns import COMMAND, carried_columns
from rollick.policies import Batch, Policy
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

    def bind(self, rows: int, members: np.ndarray, count: np.ndarray) -> Binding:
        policy, explore = self.policy, self.explore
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
