"""Proximal policy optimisation (Schulman et al. 2017).

When a rollout is full, `OnPolicyLearner.update` works out its advantages and calls `improve`, which runs `step` on each
minibatch of each epoch. `step` is recorded once and replayed without Python, and so is that of a copy of this file.
"""

from typing import Any, Self

import torch
from pydantic import model_validator
from torch import Tensor

from rollick.algorithms.base import Positive, Setup
from rollick.algorithms.maths import mean, standardized
from rollick.algorithms.on_policy import OnPolicy, OnPolicyLearner
from rollick.engine import stop_if
from rollick.errors import UsageError
from rollick.experience import ACTION, ADVANTAGE, LOG_PROB, RETURN, VALUE, WEIGHT
from rollick.policies import ActorCritic, Batch
from rollick.settings import Count, Field, NonNegativeScheduled, Schedule


class PPO(OnPolicy):
    """Several epochs of small steps on each rollout, with the policy held near the one that collected it."""

    batch_size: Count = Field(64, gt=0, description="Rows in a minibatch.")
    n_epochs: Count = Field(10, gt=0, description="Passes over each rollout.")
    clip_range: NonNegativeScheduled | None = Field(
        0.2, description="How far the probability ratio may move in one update."
    )
    clip_range_vf: NonNegativeScheduled | None = Field(None, description="How far a value may move in one update.")
    vf_coef: NonNegativeScheduled = Field(0.5, description="The weight of the value loss.")
    target_kl: Positive | None = Field(None, description="An update stops once its KL divergence is 1.5 times this.")
    desired_kl: Positive | None = Field(
        None, description="The actor's learning rate is held back while updates move it by a larger KL divergence."
    )
    min_entropy: Positive | None = Field(
        None, description="ent_coef is raised, up to 30 times, while the policy's entropy is below this."
    )
    kl_coef: float = Field(0.0, ge=0, description="The first weight of a KL penalty, which then adapts; 0 is none.")
    kl_target: Positive = Field(0.01, description="The KL divergence per update that the penalty's weight aims for.")

    @model_validator(mode="after")
    def _minibatches_can_be_standardised(self) -> Self:
        if self.normalize_advantage and self.batch_size == 1 and self.memory == "none":
            raise UsageError(
                "A lone advantage is standardised to 0. Raise batch_size, or set normalize_advantage=false."
            )
        return self

    @model_validator(mode="after")
    def _min_entropy_has_a_bonus_to_raise(self) -> Self:
        if self.min_entropy and self.ent_coef == Schedule.of(0.0):
            raise UsageError("min_entropy raises ent_coef, which is 0. Add ent_coef=0.01, or leave it out.")
        return self

    def make_learner(self, policy: ActorCritic, setup: Setup) -> "PPOLearner":
        return PPOLearner(self, policy, setup)


def clip(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """`clamp` between tensors."""
    return torch.minimum(torch.maximum(values, low), high)


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip_range: Tensor) -> Tensor:
    """PPO's loss per sample (eq. 7). [N] in, [N] out."""
    return -torch.minimum(ratio * advantage, clip(ratio, 1 - clip_range, 1 + clip_range) * advantage)


def clipped_value_loss(value: Tensor, old_value: Tensor, target: Tensor, clip_range: Tensor) -> Tensor:
    """The worse of the squared errors of a value and of that value held near its old one. [N] in, [N] out."""
    held = clip(value, old_value - clip_range, old_value + clip_range)
    return torch.maximum((value - target).square(), (held - target).square())


def approximate_kl(log_ratio: Tensor, ratio: Tensor) -> Tensor:
    """An unbiased estimate of KL(old || new) that is never negative (Schulman 2020), from new / old. [N] in and out."""
    return ratio - 1 - log_ratio


def adapted_kl_coef(kl_coef: float, kl: float, target: float) -> float:
    """The penalty's weight after an update that moved the policy by `kl` (section 4), kept within float32's reach."""
    factor = 2.0 if kl > 1.5 * target else 0.5 if kl < target / 1.5 else 1.0
    return min(max(kl_coef * factor, 1e-8), 1e8)


def adapted_rate_share(share: float, kl: float, desired: float) -> float:
    """The share of the learning rate to use after an update that moved the policy by `kl`. It is at most 1."""
    factor = min(max(desired / max(kl, 1e-12), 0.5), 1.5) ** 0.5
    return min(max(share * factor, 0.01), 1.0)


def adapted_entropy_factor(factor: float, entropy: float, least: float) -> float:
    """The factor on the entropy bonus after an update that left the policy with `entropy`. It is at least 1."""
    return min(max(factor * 1.1 ** min(max(1 - entropy / least, -1), 1), 1.0), 30.0)


