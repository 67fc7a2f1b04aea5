"""Bonuses from prediction errors in a space of features."""

import torch
from torch import Tensor, nn

from rollick.rewards.intrinsic.bonus import BONUS, Bonus, NetworkOptions, squared_error
from rollick.rewards.intrinsic.senses import Senses, Step
from rollick.settings import Count, Field


class EmbeddingOptions(NetworkOptions):
    features: Count = Field(32, gt=0, description="The width of the embedding.")


class RND(Bonus):
    """Random network distillation (Burda et al. 2019): the error in imitating a fixed random network."""

    Options = EmbeddingOptions

    def __init__(self, senses: Senses, options: EmbeddingOptions) -> None:
        super().__init__(senses, options)
        encoder = self.encoder()
        encoder.freeze()  # which also stills any Dropout or BatchNorm in it
        self.target = nn.Sequential(encoder, self.network(encoder.size, options.features)).requires_grad_(False)
        self.predictor = self.embedding(options.features)

    def measure(self, step: Step) -> dict[str, Tensor]:
        return {BONUS: self.loss(step)}

    def loss(self, step: Step) -> Tensor:
        return squared_error(self.predictor(step.next_observation), self.target(step.next_observation))


class InverseModel(nn.Module):
    """Tells the action from the features before and after it, which thereby keep only what actions can change."""

    def __init__(self, bonus: Bonus, features: int) -> None:
        super().__init__()
        senses = bonus.senses
        self.network = bonus.network(2 * features, senses.action_size)
        self.choices = senses.seat.action.categories
        self.continuous = senses.seat.action.continuous_size

    def forward(self, before: Tensor, after: Tensor, action: Tensor) -> Tensor:
        """The cross-entropy of each choice plus the squared error of the continuous values. [N]"""
        guess, losses, start = self.network(torch.cat([before, after], 1)), [], 0
        for width in self.choices:
            part = slice(start, start := start + width)
            losses.append(-(guess[:, part].log_softmax(1) * action[:, part]).sum(1))
        if self.continuous:
            losses.append(squared_error(guess[:, start:], action[:, start:]))
        return sum(losses[1:], losses[0])


class ICM(Bonus):
    """The intrinsic curiosity module (Pathak et al. 2017): a forward model's error in an inverse model's features."""

    Options = EmbeddingOptions

    def __init__(self, senses: Senses, options: EmbeddingOptions) -> None:
        super().__init__(senses, options)
        self.features = self.embedding(options.features)
        self.inverse_model = InverseModel(self, options.features)
        self.forward_model = self.network(options.features + senses.action_size, options.features)

    def measure(self, step: Step) -> dict[str, Tensor]:
        before, after = self.features(step.observation), self.features(step.next_observation)
        return {BONUS: self._error(before, after, step.action)}

    def loss(self, step: Step) -> Tensor:
        before, after = self.features(step.observation), self.features(step.next_observation)
        # Features that the forward model could move would shrink until everything is predictable.
        forward_loss = self._error(before.detach(), after.detach(), step.action)
        return self.inverse_model(before, after, step.action) + forward_loss

    def _error(self, before: Tensor, after: Tensor, action: Tensor) -> Tensor:
        return squared_error(self.forward_model(torch.cat([before, action], 1)), after)
