"""Policies that explore by acting at random some of the time."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rollick.experience.columns import DRIFT
from rollick.policies.commands import vouched_for
from rollick.policies.decision import Batch, Decision
from rollick.policies.distributions.actions import Distributions, masked
from rollick.policies.networks.layers import flat
from rollick.policies.policy import Policy
from rollick.policies.random_actions import held, reaction
from rollick.policies.settings import ModelSettings
from rollick.policies.weights import Transfer
from rollick.spaces import MASK, Seat

_SET_BY_LEARNER = "randomness"


class ExploringPolicy(Policy):
    """Its learner sets `randomness`, the chance of a random action: 1 in the warm-up, and afterwards epsilon or 0."""

    randomness: Tensor

    def __init__(self, seat: Seat, settings: ModelSettings, seed: int, seats: int = 1) -> None:
        super().__init__(seat, settings, seed, seats)
        self.register_buffer("randomness", torch.zeros(1))
        self.layout = Distributions(seat.action)
        kind, action = getattr(settings, "random_actions", "independent"), seat.action
        self._draw_sizes = [size for size in (action.mask_size, action.continuous_size, action.width) if size]
        measured = [key for key in self.inputs.actor_keys if key not in self.inputs.pictures]
        self._reacts_to = measured if kind == "reactive" else []
        features = sum(math.prod(self.inputs.shapes[key]) for key in self._reacts_to)
        # DRIFT begins with the held draws and the controller's weights. A subclass may add to `drift_size`.
        self._held_size = 0 if kind == "independent" else 1 + sum(self._draw_sizes)
        self.drift_size = self._random_size = self._held_size + (features and features + sum(self._draw_sizes[:-1]))

    def decision(
        self, action: Tensor, batch: Batch, explore: bool, scores: Tensor | None = None, drift: Tensor | None = None
    ) -> Decision:
        """To take `action`, whose discrete choices come from `scores`, or when exploring perhaps a random one."""
        state = batch[DRIFT][:, : self._random_size] if self._random_size and DRIFT in batch else None
        if explore:
            draws, state = (None, None) if state is None else self._lasting_draws(batch, state)
            action = self.or_random(action, batch, draws)
        if state is not None:
            drift = state if drift is None else torch.cat([state, drift], 1)
        log_prob = action.new_zeros(action.shape[0])
        return Decision(action, vouched_for(self.commands(action), scores), log_prob, drift=drift)

    def own_drift(self, batch: Batch) -> Tensor | None:
        """The columns of DRIFT that a subclass has added for its own noise."""
        return batch[DRIFT][:, self._random_size :] if self.drift_size > self._random_size and DRIFT in batch else None

    def or_random(self, action: Tensor, batch: Batch, draws: Sequence[Tensor] | None = None) -> Tensor:
        """Actions [N, width], each number replaced by chance with a uniform one: legal, or else within (-1, 1)."""
        sizes, parts = self.seat.action, []
        draws = draws or [self.noise.uniform((action.shape[0], size)) for size in self._draw_sizes]
        if sizes.mask_size:
            parts.append(self.layout.grouped(masked(draws[0], batch.get(MASK))).argmax(2).float())
        if sizes.continuous_size:
            parts.append(2 * draws[-2] - 1)
        return torch.where(draws[-1] < self.randomness, self.layout.join(parts), action)

    def value(self, observation: Any, *, state: Any = None, seat: int = 0) -> np.ndarray:
        """The critic's estimate of the return, in the units of the rewards. A central critic also needs the `state`."""
        return super().value(observation, state=state, seat=seat) / self.value_scale.item()

    def take_weights(self, state: Mapping[str, Any], only: str | None = None) -> Transfer:
        transfer = super().take_weights({name: state[name] for name in state if name != _SET_BY_LEARNER}, only)
        transfer.fresh[:] = [name for name in transfer.fresh if name != _SET_BY_LEARNER]
        return transfer

    def _lasting_draws(self, batch: Batch, state: Tensor) -> tuple[list[Tensor], Tensor]:
        """The draws of `or_random`, and what is carried to the next step."""
        fresh = self.noise.uniform((state.shape[0], self._held_size - 1))
        kept = held(state[:, : self._held_size], fresh, self.noise)
        draws = list(kept[:, 1:].split(self._draw_sizes, 1))
        if not self._reacts_to:
            return draws, kept
        features = torch.cat([flat(each) for each in self.inputs(batch, self._reacts_to).values()], 1)
        pulls, weights = reaction(state[:, self._held_size :], features, self.noise)
        for index, pull in enumerate(pulls.split(self._draw_sizes[:-1], 1)):
            draws[index] = draws[index] + pull
        if self.seat.action.continuous_size:
            draws[-2] = draws[-2].clamp(0, 1)
        return draws, torch.cat([kept, weights], 1)
