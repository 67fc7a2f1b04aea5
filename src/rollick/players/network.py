"""Whoever decides for seats: to the collector, each is a compiled function from rows of observations to commands."""

import numpy as np
import torch
from torch import Tensor

from rollick.collector.actor import COMMAND, Actor, Binding
from rollick.engine import Engine, Program
from rollick.experience import ACTION, LOG_PROB, Lanes
from rollick.policies import DRIFT, MEMORY, Batch, Policy
from rollick.spaces import MASK, Seat


class NetworkActor(Actor):
    """A policy in a `seat` whose spaces fit it."""

    def __init__(
        self, name: str, policy: Policy, seat: Seat, engine: Engine, explore: bool, lanes: Lanes | None = None
    ) -> None:
        self.name = name
        self.policy = policy
        self.lanes = lanes
        self.memory_size = policy.memory_size
        self.drift_size = policy.drift_size
        self.seat = seat.ordered_like(policy.seat)
        self._engine = engine.on(policy.device)
        self.explore = explore
        self._programs: list[Program] = []

    def bind(self, rows: int, members: np.ndarray, count: np.ndarray) -> Binding:
        policy, explore = self.policy, self.explore
        carried = {name: size for name, size in ((MEMORY, self.memory_size), (DRIFT, self.drift_size)) if size}
        kept = [COMMAND, *carried, *([] if self.lanes is None else [ACTION, LOG_PROB])]

        @torch.no_grad()
        def act(batch: Batch) -> dict[str, Tensor]:
            decision = policy.decide(batch, explore)
            return {name: getattr(decision, name) for name in kept}

        read = [*policy.inputs.actor_keys, MASK]
        example = {key: column for key, column in self.seat.columns(rows).items() if key in read}
        example |= {name: np.zeros((rows, size), np.float32) for name, size in carried.items()}
        program = self._engine.record(act, example, "act")
        self._programs.append(program)
        return Binding(program, program.inputs, program.outputs)

    def prepare(self) -> None:
        for program in self._programs:
            program.prepare()
