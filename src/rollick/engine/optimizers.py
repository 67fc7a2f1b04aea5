"""Optimisers that are called inside a recorded function, with the arithmetic of `torch.optim`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rollick.engine.errors import NotFinite
from rollick.engine.parameters import gradients, load_into, saved
from rollick.engine.primitives import on_trial, primitive

Parameters = Iterable[Tensor] | Mapping[str, Iterable[Tensor]]
_ALIGNMENT = 16  # floats in a cache line


class Slot(NamedTuple):
    """A parameter, its group's learning rate, and two running averages laid out as the parameter is."""

    parameter: Tensor
    rate: Tensor
    first: Tensor
    second: Tensor


@primitive()
def _checked_norm(loss: Tensor, gradients: list[Tensor]) -> Tensor:
    norm = torch.stack([torch.zeros_like(loss), *(each.square().sum() for each in gradients)]).sum().sqrt()
    if not on_trial() and not (loss.isfinite() and norm.isfinite()):
        raise NotFinite
    return norm


@primitive("parameters", "firsts", "seconds", "steps")
def _adam(
    parameters: list[Tensor],
    rates: list[Tensor],
    firsts: list[Tensor],
    seconds: list[Tensor],
    gradients: list[Tensor],
    scale: Tensor,
    steps: Tensor,
    betas: tuple[float, float],
    eps: float,
    weight_decay: float,
) -> None:
    """Kingma and Ba 2015, algorithm 1."""
    steps += 1
    count = steps.float() if steps.is_mps else steps.double()  # Apple's GPUs have no doubles
    first_share, second_share = ((1 - beta**count).float() for beta in betas)
    root = second_share.sqrt()
    for parameter, rate, first, second, raw in zip(parameters, rates, firsts, seconds, gradients, strict=True):
        gradient = (raw * scale).add_(parameter, alpha=weight_decay) if weight_decay else raw * scale
        first.lerp_(gradient, 1 - betas[0])
        second.mul_(betas[1]).addcmul_(gradient, gradient, value=1 - betas[1])
        parameter.addcdiv_(first * (rate / first_share), (second.sqrt() / root).add_(eps), value=-1)


@primitive("parameters", "firsts", "seconds")
def _rmsprop(
    parameters: list[Tensor],
    rates: list[Tensor],
    firsts: list[Tensor],
    seconds: list[Tensor],
    gradients: list[Tensor],
    scale: Tensor,
    alpha: float,
    momentum: float,
    eps_inside: float,
    eps_outside: float,
) -> None:
    for parameter, rate, first, second, raw in zip(parameters, rates, firsts, seconds, gradients, strict=True):
        gradient = raw * scale
        second.mul_(alpha).addcmul_(gradient, gradient, value=1 - alpha)
        first.mul_(momentum).addcdiv_(gradient, (second + eps_inside).sqrt_().add_(eps_outside))
        parameter.addcmul_(first, rate, value=-1)


