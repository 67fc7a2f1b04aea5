"""The policy of DQN: a value for every action, and the best legal one."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rollick.errors import UsageError
from rollick.experience.columns import MEMORY
from rollick.policies.commands import vouched_for
from rollick.policies.decision import Batch, Decision
from rollick.policies.distributions.actions import ILLEGAL, ActionDistribution, masked
from rollick.policies.exploring import ExploringPolicy
from rollick.policies.networks.heads import make_head
from rollick.policies.networks.layers import LinearClass, mlp
from rollick.policies.networks.trunk import Trunk
from rollick.policies.noisy import NoisyLinear, perturbed
from rollick.policies.policy_distribution import shaped
from rollick.policies.preprocessing.inputs import Inputs
from rollick.policies.preprocessing.preprocessors import constant
from rollick.policies.settings import ModelSettings
from rollick.settings import Field
from rollick.spaces import MASK, Seat


class QSettings(ModelSettings):
    """The network of a policy that has a value for every action."""

    dueling: bool = Field(False, description="Split the last hidden layer into a state's value and its advantages.")
    n_quantiles: int = Field(1, gt=0, description="Above 1, learn this many quantiles of each return, not its mean.")
    noisy: bool = Field(False, description="Explore by learned noise on the weights after the encoder and memory.")
    noisy_sigma: float = Field(0.5, gt=0, description="The first scale of that noise.")


class QNetwork(nn.Module):
    """Prepared inputs to returns [N, mask_size, n_quantiles], and the next memory."""

    def __init__(self, inputs: Inputs, settings: QSettings) -> None:
        super().__init__()
        linear: LinearClass = partial(NoisyLinear, sigma=settings.noisy_sigma) if settings.noisy else nn.Linear
        self.categories, self.quantiles = inputs.seat.action.categories, settings.n_quantiles
        self.trunk = trunk = Trunk(inputs, settings, linear=linear)
        self.head = make_head(inputs, settings, trunk.size, per_action=self.quantiles, gain=1.0, linear=linear)
        if settings.noisy and not any(isinstance(each, NoisyLinear) for each in self.modules()):
            raise UsageError(
                "noisy needs a layer to put its noise on, and your own head gets none. Give net_arch a hidden layer."
            )
        self.value = None
        if settings.dueling:
            fork, *last = trunk.sizes[-2:]
            self.value = mlp(fork, last, settings, self.quantiles, linear=linear)

    def forward(
        self, prepared: Batch, memory: Tensor | None = None, first: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        if self.value is None:
            features, memory = self.trunk(prepared, memory, first)
            return self._scores(features, prepared), memory
        features, memory = self.trunk.remember(self.trunk.encode(prepared), memory, first)
        shared = self.trunk.layers[:-2](features)
        advantages = self._scores(self.trunk.layers[-2:](shared), prepared)
        # Wang et al. 2016, eq. 9, for each choice by itself.
        centred = [part - part.mean(1, keepdim=True) for part in advantages.split(self.categories, 1)]
        return self.value(shared).unsqueeze(1) + torch.cat(centred, 1), memory

    def _scores(self, features: Tensor, prepared: Batch) -> Tensor:
        return self.head(features, prepared).unflatten(1, (-1, self.quantiles))


def averaged(values: Tensor, axis: int) -> Tensor:
    """The mean along an axis, which costs nothing if that holds one value."""
    return values.squeeze(axis) if values.shape[axis] == 1 else values.mean(axis)


class QPolicy(ExploringPolicy):
    """An action that is several choices has a branch of values for each (Tavakoli et al. 2018)."""

    settings: QSettings
    starts: Tensor | None

    def __init__(self, seat: Seat, settings: QSettings, seed: int, seats: int = 1) -> None:
        super().__init__(seat, settings, seed, seats)
        self.network = QNetwork(self.inputs, settings)
        self.memory_size = self.network.trunk.memory_size
        categories = seat.action.categories
        constant(self, "starts", np.cumsum(categories) - categories if len(categories) > 1 else None)

    def decide(self, batch: Batch, explore: bool) -> Decision:
        with perturbed(self.network, self.noise if explore else None):
            returns, memory = self._returns(batch)
        return self.decision(self.greedy(returns, batch.get(MASK)), batch, explore, returns)._replace(memory=memory)

    def greedy(self, returns: Tensor, mask: Tensor | None) -> Tensor:
        """The best legal action [N, choices], by returns [N, mask_size, n_quantiles]."""
        return self.layout.grouped(masked(averaged(returns, 2), mask)).argmax(2).float()

    def taken(self, returns: Tensor, action: Tensor) -> Tensor:
        """The returns [N, choices, n_quantiles] of an action [N, choices]."""
        entries = (action if self.starts is None else action + self.starts).long()
        return returns.gather(1, entries.unsqueeze(2).expand(-1, -1, returns.shape[2]))

    def values(self, batch: Batch) -> Tensor:
        returns, _ = self._returns(batch)
        return self.taken(returns, self.greedy(returns, batch.get(MASK))).flatten(1).mean(1)

    def prior_and_value(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Epsilon-greedy play says nothing of the second best move, so the logits are the standardised values."""
        q = averaged(self._returns(batch)[0], 2)
        return q / (q.std(1, keepdim=True) + 1e-8), self.values(batch)

    def action_distribution(self, batch: Batch) -> ActionDistribution:
        """Epsilon-greedy, without the noise on the weights."""
        returns, mask = self._returns(batch)[0], batch.get(MASK)
        uniform = self.layout.grouped(masked(torch.zeros_like(returns[:, :, 0]), mask)).softmax(2)
        best = self.greedy(returns, mask).unsqueeze(2) == torch.arange(uniform.shape[2], device=uniform.device)
        chances = self.randomness * uniform + (1 - self.randomness) * best
        return self.layout(vouched_for(self.layout.ungrouped(chances.log().clamp(min=ILLEGAL)), returns), mask)

    @torch.no_grad()
    def q_values(self, observation: Any, mask: Any = None) -> np.ndarray:
        """The expected return of each action, laid out as a mask is; minus infinity for an illegal one."""
        inference = self._episode()
        columns, leading = inference.read(observation, mask, advance=False)
        batch = inference.tensors(columns)
        values = averaged(self._returns(batch)[0], 2) / self.value_scale
        values = values.masked_fill(batch[MASK] == 0, -torch.inf) if MASK in batch else values
        return self.seat.as_declared(shaped(values, leading))

    def describe(self) -> list[str]:
        settings = self.settings
        extras = {
            f"{settings.head.name} head": settings.head.name != "linear",
            "duelling": settings.dueling,
            f"{settings.n_quantiles} quantiles": settings.n_quantiles > 1,
            "noisy": settings.noisy,
        }
        layers = self.network.trunk.describe(self.seat.action.mask_size)
        return [", ".join([f"Q {layers}", *(name for name, used in extras.items() if used)]), *super().describe()]

    def _returns(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        return self.network(self.inputs(batch, self.inputs.actor_keys), batch.get(MEMORY))