class PPOLearner(OnPolicyLearner):
    settings: PPO

    def __init__(self, settings: PPO, policy: ActorCritic, setup: Setup) -> None:
        super().__init__(settings, policy, setup)
        self.ent_coef = self.coefficient("ent_coef")
        self.vf_coef = self.coefficient("vf_coef")
        self.clip_range = None if settings.clip_range is None else self.coefficient("clip_range")
        self.clip_range_vf = None if settings.clip_range_vf is None else self.coefficient("clip_range_vf")
        self.kl_coef = torch.tensor(settings.kl_coef, device=policy.device)
        #: The mean KL divergence of the latest minibatches, with a memory of about one epoch.
        self.recent_kl = torch.zeros((), device=policy.device)
        self.kl_rate = min(2 * settings.batch_size / self.lanes.quota, 1.0)
        self.rate_share = 1.0
        self.latest_entropy = torch.zeros((), device=policy.device)
        self.entropy_factor = torch.ones((), device=policy.device)
        self.losses = self.meter("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "grad_norm")
        self.passes = self.descent(self.step, settings.batch_size)

    def improve(self) -> None:
        settings = self.settings
        desired_kl = None if self.warming_up else settings.desired_kl
        if desired_kl:
            self.optimizer.set_learning_rate(self.rate_share * self.current("learning_rate"), "actor")
        self.passes.run(settings.n_epochs)
        if desired_kl:
            self.rate_share = adapted_rate_share(self.rate_share, self.recent_kl.item(), desired_kl)
        if settings.min_entropy and not self.warming_up:
            factor, entropy = self.entropy_factor.item(), self.latest_entropy.item()
            self.entropy_factor.fill_(adapted_entropy_factor(factor, entropy, settings.min_entropy))
        if settings.kl_coef and not self.warming_up:
            self.kl_coef.fill_(adapted_kl_coef(self.kl_coef.item(), self.recent_kl.item(), settings.kl_target))

    def step(self, batch: Batch) -> None:
        """One gradient step on a minibatch."""
        settings, weight = self.settings, batch[WEIGHT]
        distribution, value = self.policy.evaluate(batch)
        log_ratio = distribution.log_prob(batch[ACTION]) - batch[LOG_PROB]
        ratio = log_ratio.exp()
        kl = mean(approximate_kl(log_ratio, ratio), weight)
        if settings.kl_coef or settings.desired_kl:
            self.recent_kl.add_(self.kl_rate * (kl.detach() - self.recent_kl))
        if settings.target_kl is not None:
            stop_if(kl > 1.5 * settings.target_kl)

        advantage = standardized(batch[ADVANTAGE], weight) if settings.normalize_advantage else batch[ADVANTAGE]
        if self.clip_range is None:
            policy_loss, clipped = mean(-ratio * advantage, weight), torch.zeros_like(kl)
        else:
            policy_loss = mean(clipped_surrogate(ratio, advantage, self.clip_range), weight)
            clipped = mean(((ratio - 1).abs() > self.clip_range).float(), weight)
        if self.clip_range_vf is None:
            value_loss = mean((value - batch[RETURN]).square(), weight)
        else:
            value_loss = mean(clipped_value_loss(value, batch[VALUE], batch[RETURN], self.clip_range_vf), weight)
        entropy, ent_coef = mean(distribution.entropy(), weight), self.ent_coef
        if settings.min_entropy:
            self.latest_entropy.copy_(entropy.detach())
            ent_coef = ent_coef * self.entropy_factor

        loss = policy_loss + self.vf_coef * value_loss - ent_coef * entropy
        if settings.kl_coef:
            loss = loss + self.kl_coef * kl
        grad_norm = self.optimizer.minimize(loss)
        self.losses.add(
            policy_loss=policy_loss,
            value_loss=value_loss,
            entropy=entropy,
            approx_kl=kl,
            clip_fraction=clipped,
            grad_norm=grad_norm,
        )

    def describe(self) -> list[str]:
        batch_size = min(self.settings.batch_size, self.lanes.quota)
        return [*super().describe(), f"{self.settings.n_epochs} epochs in minibatches of {batch_size:,}"]

    def metrics(self) -> dict[str, float]:
        return super().metrics() | ({"kl_coef": self.kl_coef.item()} if self.settings.kl_coef else {})

    def state_dict(self) -> dict[str, Any]:
        own = {"kl_coef": self.kl_coef.item(), "recent_kl": self.recent_kl.item()}
        if self.settings.min_entropy:
            own |= {"entropy_factor": self.entropy_factor.item(), "latest_entropy": self.latest_entropy.item()}
        return super().state_dict() | own | ({"rate_share": self.rate_share} if self.settings.desired_kl else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.kl_coef.fill_(state["kl_coef"] or self.settings.kl_coef)
        self.recent_kl.fill_(state["recent_kl"])
        self.rate_share = state["rate_share"] if self.settings.desired_kl else 1.0
        if self.settings.min_entropy:
            self.entropy_factor.fill_(state["entropy_factor"])
            self.latest_entropy.fill_(state["latest_entropy"])
