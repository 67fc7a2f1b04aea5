"""Heads: from a trunk's features to a score for each discrete action, and the parameters of continuous ones."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rollick.errors import UsageError
from rollick.policies.decision import Batch
from rollick.policies.networks.board import SquareScores, is_board_output
from rollick.policies.networks.layers import ACTION_GAIN, HIDDEN_GAIN, LinearClass, initialised, mlp
from rollick.policies.networks.parts import (
    TRIAL_ROWS,
    build,
    check_options,
    dry_run,
    positive,
    required_arguments,
    shape_of,
)
from rollick.policies.networks.sets import ItemNetwork
from rollick.policies.preprocessing.inputs import Inputs, choose_key, for_own_module
from rollick.policies.settings import ModelSettings


@dataclass(frozen=True)
class Request:
    """What a head is asked for."""

    inputs: Inputs
    settings: ModelSettings
    features: int
    per_action: int
    extra_size: int
    gain: float
    linear: LinearClass

    @property
    def actions(self) -> int:
        return self.inputs.seat.action.mask_size

    @property
    def size(self) -> int:
        return self.actions * self.per_action + self.extra_size

    def layer(self, outputs: int, gain: float | None = None) -> nn.Module:
        return initialised(self.linear(self.features, outputs), self.settings, self.gain if gain is None else gain)


class LinearHead(nn.Module):
    def __init__(self, request: Request) -> None:
        super().__init__()
        self.output = request.layer(request.size)

    def forward(self, features: Tensor, prepared: Batch) -> Tensor:
        return self.output(features)


class ParametricHead(nn.Module):
    """Scores each action by the product of a query, from the features, with an embedding of its row in `key`."""

    def __init__(self, request: Request, *, key: str | None = None, size: int = 64) -> None:
        super().__init__()
        self.key = str(request.inputs.items_key)  # Inputs has found `key`, since it reads that leaf in its own way
        self.size = positive("head", "size", size)
        self.per_action = request.per_action
        self.embed = mlp(request.inputs.shapes[self.key][1], [size], request.settings, linear=request.linear)
        self.query = request.layer(size * request.per_action)
        self.extra = request.layer(request.extra_size) if request.extra_size else None

    def forward(self, features: Tensor, prepared: Batch) -> Tensor:
        items = prepared[self.key]
        embedded = self.embed(items.flatten(0, 1)).view(-1, items.shape[1], self.size)
        queries = self.query(features).view(-1, self.size, self.per_action)
        scores = (
            (embedded * queries.transpose(1, 2)).sum(2) if self.per_action == 1 else (embedded @ queries).flatten(1)
        )
        return scores if self.extra is None else torch.cat([scores, self.extra(features)], 1)


class SpatialHead(nn.Module):
    """Scores `types` of action at every cell of the picture `key` by convolution, and the other actions linearly.

    The spatial actions are a block of the mask that begins at `start`, numbered along `order`: "THW" is
    (type * height + row) * width + column. The trunk's features reach every cell, so memory and the rest of the
    observation count too.
    """

    def __init__(
        self,
        request: Request,
        *,
        key: str | None = None,
        types: int | None = None,
        start: int = 0,
        order: str = "THW",
        channels: int = 32,
    ) -> None:
        super().__init__()
        inputs, settings = request.inputs, request.settings
        pictures = [name for name in inputs.actor_keys if name in inputs.pictures]
        self.key = choose_key("The spatial head", key, pictures, "a picture or a board")
        depth, height, width = inputs.shapes[self.key]
        if type(start) is not int or start < 0 or sorted(str(order)) != ["H", "T", "W"]:
            raise UsageError(f"The spatial head needs start >= 0 and an order of T, H and W, not {start!r}, {order!r}.")
        room = (request.actions - start) // (height * width)
        self.types = max(room, 1) if types is None else positive("head", "types", types)
        if self.types > room:
            raise UsageError(
                f"The spatial head needs {self.types} x {height} x {width} discrete actions from number {start} on, "
                f"but there are {request.actions} in all. Make each (type, row, column) an action of one Discrete."
            )
        positive("head", "channels", channels)
        self.per_action = request.per_action
        self.order = [0, *({"H": 1, "W": 2, "T": 3}[axis] for axis in order), 4]
        self.start = start * request.per_action
        self.look = initialised(nn.Conv2d(depth, channels, 3, padding=1), settings)
        self.context = request.layer(channels, 1.0)
        self.mix = initialised(nn.Conv2d(channels, channels, 3, padding=1), settings, HIDDEN_GAIN)
        self.score = initialised(request.linear(channels, self.types * self.per_action), settings, request.gain)
        others = request.size - self.types * height * width * self.per_action
        self.others = request.layer(others) if others else None

    def forward(self, features: Tensor, prepared: Batch) -> Tensor:
        cells = (self.look(prepared[self.key]) + self.context(features)[:, :, None, None]).relu()
        cells = self.mix(cells).relu().permute(0, 2, 3, 1)
        scores = self.score(cells.flatten(0, 2)).view(-1, *cells.shape[1:3], self.types, self.per_action)
        scores = scores.permute(self.order).flatten(1)
        if self.others is None:
            return scores
        others = self.others(features)
        parts = (others[:, : self.start], scores, others[:, self.start :])
        return torch.cat([part for part in parts if part.shape[1]], 1)


class PickingHead(nn.Module):
    """Scores each item that an action picks by the same network, given the features, and all else linearly."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        inputs, settings, each = request.inputs, request.settings, request.per_action
        self.picked = [(key, entries.start * each, entries.stop * each) for key, entries in inputs.seat.picked]
        if hidden := [key for key, *_ in self.picked if key not in inputs.actor_keys]:
            raise UsageError(f"critic_keys hides {hidden[0]}, from which an action picks. Leave it to the actor.")
        self.items = nn.ModuleList(ItemNetwork(inputs.sets[key], settings, request.features) for key, *_ in self.picked)
        self.scores = nn.ModuleList(
            initialised(request.linear(settings.item_width, each), settings, request.gain) for _ in self.picked
        )
        others = request.size - sum(stop - start for _, start, stop in self.picked)
        self.others = request.layer(others) if others else None

    def forward(self, features: Tensor, prepared: Batch) -> Tensor:
        others = features[:, :0] if self.others is None else self.others(features)
        parts, done, used = [], 0, 0
        for (key, start, stop), network, score in zip(self.picked, self.items, self.scores, strict=True):
            items, present = network(prepared[key], features)
            scores = score(items.flatten(0, 1)).unflatten(0, items.shape[:2]) * present
            parts += [others[:, used : used + start - done], scores.flatten(1)]
            done, used = stop, used + start - done
        return torch.cat([part for part in (*parts, others[:, used:]) if part.shape[1]], 1)


