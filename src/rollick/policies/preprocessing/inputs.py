"""From a seat's stored columns to what its networks read."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rollick.errors import UsageError, unknown
from rollick.experience.columns import SEAT
from rollick.policies.decision import Batch
from rollick.policies.preprocessing.preprocessors import Items, Magnitudes, OneHot, Picture, Preprocessor, board_axes
from rollick.policies.preprocessing.sets import ItemRows
from rollick.policies.settings import ModelSettings
from rollick.spaces import Layout, Leaf, Seat
from rollick.spaces.layout import Packed


class Inputs(nn.Module):
    """Turns a batch into float tensors, one per leaf, under the same keys. It has no parameters.

    `actor_keys` are what a policy acts on. `critic_keys` are what only a critic may see, and are absent outside
    training: the settings' `critic_keys` and, for a central critic, the state and the seat's index among `seats`.
    """

    def __init__(self, seat: Seat, settings: ModelSettings, seats: int = 1) -> None:
        super().__init__()
        self.seat = seat
        self.items_key = _items_key(seat, settings)
        hidden = _hidden_leaves(seat, settings)
        seen = [leaf for leaf in seat.observation.leaves if leaf not in hidden]
        if not seen:
            raise UsageError("critic_keys takes the whole observation. Leave the actor at least one key.")
        if settings.central_critic:
            if seat.state is None:
                raise UsageError("central_critic needs the state of the world, and this environment gives none.")
            hidden += seat.state.leaves
        self.preprocessors: dict[str, Preprocessor] = {
            leaf.key: self._preprocessor(leaf, settings) for leaf in seen + hidden
        }
        if settings.central_critic and seats > 1:
            self.preprocessors[SEAT] = OneHot(np.zeros(1), np.array([seats]))
        for key, preprocessor in self.preprocessors.items():
            # torch keeps dots for its own paths, and `seat` is taken.
            self.add_module("seat_index" if key == SEAT else key.replace(".", ":"), preprocessor)
        self.actor_keys = [leaf.key for leaf in seen]
        self.critic_keys = [key for key in self.preprocessors if key not in self.actor_keys]
        self.shapes = {key: preprocessor.shape for key, preprocessor in self.preprocessors.items()}
        self.pictures = {
            key: preprocessor for key, preprocessor in self.preprocessors.items() if isinstance(preprocessor, Picture)
        }
        self._normalizers = {
            key: each.normalizer for key, each in self.preprocessors.items() if each.normalizer is not None
        }
        self._contrasts = {key: each.contrast for key, each in self.preprocessors.items() if each.contrast is not None}
        #: The sets, graphs and texts.
        self.sets = {key: each for key, each in self.preprocessors.items() if isinstance(each, ItemRows)}
        #: Whether `update` has anything to do.
        self.adapts = bool(self._normalizers or self._contrasts or self.sets)

    def forward(self, batch: Batch, keys: Iterable[str] | None = None) -> Batch:
        """The prepared `keys`, by default all that `batch` holds. Each is [N, *shapes[key]]."""
        if keys is None:
            keys = [key for key in self.preprocessors if key in batch]
        return {key: self.preprocessors[key](batch[key]) for key in keys}

    def update(self, columns: Mapping[str, np.ndarray]) -> None:
        """Fold rows of raw columns into the running statistics. Columns that are absent are left as they are."""
        for key, normalizer in self._normalizers.items():
            if key in columns:
                normalizer.update(columns[key])
        for key, rows in self.sets.items():
            if key in columns and not rows.is_text:
                rows.update(columns[key])
        for key, contrast in self._contrasts.items():
            if key in columns and not contrast.settled:
                contrast.update(columns[key])

    def example(self, keys: Iterable[str], rows: int) -> Batch:
        """Prepared inputs for a dry run."""
        return {key: torch.zeros(rows, *self.shapes[key]) for key in keys}

    def describe(self) -> list[str]:
        sets = [
            f"{key} is a {type(rows.space).__name__.lower()} of at most {rows.shape[0]} rows"
            for key, rows in self.sets.items()
        ]
        picks = [f"{action} picks from {key}" for action, key in self.seat.picks.items()]
        return [*(f"{key} is {picture.describe()}" for key, picture in self.pictures.items()), *sets, *picks]

    def _preprocessor(self, leaf: Leaf, settings: ModelSettings) -> Preprocessor:
        if isinstance(leaf.space, Packed):
            return ItemRows(leaf.space, settings)
        if leaf.key == self.items_key:
            return Items(leaf, settings)
        if axes := self.seat.pictures.get(leaf.key) or board_axes(leaf):
            return Picture(leaf, axes, settings)
        if leaf.kind == "discrete":
            return OneHot(leaf.low.reshape(-1), leaf.categories)
        return Magnitudes(leaf, settings)


def short_name(key: str) -> str:
    """A column's key as the user knows it: "arm.0" for "observation.arm.0"."""
    return key.removeprefix("observation.")


def dict_keys(layout: Layout) -> list[str]:
    """The outermost keys of a Dict observation. Any other has none."""
    return list(dict.fromkeys(leaf.path[0] for leaf in layout.leaves if leaf.path and isinstance(leaf.path[0], str)))


def for_own_module(prepared: Batch, keys: Sequence[str]) -> Tensor | Batch:
    """The one input, or a dict of several. Pictures lie channel by channel, so that `view` works on what follows."""
    plain = {short_name(key): prepared[key] for key in keys}
    plain |= {name: values.flatten(1).view(values.shape) for name, values in plain.items() if values.dim() == 4}
    return plain if len(plain) > 1 else plain.popitem()[1]


def choose_key(purpose: str, wanted: str | None, candidates: list[str], needs: str) -> str:
    """The one of `candidates` that the user named with the option `key`, or else the only one."""
    by_name = {short_name(key): key for key in candidates}
    if not candidates:
        raise UsageError(f"{purpose} needs {needs} in the observation, and there is none.")
    if wanted is None and len(candidates) > 1:
        raise UsageError(f"{purpose} could read any of {', '.join(by_name)}. Name one with its option key.")
    if wanted is not None and wanted not in by_name:
        raise UsageError(f"{purpose} needs {needs}, which {wanted!r} is not. Choose from: {', '.join(by_name)}.")
    return candidates[0] if wanted is None else by_name[wanted]


def _items_key(seat: Seat, settings: ModelSettings) -> str | None:
    """The leaf that describes each action, for a parametric head."""
    if settings.head.name.lower() != "parametric":
        return None
    count = seat.action.mask_size
    candidates = [
        leaf.key
        for leaf in seat.observation.leaves
        if leaf.kind != "discrete"
        and leaf.key not in seat.capacities
        and leaf.shape[:-1] == (count,)
        and leaf not in _hidden_leaves(seat, settings)
    ]
    needs = f"an array of shape ({count}, features), with a row per discrete action,"
    return choose_key("The parametric head", settings.head.options.get("key"), candidates, needs)


def _hidden_leaves(seat: Seat, settings: ModelSettings) -> list[Leaf]:
    names = dict_keys(seat.observation)
    if settings.critic_keys and not names:
        raise UsageError(f"critic_keys needs a Dict observation, but this one is {seat.observation.space}.")
    for name in settings.critic_keys:
        if name not in names:
            raise unknown("observation key in critic_keys", name, names)
    return [leaf for leaf in seat.observation.leaves if leaf.path and leaf.path[0] in settings.critic_keys]
