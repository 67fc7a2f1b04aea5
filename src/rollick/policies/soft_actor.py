"""The policy of SAC: categories under a mask, and the tanh of a Gaussian whose width depends on the state."""

import math

import torch
from torch import Tensor, nn

from rollick.engine import Noise
from rollick.errors import UsageError
from rollick.policies.commands import INSIDE
from rollick.policies.critics import Move, QActorCritic
from rollick.policies.decision import Batch, Decision
from rollick.policies.distributions.actions import ActionDistribution, Categoricals, Distributions, masked
from rollick.policies.distributions.continuous import Gaussian, Squashed
from rollick.policies.distributions.families import SquashedFamily
from rollick.policies.networks.layers import ACTION_GAIN, initialised
from rollick.policies.settings import ModelSettings
from rollick.settings import Field
from rollick.spaces import MASK, Seat


class SoftActorSettings(ModelSettings):
    """The networks of SAC."""

    log_std_init: float = Field(0.0, ge=-20, le=2, description="The logarithm of the first standard deviation.")
    noise_correlation: float = Field(
        0.0, ge=0, lt=1, description="How much the exploration noise resembles that of the step before."
    )


class Bounded(Squashed):
    """The tanh of a Gaussian, whose values are those after the tanh, since critics read them."""

    def at(self, deviations: Tensor) -> Tensor:
        return super().at(deviations).tanh()

    def mode(self) -> Tensor:
        return self.mean.tanh()

    def log_prob(self, values: Tensor) -> Tensor:
        return super().log_prob(values.clamp(-INSIDE, INSIDE).atanh())


class BoundedFamily(SquashedFamily):
    def forward(self, parameters: Tensor) -> Bounded:
        squashed = super().forward(parameters)
        return Bounded(squashed.mean, squashed.log_std, squashed.quadrature)


class SoftActor(QActorCritic):
    """The width has a layer of its own, `spread`, so that the head can take the weights of PPO, BC and TD3."""

    settings: SoftActorSettings

    def __init__(self, seat: Seat, settings: SoftActorSettings, seed: int, seats: int, critics: int) -> None:
        size = seat.action.continuous_size
        if settings.noise_correlation and not size:
            raise UsageError(f"noise_correlation needs continuous actions, and {seat.action.space} has none.")
        super().__init__(seat, settings, seed, seats, critics)
        self.spread = initialised(nn.Linear(self.actor.size, size), settings, ACTION_GAIN) if size else None
        family = BoundedFamily(size, settings.log_std_init, state_dependent=True) if size else None
        self.distributions = Distributions(seat.action, family)
        self.drift_size += size if settings.noise_correlation else 0

    def decide(self, batch: Batch, explore: bool) -> Decision:
        prepared, memory = self.recall(batch, self.inputs.actor_keys)
        distribution = self._distribution(prepared, batch.get(MASK))
        drift = self.own_drift(batch)
        if explore:
            action, drift = distribution.explore(self.noise, drift, self.settings.noise_correlation)
        else:
            action = distribution.mode()
        return self.decision(action, batch, explore, distribution.logits, drift)._replace(memory=memory)

    def action_distribution(self, batch: Batch) -> ActionDistribution:
        return self._distribution(self.recall(batch, self.inputs.actor_keys)[0], batch.get(MASK))

    def propose(self, prepared: Batch, mask: Tensor | None, noise: Noise) -> tuple[Move, Tensor]:
        """A move and the entropy [N], both differentiable: exact over categories, and from one draw of the rest."""
        distribution = self._distribution(prepared, mask)
        continuous, shares, entropies = None, None, []
        if isinstance(distribution.continuous, Gaussian):
            continuous, log_prob = distribution.continuous.squashed_sample(noise)
            entropies.append(-log_prob)
        if distribution.discrete is not None:
            shares = self.distributions.ungrouped(distribution.discrete.probabilities)
            entropies.append(distribution.discrete.entropy())
        return Move(continuous, shares), sum(entropies[1:], entropies[0])

    def uniform_entropy(self, mask: Tensor | None) -> Tensor | float:
        """The entropy of choosing evenly among the legal categories. [N], if there is a mask."""
        if mask is None:
            return sum(map(math.log, self.seat.action.categories))
        logits = masked(torch.zeros_like(mask, dtype=torch.float32), mask)
        return Categoricals(self.distributions.grouped(logits)).entropy()

    def _distribution(self, prepared: Batch, mask: Tensor | None) -> ActionDistribution:
        features, _ = self.actor(prepared)
        outputs = self.head(features, prepared)
        if self.spread is not None:
            outputs = torch.cat([outputs, self.spread(features)], 1)
        return self.distributions(outputs, mask)
