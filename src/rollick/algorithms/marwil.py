"""Behaviour cloning, and monotonic advantage re-weighted imitation learning (Wang et al. 2018)."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor

from rollick.algorithms.base import Setup
from rollick.algorithms.maths import mean
from rollick.algorithms.offline import Offline, OfflineLearner
from rollick.experience import ACTION, RETURN, WEIGHT
from rollick.policies import ActorCritic, Batch
from rollick.settings import Field, NonNegativeScheduled, UnitScheduled


class BC(Offline):
    """Makes the recorded actions as likely as it can. It needs only observations and actions."""

    ent_coef: NonNegativeScheduled = Field(0.0, description="The weight of the entropy bonus.")

    def make_learner(self, policy: ActorCritic, setup: Setup) -> OfflineLearner:
        return BCLearner(self, policy, setup)


class MARWIL(BC):
    """Cloning in which an action counts for more the better it turned out, as judged by a critic."""

    needs_rewards: ClassVar[bool] = True

    beta: NonNegativeScheduled = Field(1.0, description="How much advantages matter; 0 is cloning, with a critic.")
    max_weight: float = Field(20.0, ge=1, lt=1e30, description="The most that one action can count for.")
    advantage_rate: float = Field(
        0.01, gt=0, le=1, description="How quickly the scale of advantages follows that of the latest minibatches."
    )
    gae_lambda: UnitScheduled = Field(1.0, description="From one-step returns (0) to whole recorded ones (1).")
    vf_coef: NonNegativeScheduled = Field(0.5, description="The weight of the value loss.")
    normalize_rewards: bool = Field(True, description="Divide rewards by the deviation of the return, as PPO does.")

    def make_learner(self, policy: ActorCritic, setup: Setup) -> OfflineLearner:
        return MARWILLearner(self, policy, setup)


def imitation_weights(advantage: Tensor, scale: Tensor | float, beta: Tensor, max_weight: float) -> Tensor:
    """exp(beta * advantage / scale), capped before it can overflow. [N] in, [N] out."""
    return (beta * advantage / (scale + 1e-8)).clamp(max=math.log(max_weight)).exp()


class AdvantageScale:
    """A moving root mean square: an average of squares over one of ones, so it owes nothing to a starting value."""

    def __init__(self, device: torch.device, rate: float = 0.01) -> None:
        self.rate, self.squares, self.mass = rate, torch.zeros((), device=device), torch.zeros((), device=device)

    def __call__(self, mean_square: Tensor) -> Tensor:
        """Count a minibatch, and return the scale."""
        self.squares.add_(self.rate * (mean_square.detach() - self.squares))
        self.mass.add_(self.rate * (1 - self.mass))
        return (self.squares / self.mass).sqrt()

    def state_dict(self) -> dict[str, float]:
        return {"squares": self.squares.item(), "mass": self.mass.item()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.squares.fill_(state["squares"])
        self.mass.fill_(state["mass"])


class BCLearner(OfflineLearner):
    def __init__(self, settings: BC, policy: ActorCritic, setup: Setup) -> None:
        super().__init__(settings, policy, setup)
        self.ent_coef = self.coefficient("ent_coef")
        self.losses = self.meter("policy_loss", "entropy", "grad_norm")
        self.record()

    def step(self, batch: Batch) -> None:
        distribution = self.policy.action_distribution(batch)
        policy_loss = -mean(distribution.log_prob(batch[ACTION]), batch[WEIGHT])
        entropy = mean(distribution.entropy(), batch[WEIGHT])
        grad_norm = self.optimizer.minimize(policy_loss - self.ent_coef * entropy)
        self.losses.add(policy_loss=policy_loss, entropy=entropy, grad_norm=grad_norm)


class MARWILLearner(OfflineLearner):
    settings: MARWIL

    def __init__(self, settings: MARWIL, policy: ActorCritic, setup: Setup) -> None:
        super().__init__(settings, policy, setup, settings.normalize_rewards)
        self.beta = self.coefficient("beta")
        self.ent_coef = self.coefficient("ent_coef")
        self.vf_coef = self.coefficient("vf_coef")
        self.scale = AdvantageScale(policy.device, settings.advantage_rate)
        self.losses = self.meter("policy_loss", "value_loss", "entropy", "advantage_scale", "mean_weight", "grad_norm")
        self.record()

    def begin_pass(self) -> None:
        super().begin_pass()
        self.lanes.select_complete_rows()
        self.lanes.compute_advantages(self.current("gae_lambda"))

    def step(self, batch: Batch) -> None:
        settings, share = self.settings, batch[WEIGHT]
        distribution, value = self.policy.evaluate(batch)
        advantage = batch[RETURN] - value
        value_loss = mean(advantage.square(), share)

        scale = self.scale(value_loss)
        weights = imitation_weights(advantage.detach(), scale, self.beta, settings.max_weight)
        policy_loss = -mean(weights * distribution.log_prob(batch[ACTION]), share)
        entropy = mean(distribution.entropy(), share)

        grad_norm = self.optimizer.minimize(policy_loss + self.vf_coef * value_loss - self.ent_coef * entropy)
        self.losses.add(
            policy_loss=policy_loss,
            value_loss=value_loss,
            entropy=entropy,
            advantage_scale=scale,
            mean_weight=mean(weights, share),
            grad_norm=grad_norm,
        )

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | self.scale.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.scale.load_state_dict(state)