class OwnHead(nn.Module):
    """The user's module, built from its input and output sizes. It gets the observation too if it asks for two."""

    def __init__(self, request: Request, target: Any, options: dict[str, Any]) -> None:
        super().__init__()
        self.module = build("head", target, options, request.features, request.size)
        self.keys = request.inputs.actor_keys if len(required_arguments(self.module.forward)) > 1 else []
        features, prepared = torch.zeros(TRIAL_ROWS, request.features), request.inputs.example(self.keys, TRIAL_ROWS)
        output = dry_run("head", self.module, *self._arguments(features, prepared))
        if not isinstance(output, Tensor) or output.shape != (TRIAL_ROWS, request.size):
            raise UsageError(
                f"The head {type(self.module).__name__} returned {shape_of(output)} for {TRIAL_ROWS} observations. "
                f"It must return one tensor of shape [{TRIAL_ROWS}, {request.size}]."
            )

    def forward(self, features: Tensor, prepared: Batch) -> Tensor:
        return self.module(*self._arguments(features, prepared))

    def _arguments(self, features: Tensor, prepared: Batch) -> list[Any]:
        return [features, for_own_module(prepared, self.keys)] if self.keys else [features]


HEADS = {"linear": LinearHead, "parametric": ParametricHead, "spatial": SpatialHead}


def make_head(
    inputs: Inputs,
    settings: ModelSettings,
    features: int,
    *,
    per_action: int = 1,
    extra_size: int = 0,
    gain: float = ACTION_GAIN,
    linear: LinearClass = nn.Linear,
) -> nn.Module:
    """The head that the settings name, called as `head(features, prepared)`.

    It gives [N, mask_size * per_action + extra_size]: `per_action` numbers for each entry of the mask in turn (a logit,
    a Q-value or its quantiles), and then the parameters of the continuous actions.
    """
    request = Request(inputs, settings, features, per_action, extra_size, gain, linear)
    target, options = settings.head.resolve(HEADS, "head"), settings.head.options
    if target not in HEADS.values():
        return OwnHead(request, target, options)
    check_options("head", target, options)
    if target is LinearHead and is_board_output(inputs, settings, features):
        return SquareScores(
            inputs, features, per_action, request.size, lambda *sizes: initialised(linear(*sizes), settings, gain)
        )
    return PickingHead(request) if target is LinearHead and inputs.seat.picks else target(request, **options)
