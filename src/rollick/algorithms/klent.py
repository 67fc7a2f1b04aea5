"""KLENT (Ota et al. 2026): policy iteration with KL and entropy regularisation, for turn-based games.

It needs no search and no copy of the game. Returns run along each seat's own moves, so the seats need not alternate.
"""

from torch import Tensor, nn

from rollick.algorithms.base import Positive, Setup
from rollick.algorithms.policy_iteration import GamePolicy, PolicyIteration, PolicyIterationLearner
from rollick.policies import Batch, initialised, make_head, masked
from rollick.settings import Field
from rollick.spaces import MASK, Seat


class KLENT(PolicyIteration):
    """Plays by its policy tilted toward its action values, and learns both from that play."""

    entropy_weight: Positive = Field(0.1, description="How strongly play is drawn to all legal moves; a win is 1.")
    kl_weight: float = Field(0.1, ge=0, description="How strongly play is held near the policy so far.")
    dueling: bool = Field(False, description="Learn the value of a move as that of its position plus a difference.")

    def make_policy(self, seat: Seat, seed: int, seats: int = 1) -> "KLENTPolicy":
        return KLENTPolicy(seat, self, seed, seats)

    def make_learner(self, policy: GamePolicy, setup: Setup) -> "KLENTLearner":
        return KLENTLearner(self, policy, setup)


def improved_logits(logits: Tensor, q: Tensor, entropy_weight: float, kl_weight: float) -> Tensor:
    """Of the policy that maximises q - kl_weight * KL + entropy_weight * entropy. [N, moves] in and out."""
    return (q + kl_weight * logits) / (entropy_weight + kl_weight)


class KLENTPolicy(GamePolicy):
    settings: KLENT

    def __init__(self, seat: Seat, settings: KLENT, seed: int, seats: int = 1) -> None:
        super().__init__(seat, settings, seed, seats)
        self.critic = make_head(self.inputs, settings, self.trunk.size)
        self.position = initialised(nn.Linear(self.trunk.size, 1), settings, gain=0.01) if settings.dueling else None

    def outputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        features = self.features(batch)
        q = self.critic(*features) if self.position is None else self.critic(*features) + self.position(features[0])
        return masked(self.head(*features), batch.get(MASK)), q

    def prior_and_value(self, batch: Batch) -> tuple[Tensor, Tensor]:
        logits, q = self.outputs(batch)
        improved = improved_logits(logits, q, self.settings.entropy_weight, self.settings.kl_weight)
        improved = masked(improved, batch.get(MASK))
        return improved, (improved.softmax(1) * q).sum(1)


class KLENTLearner(PolicyIterationLearner):
    def estimate(self, outputs: Tensor, action: Tensor) -> Tensor:
        return outputs.gather(1, action.long()).squeeze(1)
