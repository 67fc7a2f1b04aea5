"""A residual network for boards, small enough to learn on a CPU, and its scores for moves that belong to squares."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from rollick.errors import UsageError
from rollick.policies.decision import Batch
from rollick.policies.networks.layers import HIDDEN_GAIN, flat, initialised
from rollick.policies.networks.parts import positive
from rollick.policies.preprocessing.inputs import Inputs
from rollick.policies.settings import ModelSettings

_CHANNELS = 16  # which fill a vector of the widest CPUs
_SUMMARY = 64
_BRANCH_GAIN = 0.3  # so that a new block changes little, and a tower trains without normalisation


def _board_key(inputs: Inputs) -> str:
    pictures = [key for key in inputs.actor_keys if key in inputs.pictures]
    if inputs.sets or not pictures:
        raise UsageError("The board encoder needs a grid in the observation, and no set or text. Use encoder=auto.")
    return max(pictures, key=lambda key: math.prod(inputs.shapes[key]))


def _scale(size: int) -> float:
    """Adam moves all weights of a unit at once. One that read every square at full size would swing, and soon die."""
    return min(3 / math.sqrt(size), 1.0)


def is_board_output(inputs: Inputs, settings: ModelSettings, features: int) -> bool:
    """Whether a head's features come straight from a `BoardNet`, so that they still lie square by square."""
    if settings.encoder.name.lower() != "board" or settings.net_arch or settings.memory != "none":
        return False
    squares = math.prod(inputs.shapes[_board_key(inputs)][1:])
    return features == _SUMMARY + squares * settings.encoder.options.get("channels", _CHANNELS)


class BoardNet(nn.Module):
    """Prepared inputs to [N, size]: a summary of the position, and then the `channels` of each square.

    Whatever the observation holds beside its board reaches every square.
    """

    def __init__(self, inputs: Inputs, settings: ModelSettings, *, channels: int = _CHANNELS, blocks: int = 2) -> None:
        super().__init__()
        channels, blocks = positive("board", "channels", channels), positive("board", "blocks", blocks)
        self.name, self.key = f"board {blocks}x{channels}", _board_key(inputs)
        self.others = [key for key in inputs.actor_keys if key != self.key]
        depth, height, width = inputs.shapes[self.key]
        beside = sum(math.prod(inputs.shapes[key]) for key in self.others)
        self.first = initialised(nn.Conv2d(depth, channels, 3, padding=1), settings)
        self.context = initialised(nn.Linear(beside, channels), settings, 1.0) if beside else None
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.ReLU(),
                initialised(nn.Conv2d(channels, channels, 3, padding=1), settings),
                nn.ReLU(),
                initialised(nn.Conv2d(channels, channels, 3, padding=1), settings, _BRANCH_GAIN),
            )
            for _ in range(blocks)
        )
        self.scale = _scale(channels * height * width)
        summary = nn.Linear(channels * height * width + beside, _SUMMARY)
        self.summary = initialised(summary, settings, HIDDEN_GAIN / math.sqrt(self.scale))
        self.size = _SUMMARY + channels * height * width

    def forward(self, prepared: Batch) -> Tensor:
        squares, beside = self.first(prepared[self.key]), [flat(prepared[key]) for key in self.others]
        if self.context is not None:
            squares = squares + self.context(torch.cat(beside, 1))[:, :, None, None]
        for block in self.blocks:
            squares = squares + block(squares)
        squares = flat(squares.relu()) * self.scale
        summary = self.summary(torch.cat([squares, *beside], 1) if beside else squares)
        return torch.cat([summary.relu(), squares], 1)


class SquareScores(nn.Module):
    """The head of a `BoardNet`. Each move is scored from the summary and, where it seems to have one, from its square.

    Moves are taken to go square by square, row by row, as many for each as there is room for; or else column by
    column. Where that guess is wrong, the summary does the work alone.
    """

    def __init__(
        self, inputs: Inputs, features: int, per_action: int, size: int, layer: Callable[[int, int], nn.Module]
    ) -> None:
        super().__init__()
        _, self.rows, self.columns = inputs.shapes[_board_key(inputs)]
        squares, moves = self.rows * self.columns, inputs.seat.action.mask_size
        self.channels, self.by_column = (features - _SUMMARY) // squares, moves == self.columns
        self.gain = 1 / _scale(features - _SUMMARY)
        self.whole = layer(_SUMMARY, size)
        kinds = 1 if self.by_column else moves // squares
        self.each = layer(self.channels, kinds * per_action) if kinds else None

    def forward(self, features: Tensor, prepared: Batch) -> Tensor:
        scores = self.whole(features[:, :_SUMMARY])
        if self.each is None:
            return scores
        own = self.each(features[:, _SUMMARY:].reshape(-1, self.channels))
        own = own.view(-1, self.rows, self.columns * own.shape[1])
        own = (own.sum(1) if self.by_column else own.flatten(1)) * self.gain
        placed = own.shape[1]
        return (
            scores + own if placed == scores.shape[1] else torch.cat([scores[:, :placed] + own, scores[:, placed:]], 1)
        )
