"""What TD3 and SAC share: critics of actions that learn from replay, and an optimiser for the actor."""

from collections.abc import Iterable
from typing import ClassVar, Self

import torch
from pydantic import model_validator
from torch import Tensor

from rollick.algorithms.base import Setup, Stateful
from rollick.algorithms.maths import mean
from rollick.algorithms.off_policy import OffPolicy, OffPolicyLearner, following
from rollick.engine import Adam, Noise, Target
from rollick.errors import UsageError
from rollick.experience import ACTION, REWARD, WEIGHT
from rollick.experience.columns import AHEAD, DISCOUNT, FIRST, MEMORY
from rollick.policies import Batch
from rollick.policies.critics import Critics, QActorCritic
from rollick.policies.networks.trunk import Trunk
from rollick.policies.settings import Width
from rollick.seeds import derive
from rollick.settings import Field, NonNegativeScheduled
from rollick.spaces import MASK


class ActionCritics(OffPolicy):
    """Settings of an actor that climbs critics of its actions."""

    #: Whether its learner reads batches through `at_start` and `at_end`, as a memory needs.
    trains_memory: ClassVar[bool] = False

    net_arch: list[Width] | None = Field([256, 256], description="Widths of the hidden layers; [] is a linear model.")
    n_critics: int = Field(2, gt=0, description="Critics, of which the lowest is believed.")
    critic_learning_rate: NonNegativeScheduled | None = Field(
        None, description="The critics' step size, if not learning_rate."
    )

    @model_validator(mode="after")
    def _refuse_memory(self) -> Self:
        if self.memory != "none" and not self.trains_memory:
            raise UsageError(
                f"{type(self).__name__} cannot train a memory. Use sac, td3 or ppo with memory={self.memory}, "
                "or show it the last few observations with frame_stack."
            )
        return self


class ActionCriticsLearner(OffPolicyLearner):
    settings: ActionCritics
    policy: QActorCritic

    def __init__(
        self, settings: ActionCritics, policy: QActorCritic, setup: Setup, beside_actor: Iterable[Tensor] = ()
    ) -> None:
        super().__init__(settings, policy, setup)
        self.noise = Noise(derive(setup.seed, "updates")).to(policy.device)
        self.target_critics = Target(policy.critics)
        critic_rate = "learning_rate" if settings.critic_learning_rate is None else "critic_learning_rate"
        self.actor_optimizer = self._adam([*policy.actor_parameters(), *beside_actor], "learning_rate")
        self.critic_optimizer = self._adam(policy.critics.parameters(), critic_rate)
        self.critic_losses = self.meter("critic_loss", "td_error", "mean_q")

    def at_start(self, batch: Batch, actor: Trunk | None, critics: Critics) -> Batch:
        """The prepared inputs and the mask where the transitions start, for these networks to read."""
        if not self.policy.memory_size:
            return self._prepared(batch)
        return {key: rows[: len(batch[AHEAD])] for key, rows in self._unrolled(batch, actor, critics).items()}

    def at_end(self, batch: Batch, actor: Trunk, critics: Critics) -> Batch:
        """The same where their returns end."""
        if not self.policy.memory_size:
            return self._prepared(following(batch))
        ahead = batch[AHEAD].long()
        return {key: rows.index_select(0, ahead) for key, rows in self._unrolled(batch, actor, critics).items()}

    def fit_critics(self, batch: Batch, prepared: Batch, next_value: Tensor) -> Tensor:
        """A step of each critic towards the reward plus `next_value`. Returns their mean absolute error. [N]"""
        weight, target = batch[WEIGHT], batch[REWARD] + batch[DISCOUNT] * next_value
        values = torch.stack(self.policy.critics(prepared, self.policy.move(batch[ACTION])))
        errors = values - target
        loss = mean(errors.square().mean(0), weight)
        self.critic_optimizer.minimize(loss)
        td_error = errors.detach().abs().mean(0)
        share = self.shares(weight)
        self.critic_losses.add(critic_loss=loss, td_error=mean(td_error, share), mean_q=mean(values.mean(0), share))
        return td_error

    def parts(self) -> dict[str, Stateful]:
        return super().parts() | {
            "optimizer_actor": self.actor_optimizer,
            "optimizer_critics": self.critic_optimizer,
            "target_critics": self.target_critics,
            "noise": self.noise,
        }

    def _prepared(self, batch: Batch) -> Batch:
        return self.policy.inputs(batch) | ({MASK: batch[MASK]} if MASK in batch else {})

    def _unrolled(self, batch: Batch, actor: Trunk | None, critics: Critics) -> Batch:
        """The rows after the burn-in, with the outputs of each network's memory."""
        prepared, recalled = self._prepared(batch), {}
        for trunk, stored in zip((actor, critics.first), batch[MEMORY].chunk(2, 1), strict=True):
            if trunk is not None:
                rows, memory, first = self.burn_in(trunk, prepared, stored, batch[FIRST])
                recalled[trunk.recalled], _ = trunk.remember(trunk.encode(rows), memory, first)
        return rows | recalled

    def _adam(self, parameters: Iterable[Tensor], rate: str) -> Adam:
        optimizer = Adam(parameters, 0.0, max_grad_norm=self.settings.max_grad_norm)
        self.follow(rate, optimizer.set_learning_rate)
        return optimizer
