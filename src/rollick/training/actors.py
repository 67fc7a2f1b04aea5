"""Whoever decides for seats: to the collector, each is a compiled function from rows of observations to commands."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rollick.engine import Engine, Program
from rollick.experience import ACTION, LOG_PROB, Lanes
from rollick.native import Callee
from rollick.policies import DRIFT, MEMORY, Batch, Policy
from rollick.spaces import MASK, Seat

COMMAND = "command"


@dataclass(frozen=True)
class Binding:
    """A function with the arrays that it reads and writes. If it can fail, it has `raise_failure`."""

    function: Callee
    inputs: Mapping[str, np.ndarray]  # any of the seat's columns; MEMORY and DRIFT if the actor carries them
    outputs: Mapping[str, np.ndarray]  # COMMAND; ACTION and LOG_PROB if it has lanes; MEMORY and DRIFT as above


class Actor(ABC):
    """Plays any number of seats that have equal spaces. With `lanes`, its experience is kept and counts as steps."""

    name: str
    #: Its columns and commands have this seat's order, however the seats that it plays order their keys.
    seat: Seat
    lanes: Lanes | None = None
    #: How many floats the collector carries from each of a seat's decisions to its next. They start at 0.
    memory_size = 0
    drift_size = 0

    @abstractmethod
    def bind(self, rows: int, members: np.ndarray, count: np.ndarray) -> Binding:
        """Its function for up to `rows` rows. When that runs, `members[: count[0]]` are the lanes of the real ones."""

    def prepare(self) -> None:  # noqa: B027
        """Take note that its weights may have changed."""

    def reseed(self, seed: int) -> None:  # noqa: B027
        """Restart any random stream that is not a policy's."""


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
