"""The policy of PPO, A2C, TRPO and MARWIL: an action distribution and a state value."""

import torch
from torch import Tensor, nn

from rollick.errors import UsageError
from rollick.experience.columns import DRIFT, FIRST, MEMORY
from rollick.policies.commands import Commands, vouched_for
from rollick.policies.decision import Batch, Decision
from rollick.policies.distributions.actions import ActionDistribution, Distributions
from rollick.policies.distributions.families import SquashedFamily, SymexpFamily, make_family
from rollick.policies.networks.heads import make_head
from rollick.policies.networks.layers import initialised
from rollick.policies.networks.trunk import Trunk
from rollick.policies.policy import Policy
from rollick.policies.settings import ActorCriticSettings
from rollick.spaces import MASK, Seat


class ActorCritic(Policy):
    """An actor and a critic that share nothing, their encoder, or their whole trunk.

    Where each has a memory of its own, the policy's memory is the actor's and then the critic's, side by side.
    """

    settings: ActorCriticSettings

    def __init__(self, seat: Seat, settings: ActorCriticSettings, seed: int, seats: int = 1) -> None:
        super().__init__(seat, settings, seed, seats)
        family = make_family(seat.action, settings)
        self.commands = Commands(seat.action, isinstance(family, SquashedFamily), isinstance(family, SymexpFamily))
        self.actor = Trunk(self.inputs, settings)
        self.distributions = Distributions(seat.action, family)
        extra_size = self.distributions.size - seat.action.mask_size
        self.head = make_head(self.inputs, settings, self.actor.size, extra_size=extra_size)
        self.share = self._sharing()
        self.critic = self._critic()
        self.critic_head = initialised(nn.Linear(self.critic.size, 1), settings, gain=1.0)
        self.memory_size = self.actor.memory_size + self.critic.memory_size
        self.drift_size = seat.action.continuous_size if settings.noise_correlation else 0

    def decide(self, batch: Batch, explore: bool) -> Decision:
        prepared = self.inputs(batch, self.inputs.actor_keys)
        encoded = self.actor.encode(prepared)
        features, memory = self._actor_features(batch, prepared, encoded)
        if self.critic.memory_size and memory is not None:
            seen = encoded if self.share == "encoder" else self.critic.encode(prepared)
            _, critic_memory = self.critic.remember(seen, self._memories(batch)[1], batch.get(FIRST))
            memory = torch.cat([memory, critic_memory], 1)  # type: ignore[list-item]
        distribution = self._distribution(batch, prepared, features)
        drift = batch.get(DRIFT) if self.drift_size else None
        if explore:
            action, drift = distribution.explore(self.noise, drift, self.settings.noise_correlation)
        else:
            action = distribution.mode()
        command = vouched_for(self.commands(action), distribution.logits)
        return Decision(action, command, distribution.log_prob(action), memory, drift)

    def evaluate(self, batch: Batch) -> tuple[ActionDistribution, Tensor]:
        """The action distribution and the value [N] of each row, with shared layers run once."""
        prepared = self.inputs(batch, self.inputs.preprocessors)
        encoded = self.actor.encode(prepared)
        features, _ = self._actor_features(batch, prepared, encoded)
        shared = {"none": None, "encoder": encoded, "trunk": features}[self.share]
        return self._distribution(batch, prepared, features), self._values(batch, prepared, shared)

    def action_distribution(self, batch: Batch) -> ActionDistribution:
        prepared = self.inputs(batch, self.inputs.actor_keys)
        return self._distribution(batch, prepared, self._actor_features(batch, prepared)[0])

    def values(self, batch: Batch) -> Tensor:
        prepared = self.inputs(batch, self.inputs.preprocessors)
        if self.share == "trunk":
            return self._values(batch, prepared, self._actor_features(batch, prepared)[0])
        return self._values(batch, prepared, self.actor.encode(prepared) if self.share == "encoder" else None)

    def actor_parameters(self) -> list[nn.Parameter]:
        """The trainable parameters that the action distribution depends on, shared ones included."""
        return _trainable(self.actor, self.head, self.distributions)

    def critic_parameters(self) -> list[nn.Parameter]:
        """The trainable parameters that only the value depends on."""
        return _trainable(self.critic, self.critic_head)

    @property
    def shares_parameters(self) -> bool:
        """Whether the value's gradient reaches any of the actor's parameters."""
        return self.share != "none" and bool(_trainable(self.actor if self.share == "trunk" else self.actor.encoder))

    def describe(self) -> list[str]:
        extras = [self.settings.head.name + " head"] if self.settings.head.name != "linear" else []
        if self.distributions.family is not None:
            extras.append(self.settings.distribution.name)
        actor = ", ".join([self.actor.describe(self.distributions.size), *extras])
        return [f"actor {actor}", f"critic {self.critic.describe(1)}", *super().describe()]

    def _sharing(self) -> str:
        if self.settings.share != "auto":
            return self.settings.share
        encoder = self.actor.encoder
        if encoder is None or not encoder.label:
            return "none"
        is_dear = any(key in self.inputs.pictures or key in self.inputs.sets for key in encoder.keys)
        return "encoder" if encoder.frozen or is_dear else "none"

    def _critic(self) -> Trunk:
        inputs, settings = self.inputs, self.settings
        if self.share == "none":
            return Trunk(inputs, settings, critic=True)
        # What only the critic sees needs hidden layers to combine in, even where the actor has none.
        hidden = None if inputs.critic_keys else self.actor.sizes[1:]
        if self.share == "encoder":
            hidden = hidden if settings.critic_arch is None else settings.critic_arch
            return Trunk(inputs, settings, critic=True, encoded_size=self.actor.encoded_size, hidden=hidden)
        if settings.critic_arch is not None and not inputs.critic_keys:
            raise UsageError(
                "With share=trunk the critic has no layers of its own. Leave out critic_arch, or share less."
            )
        hidden = None if inputs.critic_keys else []
        return Trunk(inputs, settings, critic=True, encoded_size=self.actor.size, hidden=hidden, remembers=False)

    def _memories(self, batch: Batch) -> tuple[Tensor | None, Tensor | None]:
        if not self.critic.memory_size:
            return batch[MEMORY] if self.memory_size else None, None
        return batch[MEMORY][:, : self.actor.memory_size], batch[MEMORY][:, self.actor.memory_size :]

    def _actor_features(
        self, batch: Batch, prepared: Batch, encoded: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        return self.actor(prepared, self._memories(batch)[0], batch.get(FIRST), encoded=encoded)

    def _distribution(self, batch: Batch, prepared: Batch, features: Tensor) -> ActionDistribution:
        return self.distributions(self.head(features, prepared), batch.get(MASK))

    def _values(self, batch: Batch, prepared: Batch, shared: Tensor | None) -> Tensor:
        features, _ = self.critic(prepared, self._memories(batch)[1], batch.get(FIRST), encoded=shared)
        return self.critic_head(features).squeeze(1)


def _trainable(*modules: nn.Module | None) -> list[nn.Parameter]:
    return [each for module in modules if module is not None for each in module.parameters() if each.requires_grad]
