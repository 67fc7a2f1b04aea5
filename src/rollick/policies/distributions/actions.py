"""The distribution of a whole action: any number of categories, under a mask, beside any continuous values."""

import functools
import operator
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from rollick.engine import Noise
from rollick.policies.commands import continuous_columns
from rollick.policies.distributions.continuous import Continuous, Gaussian, correlated
from rollick.policies.distributions.families import Family
from rollick.policies.preprocessing.preprocessors import constant
from rollick.spaces import ActionLayout

#: The logit of an illegal action. Its probability is exactly 0, and unlike with minus infinity, 0 times it is too.
ILLEGAL = -1e9


def masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Logits or Q-values, with those of illegal actions out of reach."""
    return scores if mask is None else scores.masked_fill(mask == 0, ILLEGAL)


class Categoricals:
    """Independent choices from logits [N, choices, categories]. Values are [N, choices], as floats."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = logits

    @functools.cached_property
    def log_probs(self) -> Tensor:
        return self.logits.log_softmax(2)

    @functools.cached_property
    def probabilities(self) -> Tensor:
        return self.log_probs.exp()

    def sample(self, noise: Noise) -> Tensor:
        """The winner of a race of exponential clocks whose rates are the probabilities. One of 0 never rings."""
        return (noise.uniform(self.logits.shape).log() / self.probabilities).argmax(2).float()

    def mode(self) -> Tensor:
        return self.logits.argmax(2).float()

    def log_prob(self, values: Tensor) -> Tensor:
        return _row_sums(self.log_probs.gather(2, values.long().unsqueeze(2)))

    def entropy(self) -> Tensor:
        return -_row_sums(self.probabilities * self.log_probs)

    def kl(self, other: "Categoricals") -> Tensor:
        return _row_sums(self.probabilities * (self.log_probs - other.log_probs))


def _row_sums(values: Tensor) -> Tensor:
    values = values.flatten(1)
    return values.squeeze(1) if values.shape[1] == 1 else values.sum(1)


class Distributions(nn.Module):
    """Makes an `ActionDistribution` from `size` outputs of a head: a logit per mask entry, then the `family`'s."""

    padded: Tensor | None
    padding: Tensor | None
    unpadded: Tensor | None
    by_kind: Tensor | None
    by_leaf: Tensor | None

    def __init__(self, layout: ActionLayout, family: Family | None = None) -> None:
        super().__init__()
        self.family = family
        self.mask_size = layout.mask_size
        self.size = layout.mask_size + (0 if family is None else family.parameter_size)
        self.choices, self.widest = len(layout.categories), max(layout.categories, default=0)
        # Choices with fewer categories are padded to the widest, so that all share one softmax.
        real = (np.arange(self.widest) < np.array(layout.categories)[:, None]).ravel()
        ragged = not real.all()
        constant(self, "padded", np.cumsum(real) - 1 if ragged else None, torch.int64)
        constant(self, "padding", np.where(real, 0, 4 * ILLEGAL) if ragged else None)
        constant(self, "unpadded", np.flatnonzero(real) if ragged else None, torch.int64)
        order = np.argsort(continuous_columns(layout), kind="stable")
        interleaved = (np.diff(order) < 0).any()
        constant(self, "by_kind", order if interleaved else None, torch.int64)
        constant(self, "by_leaf", np.argsort(order) if interleaved else None, torch.int64)

    def forward(self, outputs: Tensor, mask: Tensor | None = None) -> "ActionDistribution":
        logits = parameters = outputs
        if self.choices and self.family is not None:
            logits, parameters = outputs.split([self.mask_size, self.size - self.mask_size], 1)
        return ActionDistribution(
            self,
            outputs,
            Categoricals(self.grouped(masked(logits, mask))) if self.choices else None,
            None if self.family is None else self.family(parameters),
        )

    def grouped(self, scores: Tensor) -> Tensor:
        """[N, mask_size] as [N, choices, widest], where padding ranks below even an illegal action."""
        if self.padded is not None and self.padding is not None:
            scores = scores.index_select(1, self.padded) + self.padding
        return scores.unflatten(1, (self.choices, self.widest))

    def ungrouped(self, values: Tensor) -> Tensor:
        return values.flatten(1) if self.unpadded is None else values.flatten(1).index_select(1, self.unpadded)

    def join(self, parts: list[Tensor]) -> Tensor:
        """An action [N, width] from its categories and its continuous values, leaving out a kind that it lacks."""
        action = parts[0] if len(parts) == 1 else torch.cat(parts, 1)
        return action if self.by_leaf is None else action.index_select(1, self.by_leaf)

    def split(self, action: Tensor) -> list[Tensor]:
        """The inverse of `join`."""
        if not self.choices or self.family is None:
            return [action]
        if self.by_kind is not None:
            action = action.index_select(1, self.by_kind)
        return [action[:, : self.choices], action[:, self.choices :]]


class ActionDistribution:
    """N distributions over actions [N, width]. `outputs` [N, size] with the same mask would make them again."""

    def __init__(
        self, maker: Distributions, outputs: Tensor, discrete: Categoricals | None, continuous: Continuous | None
    ) -> None:
        self.maker = maker
        self.outputs = outputs
        self.discrete = discrete
        self.continuous = continuous
        self._parts: list[Continuous] = [part for part in (discrete, continuous) if part is not None]

    @property
    def logits(self) -> Tensor | None:
        """Those of its discrete choices, if it has any. [N, choices, categories]"""
        return None if self.discrete is None else self.discrete.logits

    def sample(self, noise: Noise, continuous: Tensor | None = None) -> Tensor:
        """A draw, or one of the categories alone beside given `continuous` values. Gaussians are reparameterised."""
        return self.maker.join(
            [
                continuous if part is self.continuous and continuous is not None else part.sample(noise)
                for part in self._parts
            ]
        )

    def explore(self, noise: Noise, drift: Tensor | None, correlation: float) -> tuple[Tensor, Tensor | None]:
        """A draw whose Gaussian noise follows on from `drift`, if there is one, and the next drift."""
        if drift is None or not isinstance(self.continuous, Gaussian):
            return self.sample(noise), drift
        drift = correlated(drift, noise.normal(drift.shape), correlation)
        return self.sample(noise, self.continuous.at(drift)), drift

    def mode(self) -> Tensor:
        """The action to take when not exploring."""
        return self.maker.join([part.mode() for part in self._parts])

    def log_prob(self, action: Tensor) -> Tensor:
        """[N]"""
        return _total(part.log_prob(values) for part, values in zip(self._parts, self.maker.split(action), strict=True))

    def entropy(self) -> Tensor:
        """[N]"""
        return _total(part.entropy() for part in self._parts)

    def kl(self, other: "ActionDistribution") -> Tensor:
        """KL(self || other), [N]."""
        return _total(mine.kl(theirs) for mine, theirs in zip(self._parts, other._parts, strict=True))


def _total(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)
