"""Critics of actions, and what the policies of SAC and TD3 have in common."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rollick.experience.columns import MEMORY
from rollick.policies.commands import require_bounds
from rollick.policies.decision import Batch
from rollick.policies.distributions.actions import Distributions
from rollick.policies.exploring import ExploringPolicy
from rollick.policies.networks.heads import make_head
from rollick.policies.networks.layers import initialised
from rollick.policies.networks.trunk import Trunk
from rollick.policies.preprocessing.inputs import Inputs
from rollick.policies.settings import ModelSettings
from rollick.spaces import Seat


class Move(NamedTuple):
    """An action as critics read it. A kind that the action space lacks is None."""

    continuous: Tensor | None  # [N, continuous_size], within [-1, 1]
    shares: Tensor | None = None  # [N, mask_size]: each category's probability, or 1 for those that were chosen


def as_move(layout: Distributions, action: Tensor) -> Move:
    """Actions [N, width] as critics read them."""
    if not layout.choices:
        return Move(action)
    if layout.by_kind is not None:
        action = action.index_select(1, layout.by_kind)
    chosen, continuous = action[:, : layout.choices], action[:, layout.choices :]
    one_hot = chosen.unsqueeze(2) == torch.arange(layout.widest, device=action.device, dtype=action.dtype)
    return Move(continuous if continuous.shape[1] else None, layout.ungrouped(one_hot.float()))


class Critics(nn.Module):
    """`count` estimates of Q(state, action), from one encoder and memory, and separate hidden layers.

    Continuous values are an input. Each category is an output, and the outputs of several choices add up, so Q is
    linear in a move's shares and its expectation over them needs no sampling.
    """

    def __init__(self, inputs: Inputs, settings: ModelSettings, count: int) -> None:
        super().__init__()
        action = inputs.seat.action
        self.choices, self.outputs = len(action.categories), max(action.mask_size, 1)
        trunk = functools.partial(Trunk, inputs, settings, critic=True, extra_size=action.continuous_size)
        self.first = trunk()
        shared = self.first.encoded_size if self.first.memory is None else self.first.memory.size
        others = [trunk(encoded_size=shared, hidden=self.first.sizes[1:], remembers=False) for _ in range(count - 1)]
        self.others = nn.ModuleList(others)
        self.heads = nn.ModuleList(
            make_head(inputs, settings, self.first.size, gain=1.0)
            if self.choices
            else initialised(nn.Linear(self.first.size, 1), settings, gain=1.0)
            for _ in range(count)
        )

    def forward(self, prepared: Batch, move: Move, count: int | None = None) -> list[Tensor]:
        """The value [N] of a move to each critic, or to the first `count`."""
        return [_expected(scores, move) for scores in self._scores(prepared, move, count)]

    def lowest(self, prepared: Batch, move: Move) -> Tensor:
        """The least of the critics' values (Fujimoto et al. 2018, section 4.2). [N]"""
        # Of several choices only the sum means anything: a critic may shift value from one to another.
        if self.choices > 1:
            return functools.reduce(torch.minimum, self(prepared, move))
        return _expected(functools.reduce(torch.minimum, self._scores(prepared, move)), move)

    def describe(self) -> str:
        return f"{len(self.heads)} x {self.first.describe(self.outputs)}"

    def _scores(self, prepared: Batch, move: Move, count: int | None = None) -> list[Tensor]:
        encoded, scores = None if self.first.recalled in prepared else self.first.encode(prepared), []
        for trunk, head in list(zip([self.first, *self.others], self.heads, strict=True))[:count]:
            features, _ = trunk(prepared, encoded=encoded, extra=move.continuous)
            scores.append(head(features, prepared) if self.choices else head(features))
        return scores


def _expected(scores: Tensor, move: Move) -> Tensor:
    return scores.squeeze(1) if move.shares is None else (scores * move.shares).sum(1)


class QActorCritic(ExploringPolicy):
    """An actor that climbs its `critics`. Its continuous actions lie within [-1, 1].

    Its memory is the actor's and then the critics', side by side.
    """

    def __init__(self, seat: Seat, settings: ModelSettings, seed: int, seats: int, critics: int) -> None:
        require_bounds(seat.action, type(settings).__name__, "Give its Box finite bounds, or use ppo or trpo.")
        super().__init__(seat, settings, seed, seats)
        self.actor = Trunk(self.inputs, settings)
        self.head = make_head(self.inputs, settings, self.actor.size, extra_size=seat.action.continuous_size)
        self.critics = Critics(self.inputs, settings, critics)
        self.memory_size = 2 * self.actor.memory_size

    def recall(self, batch: Batch, keys: Iterable[str]) -> tuple[Batch, Tensor | None]:
        """The prepared inputs of one step with the outputs of both memories, and the next memory."""
        prepared, states = self.inputs(batch, keys), []
        if not self.memory_size:
            return prepared, None
        for trunk, memory in zip((self.actor, self.critics.first), batch[MEMORY].chunk(2, 1), strict=True):
            prepared[trunk.recalled], state = trunk.remember(trunk.encode(prepared), memory)
            states.append(state)
        return prepared, torch.cat(states, 1)  # type: ignore[arg-type]

    def values(self, batch: Batch) -> Tensor:
        """The lowest critic's value of the action that is taken without exploring."""
        move = self.move(self.decide(batch, explore=False).action)
        return self.critics.lowest(self.recall(batch, self.inputs.preprocessors)[0], move)

    def move(self, action: Tensor) -> Move:
        return as_move(self.layout, action)

    def actor_parameters(self) -> list[nn.Parameter]:
        return [each for name, each in self.named_parameters() if not name.startswith("critics.")]

    def describe(self) -> list[str]:
        action = self.seat.action
        actor = self.actor.describe(action.mask_size + action.continuous_size)
        return [f"actor {actor}", f"critics {self.critics.describe()}", *super().describe()]
