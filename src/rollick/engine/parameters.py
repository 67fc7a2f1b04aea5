"""Parameters as one vector, their gradients, and frozen copies that follow them."""

import copy
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rollick.engine.primitives import primitive
from rollick.engine.program import notice_moved

Module = TypeVar("Module", bound=nn.Module)


def gradients(scalar: Tensor, parameters: Sequence[Tensor], **options: Any) -> list[Tensor]:
    """The gradient of `scalar` for each parameter, which is zero for one that it does not depend on."""
    if scalar.numel() != 1:
        raise ValueError(f"A gradient needs one value, not a tensor of shape {tuple(scalar.shape)}. Take its mean.")
    found: Sequence[Tensor | None] = [None] * len(parameters)
    if scalar.requires_grad and parameters:
        found = torch.autograd.grad(scalar, parameters, allow_unused=True, **options)
    return [torch.zeros_like(like) if each is None else each for each, like in zip(found, parameters, strict=True)]


def load_into(targets: Mapping[str, Tensor], state: Mapping[str, Any]) -> None:
    """Copy saved arrays into tensors, or change nothing if one does not fit."""
    for name, target in targets.items():
        if name not in state or np.shape(state[name]) != target.shape:
            raise ValueError(f"The saved state has no {name!r} of shape {tuple(target.shape)}.")
    for name, target in targets.items():
        target.detach().copy_(torch.from_numpy(np.array(state[name])))


def saved(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


class FlatParameters:
    """Makes the trainable ones among `parameters` views of one vector, `data`."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.parameters = [each for each in dict.fromkeys(parameters) if each.requires_grad]
        if not self.parameters:
            raise ValueError("FlatParameters needs at least one trainable parameter.")
        self._data = torch.cat([each.detach().reshape(-1) for each in self.parameters])
        self._parts = self._data.split([each.numel() for each in self.parameters])
        for parameter, part in zip(self.parameters, self._parts, strict=True):
            parameter.data = part.view(parameter.shape)
        notice_moved(self.parameters)

    @property
    def data(self) -> Tensor:
        """Writing to this vector writes to the parameters."""
        if any(a.data_ptr() != b.data_ptr() for a, b in zip(self.parameters, self._parts, strict=True)):
            raise RuntimeError("These parameters have moved, to another device or another FlatParameters.")
        return self._data

    def gradient(self, scalar: Tensor, create_graph: bool = False) -> Tensor:
        """Laid out as `data` is. The graph is kept, so that `scalar` can be differentiated again."""
        parts = gradients(scalar, self.parameters, create_graph=create_graph, retain_graph=True)
        return torch.cat([part.reshape(-1) for part in parts])


@primitive("followers")
def _follow(followers: list[Tensor], leaders: list[Tensor], tau: float | Tensor) -> None:
    whole = not isinstance(tau, Tensor) and tau == 1
    for follower, leader in zip(followers, leaders, strict=True):
        if whole or not follower.is_floating_point():
            follower.copy_(leader)
        else:
            follower.lerp_(leader, tau)


class Target(Generic[Module]):
    """`module` is a frozen copy of a network, in eval mode, that moves only when told to follow."""

    def __init__(self, module: Module) -> None:
        self._leader = module
        self.module: Module = copy.deepcopy(module).requires_grad_(False).eval()

    def follow(self, tau: float | Tensor = 1.0) -> None:
        """Move parameters and buffers this share of the way to the network's. Whole numbers are copied."""
        followers, leaders = ([*_tensors(each).values()] for each in (self.module, self._leader))
        with torch.no_grad():
            _follow(followers, leaders, tau)

    def state_dict(self) -> dict[str, np.ndarray]:
        return saved(_tensors(self.module))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        load_into(_tensors(self.module), state)


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(itertools.chain(module.named_parameters(), module.named_buffers()))
