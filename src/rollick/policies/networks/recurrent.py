"""Recurrent layers over flat, time-major rows, cleared where an episode begins."""

from typing import Any

import torch
from torch import Tensor, nn


class _OneWeightGradient(torch.autograd.Function):
    """Gives a recurrent weight its gradient in one product, where autograd would take and add one per step.

    The loop computes `offsets[t] + hidden[t] @ weight.T` with the weight detached, and lists each `hidden[t]`. The
    gradient of the offsets is that of those sums, which is all that the weight's gradient needs. Differentiated
    again it gives the Gauss-Newton product, which for a KL divergence at its minimum is the Hessian's.
    """

    @staticmethod
    def forward(context: Any, offsets: Tensor, weight: Tensor, hidden: list[Tensor]) -> Tensor:
        context.hidden = hidden
        return offsets.view_as(offsets)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:  # type: ignore[override]
        return gradient, gradient.t() @ torch.cat(context.hidden), None


class Recurrent(nn.Module):
    """The parameters, their order and their starting values are those of torch's own layer of the same name."""

    gates: int
    states: int

    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.state_size = self.states * size
        self.input = nn.Linear(input_size, self.gates * size)
        self.hidden = nn.Linear(size, self.gates * size)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(size**-0.5), size**-0.5)

    def forward(self, rows: Tensor, memory: Tensor, first: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """rows [T * B, input], memory [B, state_size], first [T * B] to outputs [T * B, size] and the next memory."""
        lanes = memory.shape[0]
        steps = rows.shape[0] // lanes
        offsets, others = self._project(rows)
        weight = self.hidden.weight
        history: list[Tensor] = []
        deferred = steps > 1 and torch.is_grad_enabled() and weight.requires_grad
        if deferred:
            offsets, weight = _OneWeightGradient.apply(offsets, weight, history), weight.detach()
        keep = None if first is None else 1 - first.float().unsqueeze(1)
        state = memory.chunk(self.states, 1) if self.states > 1 else (memory,)
        outputs = []
        for offset, other, kept in zip(*(_by_step(each, steps) for each in (offsets, others, keep)), strict=True):
            if kept is not None:
                state = tuple(part * kept for part in state)
            if deferred:
                history.append(state[0].detach())
            state = self._step(torch.addmm(offset, state[0], weight.t()), other, state)
            outputs.append(state[0])
        return _joined(outputs, 0), _joined(list(state), 1)

    def _project(self, rows: Tensor) -> tuple[Tensor, Tensor | None]:
        """For all steps at once: what is added to the recurrent product, and whatever else a step needs."""
        raise NotImplementedError

    def _step(self, gates: Tensor, other: Any, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        raise NotImplementedError


class Lstm(Recurrent):
    gates, states = 4, 2

    def _project(self, rows: Tensor) -> tuple[Tensor, None]:
        return torch.addmm(self.input.bias + self.hidden.bias, rows, self.input.weight.t()), None

    def _step(self, gates: Tensor, other: Any, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        write, forget, candidate, show = gates.chunk(4, 1)
        cell = forget.sigmoid() * state[1] + write.sigmoid() * candidate.tanh()
        return show.sigmoid() * cell.tanh(), cell


class Gru(Recurrent):
    gates, states = 3, 1

    def _project(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return self.hidden.bias.expand(rows.shape[0], -1), self.input(rows)

    def _step(self, gates: Tensor, other: Any, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        recalled, recalled_candidate = gates.split([2 * self.size, self.size], 1)
        seen, seen_candidate = other.split([2 * self.size, self.size], 1)
        reset, update = (recalled + seen).sigmoid().chunk(2, 1)
        candidate = (seen_candidate + reset * recalled_candidate).tanh()
        return (candidate + update * (state[0] - candidate),)


MEMORIES = {"lstm": Lstm, "gru": Gru}


def _by_step(rows: Tensor | None, steps: int) -> list[Any]:
    return [rows] * steps if rows is None or steps == 1 else list(rows.chunk(steps))


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, axis)
