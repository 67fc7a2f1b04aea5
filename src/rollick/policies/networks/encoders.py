"""Encoders: from prepared inputs to one row of features."""

import math
from collections.abc import Sequence
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from rollick.errors import UsageError
from rollick.policies.decision import Batch
from rollick.policies.networks.board import BoardNet
from rollick.policies.networks.cnn import Cnn
from rollick.policies.networks.layers import flat
from rollick.policies.networks.parts import TRIAL_ROWS, build, check_options, dry_run, shape_of
from rollick.policies.networks.pretrained import Pretrained, load_weights
from rollick.policies.networks.sets import Film, PooledItems
from rollick.policies.preprocessing.inputs import Inputs, for_own_module, short_name
from rollick.policies.preprocessing.preprocessors import Picture
from rollick.policies.settings import BUILT_IN_ENCODERS, ModelSettings
from rollick.spaces.goals import goal_leaves

_BUILT_IN = {name: name for name in BUILT_IN_ENCODERS}
_LARGEST_FLAT_BOARD = 64  # cells; up to here an MLP learns as well as a CNN, and the tape runs it far faster


class Encoder(nn.Module):
    """Maps the prepared inputs `keys` to [N, size]."""

    size: int
    label = ""  # for the run's header; empty where the inputs are only laid side by side
    is_cnn = False  # whether a CNN reads the whole observation, so that no further layers are needed

    def __init__(self, keys: Sequence[str]) -> None:
        super().__init__()
        self.keys = list(keys)
        self.frozen = False

    def weighted(self) -> nn.Module:
        """The module whose names a file of weights uses."""
        return self

    def freeze(self) -> None:
        self.frozen = True
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)


class Joined(Encoder):
    """Each picture, set, graph or text through a network of its own, and everything else flat beside them.

    What is flat is the context of each item of a set. Text steers how a board that has no CNN is seen.
    """

    def __init__(
        self, inputs: Inputs, keys: Sequence[str], settings: ModelSettings, kind: str, options: dict[str, Any]
    ) -> None:
        super().__init__(keys)
        pictures = [key for key in keys if key in inputs.pictures and kind != "flatten"]
        if kind == "auto" and not options:
            pictures = [key for key in pictures if _deserves_cnn(inputs.pictures[key])]
        elif kind == "flatten" and options:
            raise UsageError(f"The flatten encoder takes no options, but was given {', '.join(options)}.")
        elif kind != "flatten" and not pictures:
            raise UsageError(f"The encoder {settings.encoder.to_data()} needs a picture, and the observation has none.")
        check_options("encoder", Pretrained if kind == "pretrained" else Cnn, options)
        networks = [
            Pretrained(inputs.pictures[key], **options)
            if kind == "pretrained"
            else Cnn(inputs.shapes[key], settings, len(keys) == 1, **options)
            for key in pictures
        ]
        self.pictures = pictures
        self.networks = nn.ModuleList(networks)
        self.items_key = inputs.items_key
        sizes = {key: math.prod(inputs.shapes[key][key == self.items_key :]) for key in keys}
        sizes |= {key: network.size for key, network in zip(pictures, networks, strict=True)}
        self.set_keys = [key for key in keys if key in inputs.sets]
        self.text_keys = [key for key in self.set_keys if inputs.sets[key].is_text]
        self.context_keys = [key for key in keys if len(inputs.shapes[key]) == 1]
        context = sum(sizes[key] for key in self.context_keys)
        sets = {
            key: PooledItems(inputs.sets[key], settings, 0 if key in self.text_keys else context)
            for key in self.set_keys
        }
        self.sets = nn.ModuleList(sets.values())
        sizes |= {key: network.pooled_size for key, network in sets.items()}
        text = sum(sizes[key] for key in self.text_keys)
        self.board_keys = [key for key in keys if text and key in inputs.pictures and key not in pictures]
        films = {key: Film(inputs.shapes[key], text, settings) for key in self.board_keys}
        self.films = nn.ModuleList(films.values())
        sizes |= {key: film.size for key, film in films.items()}
        goals = goal_leaves(inputs.seat.observation) if settings.compare_goals else None
        flat_keys = {key for key in keys if key not in pictures}
        self.goals = [leaf.key for leaf in goals] if goals and all(leaf.key in flat_keys for leaf in goals) else []
        self.size = sum(sizes.values()) + (sizes[self.goals[0]] if self.goals else 0)
        self.is_cnn = kind != "pretrained" and len(keys) == len(pictures) == 1
        labels = [
            each.name if isinstance(each, Pretrained) else "CNN " + "-".join(map(str, each.channels))
            for each in networks
        ]
        self.label = " + ".join(
            labels + [f"{type(inputs.sets[key].space).__name__.lower()} {settings.item_width}" for key in self.set_keys]
        )

    def forward(self, prepared: Batch) -> Tensor:
        context = (
            _side_by_side([prepared[key] for key in self.context_keys]) if self.sets and self.context_keys else None
        )
        read = {
            key: cast(PooledItems, network).pooled(prepared[key], context)
            for key, network in zip(self.set_keys, self.sets, strict=True)
        }
        for key, film in zip(self.board_keys, self.films, strict=True):
            read[key] = film(prepared[key], _side_by_side([read[text] for text in self.text_keys]))
        features = [read[key] if key in read else self._features(key, prepared[key]) for key in self.keys]
        if self.goals:
            features.append(flat(prepared[self.goals[0]] - prepared[self.goals[1]]).abs())
        return _side_by_side(features)

    def _features(self, key: str, values: Tensor) -> Tensor:
        if key in self.pictures:
            return self.networks[self.pictures.index(key)](values)
        # The order of the items on offer means nothing, so only their mean says anything about the state.
        return values.mean(1) if key == self.items_key else flat(values)


