"""Linear layers, activations and how they start."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

from torch import Tensor, nn

from rollick.policies.networks.parts import build
from rollick.policies.settings import ModelSettings

#: Makes a layer from its input and output sizes: `nn.Linear`, or a stand-in such as a noisy layer.
LinearClass = Callable[[int, int], nn.Module]
Layer = TypeVar("Layer", bound=nn.Module)

HIDDEN_GAIN = math.sqrt(2)
ACTION_GAIN = 0.01  # so that the first policy is nearly uniform

ACTIVATIONS = {
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "leaky_relu": nn.LeakyReLU,
}


def activation(settings: ModelSettings) -> nn.Module:
    return build("activation", settings.activation.resolve(ACTIVATIONS, "activation"), settings.activation.options)


def initialised(layer: Layer, settings: ModelSettings, gain: float = HIDDEN_GAIN) -> Layer:
    """`layer`, started as `settings.init` says. Only torch's own linear and convolutional layers are touched."""
    if settings.init == "torch" or type(layer) not in (nn.Linear, nn.Conv2d):
        return layer
    weight = layer.get_parameter("weight")
    if settings.init == "orthogonal":
        nn.init.orthogonal_(weight, gain)
    else:
        nn.init.xavier_uniform_(weight, min(gain, 1.0))
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer


def mlp(
    input_size: int,
    hidden: Sequence[int],
    settings: ModelSettings,
    output_size: int | None = None,
    *,
    gain: float = 1.0,
    linear: LinearClass = nn.Linear,
) -> nn.Sequential:
    """Hidden layers, each with its activation, and then, given an `output_size`, a bare layer of this `gain`."""
    sizes = [input_size, *hidden]
    layers = nn.Sequential()
    for before, after in pairwise(sizes):
        layers.extend([initialised(linear(before, after), settings), activation(settings)])
    if output_size is not None:
        layers.append(initialised(linear(sizes[-1], output_size), settings, gain))
    return layers


def flat(values: Tensor) -> Tensor:
    """[N, ...] as [N, size]. Pictures are read pixel by pixel, which is their order in memory."""
    if values.dim() == 4:
        values = values.permute(0, 2, 3, 1)
    return values if values.dim() == 2 else values.flatten(1)
