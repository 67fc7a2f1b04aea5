"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018), for continuous, discrete and mixed actions."""

import math
from typing import Any, Literal, Self

import torch
from pydantic import field_validator, model_validator
from torch import Tensor

from rollick.algorithms.action_critics import ActionCritics, ActionCriticsLearner
from rollick.algorithms.base import Positive, Setup
from rollick.algorithms.maths import mean
from rollick.errors import UsageError
from rollick.experience import WEIGHT
from rollick.policies import Batch
from rollick.policies.soft_actor import SoftActor, SoftActorSettings
from rollick.settings import Count, Field, NonNegativeScheduled
from rollick.spaces import MASK, Seat


class SAC(ActionCritics, SoftActorSettings):
    """Maximises the return plus the policy's entropy, with a gradient step on replayed transitions after each step."""

    trains_memory = True

    ent_coef: Literal["auto"] | NonNegativeScheduled = Field(
        "auto", description="The temperature, which is the weight of entropy; auto learns it."
    )
    ent_coef_init: Positive = Field(1.0, description="Where a learned temperature starts.")
    target_entropy: Literal["auto"] | float = Field(
        "auto",
        description="The entropy that a learned temperature steers to. "
        "auto is -1 for each continuous value, plus target_entropy_share of the most that the legal categories allow.",
    )
    target_entropy_share: float = Field(
        0.5, gt=0, lt=1, description="For discrete actions: the target's share of the entropy of an even choice."
    )
    center_entropy: bool = Field(
        False,
        description="Values count only the entropy above its target, so that it is no reason to prolong an episode, "
        "nor to end one.",
    )
    policy_delay: Count = Field(1, gt=0, description="Critic steps for each step of the actor and the temperature.")
    target_update_interval: Count = Field(1, gt=0, description="Gradient steps between moves of the target critics.")

    @field_validator("ent_coef", mode="before")
    @classmethod
    def _start_is_its_own_setting(cls, given: Any) -> Any:
        if isinstance(given, str) and given.startswith("auto_"):
            raise UsageError(f"Write ent_coef=auto ent_coef_init={given.removeprefix('auto_')}.")
        return given

    @model_validator(mode="after")
    def _target_needs_a_learned_temperature(self) -> Self:
        if self.ent_coef != "auto" and self.target_entropy != "auto":
            raise UsageError("target_entropy has no effect with a given ent_coef. Use ent_coef=auto, or leave it out.")
        return self

    def make_policy(self, seat: Seat, seed: int, seats: int = 1) -> SoftActor:
        action = seat.action
        least = -math.inf if action.continuous_size else 0
        most = sum(map(math.log, action.categories)) + action.continuous_size * math.log(2)
        if self.target_entropy != "auto" and not least < self.target_entropy < most:
            raise UsageError(
                f"No policy over {action.space} has the target_entropy {self.target_entropy:g}. "
                f"Give one between {least:g} and {most:.3g}, or auto."
            )
        return SoftActor(seat, self, seed, seats, self.n_critics)

    def make_learner(self, policy: SoftActor, setup: Setup) -> "SACLearner":
        return SACLearner(self, policy, setup)


def soft_value(q_value: Tensor, entropy: Tensor, temperature: Tensor) -> Tensor:
    """A state's value (eq. 3), which critics bootstrap from (eq. 5) and the actor raises (eq. 7). [N] in and out."""
    return q_value + temperature * entropy


def temperature_loss(log_temperature: Tensor, entropy: Tensor, target: Tensor | float) -> Tensor:
    """Eq. 18 in the temperature's logarithm, so that it moves as fast when small as when large. [N] in and out."""
    return log_temperature * (entropy.detach() - target)


class SACLearner(ActionCriticsLearner):
    settings: SAC
    policy: SoftActor

    def __init__(self, settings: SAC, policy: SoftActor, setup: Setup) -> None:
        self.log_temperature = torch.tensor(math.log(settings.ent_coef_init), device=policy.device)
        super().__init__(settings, policy, setup, [self.log_temperature.requires_grad_()])
        self.given_temperature = None if settings.ent_coef == "auto" else self.coefficient("ent_coef")
        self.actor_losses = self.meter("actor_loss", "entropy", "ent_coef")
        moves = (settings.target_update_interval, self.move_targets)
        if settings.policy_delay == 1:
            self.record(self.step, moves)
        else:
            self.record(self.critic_step, moves, (settings.policy_delay, self.actor_step))

    @property
    def temperature(self) -> Tensor:
        return self.log_temperature.detach().exp() if self.given_temperature is None else self.given_temperature

    def step(self, batch: Batch) -> Tensor:
        """A gradient step of the critics, and then one of the actor and the temperature against the new critics."""
        td_error = self.critic_step(batch)
        self.actor_step(batch)
        return td_error

    def critic_step(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            next_prepared = self.at_end(batch, self.policy.actor, self.target_critics.module)
            move, entropy = self.policy.propose(next_prepared, next_prepared.get(MASK), self.noise)
            if self.settings.center_entropy:
                entropy = entropy - self.target_entropy(next_prepared.get(MASK))
            next_value = soft_value(self.target_critics.module.lowest(next_prepared, move), entropy, self.temperature)
        return self.fit_critics(batch, self.at_start(batch, None, self.policy.critics), next_value)

    def actor_step(self, batch: Batch) -> None:
        policy, weight, temperature = self.policy, batch[WEIGHT], self.temperature
        prepared = self.at_start(batch, policy.actor, policy.critics)
        mask = prepared.get(MASK)
        move, entropy = policy.propose(prepared, mask, self.noise)
        loss = actor_loss = -mean(soft_value(policy.critics.lowest(prepared, move), entropy, temperature), weight)
        if self.given_temperature is None:
            loss = loss + mean(temperature_loss(self.log_temperature, entropy, self.target_entropy(mask)), weight)
        self.actor_optimizer.minimize(loss)
        self.actor_losses.add(actor_loss=actor_loss, entropy=mean(entropy, self.shares(weight)), ent_coef=temperature)

    def move_targets(self, batch: Batch) -> None:
        self.target_critics.follow(self.settings.tau)

    def target_entropy(self, mask: Tensor | None) -> Tensor | float:
        """It follows the mask, since a target that a state cannot reach would raise the temperature for ever."""
        settings, size, even = self.settings, self.policy.seat.action.continuous_size, self.policy.uniform_entropy(mask)
        if settings.target_entropy == "auto":
            return settings.target_entropy_share * even - size
        if isinstance(even, Tensor):
            return (even + size * math.log(2)).clamp(max=settings.target_entropy)
        return settings.target_entropy

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"log_temperature": self.log_temperature.item()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.log_temperature.detach().fill_(state["log_temperature"])

    def load_optimizers(self, state: dict[str, Any]) -> None:
        super().load_optimizers(state)
        self.log_temperature.detach().fill_(state["log_temperature"])
