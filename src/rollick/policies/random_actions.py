"""Random actions that get somewhere: independent ones cancel out, and never drive a car up a hill."""

import math

import torch
from torch import Tensor

from rollick.engine import Noise

_LONGEST_HOLD = 100
_REACTIVE_SHARE = 0.5  # of episodes
_GAIN = 3.0  # against draws between 0 and 1, so that the reaction mostly decides


def held(state: Tensor, fresh: Tensor, noise: Noise) -> Tensor:
    """The next [N, 1 + size] of an age and of draws. One draw in k lasts k steps or more (Dabney et al. 2021).

    `fresh` [N, size] takes the place of those that end. An episode begins with an age of 0, which has ended.
    """
    age = state[:, :1]
    stays = (noise.uniform(age.shape) * (age + 1) < age) & (age < _LONGEST_HOLD)
    return torch.cat([age * stays + 1, torch.where(stays, state[:, 1:], fresh)], 1)


def reaction(state: Tensor, features: Tensor, noise: Noise) -> tuple[Tensor, Tensor]:
    """The outputs [N, size] of a random linear controller of rank one, and its weights [N, features + size].

    They are drawn while `state` is 0, so once an episode. In some episodes the outputs stay 0.
    """
    count = features.shape[1]
    reads = noise.normal(features.shape) / math.sqrt(count)
    gain = _GAIN * (noise.uniform((len(state), 1)) < _REACTIVE_SHARE)
    fresh = torch.cat([reads, gain * noise.normal((len(state), state.shape[1] - count))], 1)
    state = torch.where(state[:, :1] == 0, fresh, state)
    return (state[:, :count] * features).sum(1, keepdim=True) * state[:, count:], state
