"""Pure functions that several algorithms share."""

from torch import Tensor


def mean(values: Tensor, weight: Tensor) -> Tensor:
    """The mean of [N] values, by weights that sum to 1. Padding has weight 0."""
    return (values * weight).sum()


def standardized(values: Tensor, weight: Tensor) -> Tensor:
    """[N] values with mean 0 and deviation 1. Equal values, or a single one, become 0."""
    shifted = values - values[0]  # or rounding in the mean of equal values would be blown up
    centred = shifted - mean(shifted, weight)
    return centred / (mean(centred.square(), weight).sqrt() + 1e-8)
