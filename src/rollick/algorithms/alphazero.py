"""Gumbel AlphaZero (Danihelka et al. 2022): the network learns what a tree search makes of it."""

from torch import Tensor, nn

from rollick.algorithms.base import Setup, inherited
from rollick.algorithms.policy_iteration import GamePolicy, PolicyIteration, PolicyIterationLearner
from rollick.policies import Batch, initialised, masked
from rollick.settings import Count, Field
from rollick.spaces import MASK, Seat


class AlphaZero(PolicyIteration):
    """Chooses each move in training by a tree search, and learns its improved policy and the returns."""

    simulations: Count = Field(32, ge=2, le=10_000, description="Simulations of the search for each move in training.")
    n_epochs: Count = inherited(PolicyIteration, "n_epochs", 4)

    def make_policy(self, seat: Seat, seed: int, seats: int = 1) -> "AlphaZeroPolicy":
        return AlphaZeroPolicy(seat, self, seed, seats)

    def make_learner(self, policy: GamePolicy, setup: Setup) -> "AlphaZeroLearner":
        return AlphaZeroLearner(self, policy, setup)


class AlphaZeroPolicy(GamePolicy):
    def __init__(self, seat: Seat, settings: AlphaZero, seed: int, seats: int = 1) -> None:
        super().__init__(seat, settings, seed, seats)
        self.critic = initialised(nn.Linear(self.trunk.size, 1), settings, gain=0.01)

    def outputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        features, prepared = self.features(batch)
        return masked(self.head(features, prepared), batch.get(MASK)), self.critic(features)

    def prior_and_value(self, batch: Batch) -> tuple[Tensor, Tensor]:
        logits, value = self.outputs(batch)
        return logits, value.squeeze(1)


class AlphaZeroLearner(PolicyIterationLearner):
    searches = True

    def estimate(self, outputs: Tensor, action: Tensor) -> Tensor:
        return outputs.squeeze(1)