class Optimizer(ABC):
    """`parameters` may be a dict of named groups, and `learning_rate` then a dict too."""

    def __init__(
        self, parameters: Parameters, learning_rate: float | Mapping[str, float], max_grad_norm: float | None
    ) -> None:
        named = parameters if isinstance(parameters, Mapping) else {"all": parameters}
        groups = {name: list(dict.fromkeys(group)) for name, group in named.items()}
        every = [parameter for group in groups.values() for parameter in group]
        if not every:
            raise ValueError("An optimiser needs at least one parameter.")
        if len(set(every)) < len(every):
            raise ValueError("A parameter is in two groups of one optimiser. Put it in one.")
        self.max_grad_norm = max_grad_norm
        self.groups = list(groups)
        self._frozen = [parameter for parameter in every if not parameter.requires_grad]
        size = sum(_padded(parameter) for parameter in every if parameter.requires_grad)
        self._rates = torch.zeros(len(groups), device=every[0].device)
        self._first, self._second = self._rates.new_zeros(size), self._rates.new_zeros(size)
        self._steps = self._rates.new_zeros((), dtype=torch.int64)
        self._rate_values: Any = self._rates.numpy() if self._rates.is_cpu else self._rates
        self._slots: list[Slot] = []
        start = 0
        for (name, group), rate in zip(groups.items(), self._rates, strict=True):
            self.set_learning_rate(learning_rate[name] if isinstance(learning_rate, Mapping) else learning_rate, name)
            for parameter in (each for each in group if each.requires_grad):
                layout = torch.empty_like(parameter).stride()
                moments = (flat.as_strided(parameter.shape, layout, start) for flat in (self._first, self._second))
                self._slots.append(Slot(parameter, rate, *moments))
                start += _padded(parameter)

    def minimize(self, loss: Tensor, retain_graph: bool = False) -> Tensor:
        """Differentiate `loss` for these parameters alone, clip, and step. Returns the norm before clipping."""
        if any(parameter.requires_grad for parameter in self._frozen):
            raise RuntimeError(
                "A parameter that was frozen when its optimiser was made is trainable now. Make a new one."
            )
        slots = [slot for slot in self._slots if slot.parameter.requires_grad]
        columns = [[slot[field] for slot in slots] for field in range(len(Slot._fields))]
        found = gradients(loss, columns[0], retain_graph=retain_graph)
        with torch.no_grad():
            norm = _checked_norm(loss.reshape(()), found)
            if self.max_grad_norm is None:
                scale = torch.ones_like(norm)
            else:
                scale = (self.max_grad_norm / (norm + 1e-6)).clamp(max=1)
            self._step(*columns, found, scale)
        return norm

    @abstractmethod
    def _step(self, *arguments: Any) -> None: ...

    def set_learning_rate(self, value: float, group: str | None = None) -> None:
        """For one group, or for all. Programs see it on their next run."""
        if group is not None and group not in self.groups:
            raise KeyError(f"The optimiser has no group {group!r}. It has {', '.join(self.groups)}.")
        self._rate_values[slice(None) if group is None else self.groups.index(group)] = value

    def state_dict(self) -> dict[str, np.ndarray]:
        return saved(self._state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        load_into(self._state(), state)

    def _state(self) -> dict[str, Tensor]:
        return {"first": self._first, "second": self._second, "steps": self._steps[None], "rates": self._rates}


def _padded(parameter: Tensor) -> int:
    return -(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT


class Adam(Optimizer):
    def __init__(
        self,
        parameters: Parameters,
        learning_rate: float | Mapping[str, float],
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        max_grad_norm: float | None = None,
    ) -> None:
        super().__init__(parameters, learning_rate, max_grad_norm)
        self.betas = (float(betas[0]), float(betas[1]))
        self.eps = eps
        self.weight_decay = weight_decay

    def _step(self, *arguments: Any) -> None:
        _adam(*arguments, self._steps, self.betas, self.eps, self.weight_decay)


class RMSprop(Optimizer):
    """With `tensorflow_style`, `eps` is inside the square root and the mean square starts at 1."""

    def __init__(
        self,
        parameters: Parameters,
        learning_rate: float | Mapping[str, float],
        alpha: float = 0.99,
        eps: float = 1e-8,
        momentum: float = 0.0,
        max_grad_norm: float | None = None,
        tensorflow_style: bool = False,
    ) -> None:
        super().__init__(parameters, learning_rate, max_grad_norm)
        self.alpha = alpha
        self.eps = eps
        self.momentum = momentum
        self.tensorflow_style = tensorflow_style
        self._second.fill_(float(tensorflow_style))

    def _step(self, *arguments: Any) -> None:
        inside, outside = (self.eps, 0.0) if self.tensorflow_style else (0.0, self.eps)
        _rmsprop(*arguments, self.alpha, self.momentum, inside, outside)
