"""Policies that explore by acting at random some of the time."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rollick.policies.commands import vouched_for
from rollick.policies.decision import Batch, Decision
from rollick.policies.distributions.actions import Distributions, masked
from rollick.policies.policy import Policy
from rollick.policies.settings import ModelSettings
from rollick.policies.weights import Transfer
from rollick.spaces import MASK, Seat


class ExploringPolicy(Policy):
    """Its learner sets `randomness`, the chance of a random action: 1 in the warm-up, and afterwards epsilon or 0."""

    randomness: Tensor

    def __init__(self, seat: Seat, settings: ModelSettings, seed: int, seats: int = 1) -> None:
        super().__init__(seat, settings, seed, seats)
        self.register_buffer("randomness", torch.zeros(1))
        self.layout = Distributions(seat.action)

    def decision(self, action: Tensor, batch: Batch, explore: bool, scores: Tensor | None = None) -> Decision:
        """To take `action`, whose discrete choices come from `scores`, or when exploring perhaps a random one."""
        if explore:
            action = self.or_random(action, batch)
        return Decision(action, vouched_for(self.commands(action), scores), action.new_zeros(action.shape[0]))

    def or_random(self, action: Tensor, batch: Batch) -> Tensor:
        """Actions [N, width], each number replaced by chance with a uniform one: legal, or else within (-1, 1)."""
        rows, sizes, parts = action.shape[0], self.seat.action, []
        if sizes.mask_size:
            lots = masked(self.noise.uniform((rows, sizes.mask_size)), batch.get(MASK))
            parts.append(self.layout.grouped(lots).argmax(2).float())
        if sizes.continuous_size:
            parts.append(2 * self.noise.uniform((rows, sizes.continuous_size)) - 1)
        return torch.where(self.noise.uniform(action.shape) < self.randomness, self.layout.join(parts), action)

    def take_weights(self, state: Mapping[str, Any], only: str | None = None) -> Transfer:
        transfer = super().take_weights({name: state[name] for name in state if name != "randomness"}, only)
        transfer.fresh.remove("randomness")
        return transfer
