"""The policy of TD3 and DDPG: one continuous action for each state, and noise around it to explore."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from rollick.errors import UsageError
from rollick.policies.critics import QActorCritic
from rollick.policies.decision import Batch, Decision
from rollick.policies.settings import ModelSettings
from rollick.settings import Field
from rollick.spaces import Seat


class DeterministicActorSettings(ModelSettings):
    """The networks of TD3 and DDPG, and the shape of their noise."""

    action_noise: Literal["gaussian", "ornstein_uhlenbeck"] = Field(
        "gaussian", description="Exploration noise that is new at each step, or that drifts through an episode."
    )
    ou_theta: float = Field(0.15, ge=0, le=1, description="How strongly Ornstein-Uhlenbeck noise is pulled back to 0.")
    ou_dt: float = Field(0.01, gt=0, le=1, description="The time that passes for Ornstein-Uhlenbeck noise in a step.")


def ornstein_uhlenbeck(drift: Tensor, fresh: Tensor, theta: float, dt: float) -> Tensor:
    """An Euler-Maruyama step of dx = -theta x dt + dW, from standard normal draws."""
    return (1 - theta * dt) * drift + math.sqrt(dt) * fresh


def steer(actor: nn.Module, head: nn.Module, prepared: Batch) -> Tensor:
    """The action [N, width] of an actor, or of its target network."""
    return head(actor(prepared)[0], prepared).tanh()


class DeterministicActor(QActorCritic):
    """Its learner sets `noise_std`."""

    settings: DeterministicActorSettings
    noise_std: Tensor

    def __init__(self, seat: Seat, settings: DeterministicActorSettings, seed: int, seats: int, critics: int) -> None:
        for leaf in seat.action.leaves:
            if leaf.kind != "box":
                name, others = type(settings).__name__, "sac" if seat.action.continuous_size else "dqn, sac"
                raise UsageError(
                    f"{name} needs continuous actions, but {leaf.name} is {leaf.space}. Use {others} or ppo."
                )
        super().__init__(seat, settings, seed, seats, critics)
        self.register_buffer("noise_std", torch.zeros(()))
        self.drift_size += seat.action.width if settings.action_noise == "ornstein_uhlenbeck" else 0

    def decide(self, batch: Batch, explore: bool) -> Decision:
        prepared, memory = self.recall(batch, self.inputs.actor_keys)
        action = steer(self.actor, self.head, prepared)
        drift = self.own_drift(batch)
        if explore:
            noise = self.noise.normal(action.shape)
            if drift is not None:
                noise = drift = ornstein_uhlenbeck(drift, noise, self.settings.ou_theta, self.settings.ou_dt)
            action = (action + self.noise_std * noise).clamp(-1, 1)
        return self.decision(action, batch, explore, drift=drift)._replace(memory=memory)
