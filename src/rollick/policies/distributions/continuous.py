"""Distributions of continuous actions. Values are [N, size]; densities, entropies and divergences are summed to [N]."""

import contextlib
import math
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rollick.engine import Noise
from rollick.errors import UsageError
from rollick.policies.commands import INSIDE

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_GAMMA_TRIES = 6  # each is accepted at least 95% of the time, so all fail about once in 10^8 draws

#: Nodes and weights that average a smooth function over a standard normal (Gauss-Hermite).
QUADRATURE = np.array(np.polynomial.hermite_e.hermegauss(16)) / [[1], [math.sqrt(2 * math.pi)]]


class Continuous(Protocol):
    def sample(self, noise: Noise) -> Tensor: ...
    def mode(self) -> Tensor: ...
    def log_prob(self, values: Tensor) -> Tensor: ...
    def entropy(self) -> Tensor: ...
    def kl(self, other: Self) -> Tensor: ...


class Gaussian:
    """`mean` is [N, size]; `log_std` is the same, or [size] where it does not depend on the state."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean = mean
        self.log_std = log_std

    def at(self, deviations: Tensor) -> Tensor:
        """The values that lie this many standard deviations from the mean."""
        return self.mean + self.log_std.exp() * deviations

    def sample(self, noise: Noise) -> Tensor:
        return self.at(noise.normal(self.mean.shape))

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, values: Tensor) -> Tensor:
        return self._log_density((values - self.mean) * (-self.log_std).exp())

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + _HALF_LOG_TWO_PI)).sum(-1).expand(self.mean.shape[0])

    def kl(self, other: "Gaussian") -> Tensor:
        log_ratio = self.log_std - other.log_std
        gap = (self.mean - other.mean) * (-other.log_std).exp()
        return (0.5 * ((2 * log_ratio).exp() + gap * gap - 1) - log_ratio).sum(1)

    def squashed_sample(self, noise: Noise) -> tuple[Tensor, Tensor]:
        """The tanh of a reparameterised sample, and its log-density (Haarnoja et al. 2018, eq. 21)."""
        deviations = noise.normal(self.mean.shape)
        values = self.mean + self.log_std.exp() * deviations
        return values.tanh(), self._log_density(deviations) - log_tanh_slope(values).sum(1)

    def _log_density(self, deviations: Tensor) -> Tensor:
        return -0.5 * (deviations * deviations).sum(1) - (self.log_std + _HALF_LOG_TWO_PI).sum(-1)


class Squashed(Gaussian):
    """The tanh of a Gaussian. Its values are those before the tanh, which cannot be recovered once it saturates."""

    def __init__(self, mean: Tensor, log_std: Tensor, quadrature: Tensor) -> None:
        super().__init__(mean, log_std)
        self.quadrature = quadrature

    def log_prob(self, values: Tensor) -> Tensor:
        return super().log_prob(values) - log_tanh_slope(values).sum(1)

    def entropy(self) -> Tensor:
        nodes, weights = self.quadrature
        values = self.mean.unsqueeze(-1) + self.log_std.exp().unsqueeze(-1) * nodes
        return super().entropy() + (log_tanh_slope(values) * weights).flatten(1).sum(1)


def log_tanh_slope(values: Tensor) -> Tensor:
    """log(1 - tanh(x)^2), in a form that stays finite."""
    return 2 * (math.log(2) - values - functional.softplus(-2 * values))


class Beta:
    """A Beta distribution stretched over [-1, 1] (Chou et al. 2017). `alpha` and `beta` are at least 1."""

    def __init__(self, alpha: Tensor, beta: Tensor) -> None:
        self.alpha = alpha
        self.beta = beta

    def sample(self, noise: Noise) -> Tensor:
        up, down = _gamma(torch.cat([self.alpha, self.beta], 1).detach(), noise).chunk(2, 1)
        return ((up - down) / (up + down)).clamp(-INSIDE, INSIDE)

    def mode(self) -> Tensor:
        """The mean: where the density is nearly flat, its peak jumps from end to end."""
        return (self.alpha - self.beta) / (self.alpha + self.beta)

    def log_prob(self, values: Tensor) -> Tensor:
        half = 0.5 * values.clamp(-INSIDE, INSIDE)
        shape = (self.alpha - 1) * (0.5 + half).log() + (self.beta - 1) * (0.5 - half).log()
        return (shape - self._log_area()).sum(1)

    def entropy(self) -> Tensor:
        up, down = self._mean_logs()
        return (self._log_area() - (self.alpha - 1) * up - (self.beta - 1) * down).sum(1)

    def kl(self, other: "Beta") -> Tensor:
        up, down = self._mean_logs()
        shape = (self.alpha - other.alpha) * up + (self.beta - other.beta) * down
        return (shape + other._log_area() - self._log_area()).sum(1)

    def _log_area(self) -> Tensor:
        return self.alpha.lgamma() + self.beta.lgamma() - (self.alpha + self.beta).lgamma() + math.log(2)

    def _mean_logs(self) -> tuple[Tensor, Tensor]:
        """The expected logarithms of x and of 1 - x, for x in [0, 1]."""
        total = (self.alpha + self.beta).digamma()
        return self.alpha.digamma() - total, self.beta.digamma() - total


def _gamma(shape: Tensor, noise: Noise) -> Tensor:
    """Gamma draws for shapes of at least 1 (Marsaglia and Tsang 2000), with all tries made at once."""
    d = (shape - 1 / 3).unsqueeze(2)
    normal = noise.normal((*shape.shape, _GAMMA_TRIES))
    root = (1 + normal / (9 * d).sqrt()).clamp(min=1e-6)
    cube = root * root * root
    accepted = noise.uniform(normal.shape).log() < 0.5 * normal * normal + d * (1 - cube + cube.log())
    return (d * cube).gather(2, accepted.float().argmax(2, keepdim=True)).squeeze(2)


class FromTorch:
    """Any `torch.distributions` object over [N, size]. It draws from torch's own generator."""

    def __init__(self, distribution: torch.distributions.Distribution) -> None:
        self.distribution = distribution

    def sample(self, noise: Noise | None = None) -> Tensor:
        return self.distribution.rsample() if self.distribution.has_rsample else self.distribution.sample()

    def mode(self) -> Tensor:
        return _centre(self.distribution)

    def log_prob(self, values: Tensor) -> Tensor:
        return _per_row(self.distribution.log_prob(values))

    def entropy(self) -> Tensor:
        try:
            return _per_row(self.distribution.entropy())
        except NotImplementedError:
            return -self.log_prob(self.sample())

    def kl(self, other: "FromTorch") -> Tensor:
        try:
            return _per_row(torch.distributions.kl_divergence(self.distribution, other.distribution))
        except NotImplementedError:
            raise UsageError(
                f"These settings need the KL divergence between two of {type(self.distribution).__name__}, which torch "
                "does not know. Add it with torch.distributions.register_kl."
            ) from None


def _centre(distribution: torch.distributions.Distribution) -> Tensor:
    """The mean; failing that, the transformed centre of the base, or the mode."""
    with contextlib.suppress(NotImplementedError):
        return distribution.mean
    if not isinstance(distribution, torch.distributions.TransformedDistribution):
        return distribution.mode
    return torch.distributions.ComposeTransform(distribution.transforms)(_centre(distribution.base_dist))


def _per_row(values: Tensor) -> Tensor:
    return values if values.dim() == 1 else values.sum(1)


def correlated(drift: Tensor, fresh: Tensor, correlation: float) -> Tensor:
    """The next value of standard normal noise that has this correlation with its last, `drift`.

    A drift of 0 begins an episode. The fresh noise is then taken whole, so that it is as wide as it is later.
    """
    return torch.where(drift == 0, fresh, correlation * drift + math.sqrt(1 - correlation**2) * fresh)