def _side_by_side(features: list[Tensor]) -> Tensor:
    return features[0] if len(features) == 1 else torch.cat(features, 1)


def _deserves_cnn(picture: Picture) -> bool:
    return not picture.is_table and math.prod(picture.shape[1:]) > _LARGEST_FLAT_BOARD


class Board(Encoder):
    is_cnn = True

    def __init__(self, inputs: Inputs, settings: ModelSettings, options: dict[str, Any]) -> None:
        super().__init__(inputs.actor_keys)
        check_options("encoder", BoardNet, options)
        self.network = BoardNet(inputs, settings, **options)
        self.size, self.label = self.network.size, self.network.name

    def forward(self, prepared: Batch) -> Tensor:
        return self.network(prepared)


class Own(Encoder):
    """The user's module. It is built from the input's shape and called with a tensor; for several, with dicts."""

    def __init__(self, inputs: Inputs, keys: Sequence[str], target: Any, options: dict[str, Any]) -> None:
        super().__init__(keys)
        shapes = {short_name(key): inputs.shapes[key] for key in keys}
        self.module = build("encoder", target, options, shapes if len(keys) > 1 else inputs.shapes[keys[0]])
        self.label = type(self.module).__name__
        output = dry_run("encoder", self.module, for_own_module(inputs.example(keys, TRIAL_ROWS), keys))
        if not isinstance(output, Tensor) or output.dim() < 2 or len(output) != TRIAL_ROWS:
            raise UsageError(
                f"The encoder {self.label} returned {shape_of(output)} for {TRIAL_ROWS} observations. "
                f"It must return one tensor of shape [{TRIAL_ROWS}, features]."
            )
        self.size = output[0].numel()

    def forward(self, prepared: Batch) -> Tensor:
        return flat(self.module(for_own_module(prepared, self.keys)))

    def weighted(self) -> nn.Module:
        return self.module


def make_encoder(inputs: Inputs, settings: ModelSettings) -> Encoder:
    """The encoder that the settings name, for what the actor sees."""
    target, options = settings.encoder.resolve(_BUILT_IN, "encoder"), settings.encoder.options
    encoder: Encoder
    if target == "board":
        encoder = Board(inputs, settings, options)
    elif isinstance(target, str):
        encoder = Joined(inputs, inputs.actor_keys, settings, target, options)
    else:
        encoder = Own(inputs, inputs.actor_keys, target, options)
    if (settings.encoder_weights or settings.freeze_encoder) and not encoder.state_dict():
        raise UsageError(
            "encoder_weights and freeze_encoder need an encoder with weights, and this observation is only flattened. "
            "Name an encoder, or leave them out."
        )
    if settings.encoder_weights:
        load_weights(encoder.weighted(), settings.encoder_weights)
    if settings.freeze_encoder:
        encoder.freeze()
    return encoder
