"""Networks for sets, graphs and text. No weight depends on the number of items, nor any result on a set's order."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rollick.policies.networks.layers import initialised
from rollick.policies.preprocessing.preprocessors import constant
from rollick.policies.preprocessing.sets import ItemRows
from rollick.policies.settings import ModelSettings
from rollick.spaces.sets import TOKEN_BYTES

_ABSENT = 1e4  # taken off the score or the message of what is not there
_HEADS = 2
_FILM_CHANNELS = 16


def _linear(before: int, after: int, settings: ModelSettings, gain: float = math.sqrt(2)) -> nn.Linear:
    return initialised(nn.Linear(before, after), settings, gain)


class ItemNetwork(nn.Module):
    """Embeds each item by the same weights, in the light of a `context` of `context_size` numbers.

    It gives embeddings [N, capacity, size], never negative and 0 for padding, and which are there [N, capacity, 1].
    """

    def __init__(self, rows: ItemRows, settings: ModelSettings, context_size: int) -> None:
        super().__init__()
        self.size = size = settings.item_width
        self.item_size, self.is_text = rows.item_size, rows.is_text
        self.enter = _Tokens(rows.shape[0], size) if rows.is_text else _linear(rows.item_size, size, settings)
        self.context = _linear(context_size, size, settings, 1.0) if context_size else None
        self.messages = _MessagePassing(rows.edge_size, settings) if rows.edge_size else None
        self.attention = nn.ModuleList(_Attention(settings) for _ in range(settings.attention_layers))
        self.leave = _linear(size, size, settings)

    def forward(self, rows: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        return self._refined(self.enter(rows[..., : self.item_size]), rows, context)

    def _refined(self, items: Tensor, rows: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        present = rows[..., :1].clamp(max=1) if self.is_text else rows[..., :1]
        items = (items if self.context is None else items + self.context(context).unsqueeze(1)).relu()
        if self.messages is not None:
            items = self.messages(items, rows[..., self.item_size :].unflatten(2, (rows.shape[1], -1)))
        for block in self.attention:
            items = block(items, present)
        return self.leave(items).relu() * present, present


class PooledItems(ItemNetwork):
    """Pools a set into the mean and the maximum of its embeddings, and their number (Zaheer et al. 2017)."""

    @property
    def pooled_size(self) -> int:
        return 2 * self.size + 1

    def pooled(self, rows: Tensor, context: Tensor | None) -> Tensor:
        entered = self.enter(rows[..., : self.item_size])
        items, present = self._refined(entered, rows, context)
        count = present.sum(1)
        # In a mean of rectified tokens, the one word that differs between two sentences would be faint.
        centre = entered.sum(1) * count.clamp(min=1).rsqrt() if self.is_text else items.sum(1) / count.clamp(min=1)
        return torch.cat([centre, items.amax(1), count.log1p()], 1)


class _Tokens(nn.Module):
    """A token is the sum of a vector for each of its bytes in its place, times waves that tell where it stands."""

    starts: Tensor
    waves: Tensor

    def __init__(self, capacity: int, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(256 * TOKEN_BYTES, size) / 2)
        # Waves that were only added would cancel out of a mean, whatever the order of the words.
        angles = np.arange(capacity)[:, None] * 30 ** -np.linspace(0, 1, size) + np.arange(size) % 2 * np.pi / 2
        constant(self, "waves", 1 + np.sin(angles))
        constant(self, "starts", 256 * np.arange(TOKEN_BYTES))

    def forward(self, codes: Tensor) -> Tensor:
        # Padding and spaces are shared by most words, and would make them all look alike.
        counts = (codes > ord(" ")).float().unsqueeze(3)
        return (nn.functional.embedding((codes + self.starts).long(), self.weight) * counts).sum(2) * self.waves


class _MessagePassing(nn.Module):
    """Rounds in which each node hears its neighbours' strongest message and their mean, by the same weights in each.

    A maximum over edges can carry out Bellman-Ford, and so holds on larger graphs (Veličković et al. 2020).
    """

    def __init__(self, edge_size: int, settings: ModelSettings) -> None:
        super().__init__()
        size, self.rounds = settings.item_width, settings.message_rounds
        self.edge = _linear(2 * edge_size, size, settings, 1.0)
        self.send = _linear(size, size, settings, 1.0)
        self.receive = _linear(3 * size, size, settings, 0.7)

    def forward(self, nodes: Tensor, edges: Tensor) -> Tensor:
        # A message goes either way along an edge, and is told which way that points.
        back = edges.transpose(1, 2)
        linked = torch.maximum(edges[..., 0], back[..., 0])
        along = self.edge(torch.cat([edges, back], 3)) + (linked.unsqueeze(3) - 1) * _ABSENT
        shares, state = linked / linked.sum(2, keepdim=True).clamp(min=1), nodes
        for _ in range(self.rounds):
            strongest = (self.send(state).unsqueeze(1) + along).amax(2).relu()
            state = (nodes + self.receive(torch.cat([state, strongest, shares @ state], 2))).relu()
        return state


class _Attention(nn.Module):
    """A pre-norm transformer block (Xiong et al. 2020), in which no item attends to padding."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        size = settings.item_width
        self.norm = nn.LayerNorm(size)
        self.query, self.key, self.value = (_linear(size, size, settings, 1.0) for _ in range(3))
        self.mix = _linear(size, size, settings, 0.5)
        self.feed = nn.Sequential(
            nn.LayerNorm(size), _linear(size, size, settings), nn.ReLU(), _linear(size, size, settings, 0.5)
        )

    def forward(self, items: Tensor, present: Tensor) -> Tensor:
        normed = self.norm(items)
        query, key, value = (
            layer(normed).unflatten(2, (_HEADS, -1)).transpose(1, 2) for layer in (self.query, self.key, self.value)
        )
        scores = query @ key.transpose(2, 3) * query.shape[3] ** -0.5
        weights = (scores + (present.transpose(1, 2).unsqueeze(1) - 1) * _ABSENT).softmax(3)
        items = items + self.mix((weights @ value).transpose(1, 2).flatten(2))
        return items + self.feed(items)


class Film(nn.Module):
    """A board's cells as a text makes them look (Perez et al. 2018), so that "red" singles out red in any cell."""

    def __init__(self, shape: tuple[int, ...], text_size: int, settings: ModelSettings) -> None:
        super().__init__()
        self.look = _linear(shape[0], _FILM_CHANNELS, settings, 2.0)
        self.steer = _linear(text_size, 2 * _FILM_CHANNELS, settings, 0.5)
        self.size = _FILM_CHANNELS * shape[1] * shape[2]

    def forward(self, board: Tensor, text: Tensor) -> Tensor:
        gain, shift = self.steer(text).unsqueeze(1).chunk(2, 2)
        return (self.look(board.permute(0, 2, 3, 1).flatten(1, 2)) * (1 + gain) + shift).relu().flatten(1)
