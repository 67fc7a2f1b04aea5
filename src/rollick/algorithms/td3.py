"""Twin delayed DDPG (Fujimoto et al. 2018), and DDPG (Lillicrap et al. 2016) as its settings."""

import torch
from torch import Tensor

from rollick.algorithms.action_critics import ActionCritics, ActionCriticsLearner
from rollick.algorithms.base import Setup, Stateful, inherited
from rollick.algorithms.maths import mean
from rollick.engine import Target
from rollick.experience import WEIGHT
from rollick.policies import Batch
from rollick.policies.critics import Move
from rollick.policies.deterministic_actor import DeterministicActor, DeterministicActorSettings, steer
from rollick.policies.settings import Width
from rollick.settings import Count, Field, NonNegativeScheduled
from rollick.spaces import Seat


class TD3(ActionCritics, DeterministicActorSettings):
    """A deterministic actor that climbs a critic, with two critics, a delay and smoothing against overestimation."""

    trains_memory = True

    learning_rate: NonNegativeScheduled = inherited(ActionCritics, "learning_rate", 1e-3)
    net_arch: list[Width] | None = inherited(ActionCritics, "net_arch", [400, 300])
    noise_std: NonNegativeScheduled = Field(
        0.1, description="The scale of exploration noise, with an action's range counted as [-1, 1]."
    )
    policy_delay: Count = Field(2, gt=0, description="Critic steps for each step of the actor and the target networks.")
    target_policy_noise: float = Field(0.2, ge=0, description="The deviation of the noise on the target's action.")
    target_noise_clip: float = Field(0.5, ge=0, description="The limit of the noise on the target's action.")

    def make_policy(self, seat: Seat, seed: int, seats: int = 1) -> DeterministicActor:
        return DeterministicActor(seat, self, seed, seats, self.n_critics)

    def make_learner(self, policy: DeterministicActor, setup: Setup) -> "TD3Learner":
        return TD3Learner(self, policy, setup)


class DDPG(TD3):
    """TD3 with one critic, no delay and no smoothing."""

    n_critics: int = inherited(TD3, "n_critics", 1)
    policy_delay: Count = inherited(TD3, "policy_delay", 1)
    target_policy_noise: float = inherited(TD3, "target_policy_noise", 0.0)


def smoothed(action: Tensor, normal: Tensor, deviation: float, limit: float) -> Tensor:
    """The target's action with clipped noise (eq. 14), still within its bounds. [N, width] in and out."""
    return (action + (deviation * normal).clamp(-limit, limit)).clamp(-1, 1)


class TD3Learner(ActionCriticsLearner):
    settings: TD3
    policy: DeterministicActor

    def __init__(self, settings: TD3, policy: DeterministicActor, setup: Setup) -> None:
        super().__init__(settings, policy, setup)
        self.follow("noise_std", policy.noise_std.fill_)
        self.target_actor, self.target_head = Target(policy.actor), Target(policy.head)
        self.actor_losses = self.meter("actor_loss")
        self.record(self.critic_step, (settings.policy_delay, self.actor_step))

    def critic_step(self, batch: Batch) -> Tensor:
        settings = self.settings
        with torch.no_grad():
            next_prepared = self.at_end(batch, self.target_actor.module, self.target_critics.module)
            action = steer(self.target_actor.module, self.target_head.module, next_prepared)
            if settings.target_policy_noise:
                normal = self.noise.normal(action.shape)
                action = smoothed(action, normal, settings.target_policy_noise, settings.target_noise_clip)
            next_value = self.target_critics.module.lowest(next_prepared, Move(action))
        return self.fit_critics(batch, self.at_start(batch, None, self.policy.critics), next_value)

    def actor_step(self, batch: Batch) -> None:
        """The actor climbs the first critic, and the target networks follow."""
        policy = self.policy
        prepared = self.at_start(batch, policy.actor, policy.critics)
        (value,) = policy.critics(prepared, Move(steer(policy.actor, policy.head, prepared)), count=1)
        loss = -mean(value, batch[WEIGHT])
        self.actor_optimizer.minimize(loss)
        for target in (self.target_actor, self.target_head, self.target_critics):
            target.follow(self.settings.tau)
        self.actor_losses.add(actor_loss=loss)

    def parts(self) -> dict[str, Stateful]:
        return super().parts() | {"target_actor": self.target_actor, "target_head": self.target_head}
