"""Noisy networks (Fortunato et al. 2018): exploration by learned noise on the weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from rollick.engine import Noise


class NoisyLinear(nn.Linear):
    """A linear layer with factorised Gaussian noise (eqs. 10 and 11) inside `perturbed`, and none outside."""

    def __init__(self, inputs: int, outputs: int, sigma: float = 0.5) -> None:
        super().__init__(inputs, outputs)
        self.weight_sigma = nn.Parameter(torch.full((outputs, inputs), sigma * inputs**-0.5))
        self.bias_sigma = nn.Parameter(torch.full((outputs,), sigma * inputs**-0.5))
        self.draws: Tensor | None = None

    def forward(self, input: Tensor) -> Tensor:
        plain = super().forward(input)
        if self.draws is None:
            return plain
        before, after = self.draws.split([self.in_features, self.out_features])
        # The weight's noise is the outer product of the two, which is cheaper applied than made.
        return plain + functional.linear(input * before, self.weight_sigma, self.bias_sigma) * after


@contextmanager
def perturbed(network: nn.Module, noise: Noise | None) -> Iterator[None]:
    """Give each noisy layer of a network one new draw from `noise`, if any, for the length of the block."""
    layers = [layer for layer in network.modules() if isinstance(layer, NoisyLinear)]
    try:
        if layers and noise is not None:
            sizes = [layer.in_features + layer.out_features for layer in layers]
            normal = noise.normal((sum(sizes),))
            root = normal.abs().sqrt()
            for layer, draws in zip(layers, torch.where(normal < 0, -root, root).split(sizes), strict=True):
                layer.draws = draws
        yield
    finally:
        for layer in layers:
            layer.draws = None
