"""Matching by name the parts of two spaces whose Dicts list their keys in different orders."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollick.spaces.actions import ActionLayout


def reordered(space: Space[Any], model: Space[Any]) -> Space[Any]:
    """The space with the keys that both have in the model's order, at any depth. It is itself if they are already."""
    if isinstance(space, spaces.Dict) and isinstance(model, spaces.Dict):
        own, theirs = space.spaces, model.spaces
        shared = (key for key in theirs if key in own)
        keys = [next(shared) if key in theirs else key for key in own]
        pairs = [(key, reordered(own[key], theirs.get(key, own[key]))) for key in keys]
        return space if keys == list(own) and all(child is own[key] for key, child in pairs) else spaces.Dict(pairs)
    if isinstance(space, spaces.Tuple) and isinstance(model, spaces.Tuple) and len(space) == len(model):
        children = list(map(reordered, space.spaces, model.spaces))
        return space if all(new is old for new, old in zip(children, space, strict=True)) else spaces.Tuple(children)
    return space


def command_order(wanted: ActionLayout, given: ActionLayout) -> np.ndarray | None:
    """The indices that turn a command of `given` into one of `wanted`, or None if nothing moves."""
    return _indices(*({leaf.key: leaf.size for leaf in each.commands.leaves} for each in (wanted, given)))


def mask_order(wanted: ActionLayout, given: ActionLayout) -> np.ndarray | None:
    """The same for a mask, and for all else that has a number per category."""
    sizes = (
        {leaf.key: int(leaf.categories.sum()) for leaf in each.leaves if leaf.kind != "box"} for each in (wanted, given)
    )
    return _indices(*sizes)


def _indices(wanted: Mapping[str, int], given: Mapping[str, int]) -> np.ndarray | None:
    """From the size of each part. Nothing moves between layouts whose parts differ in more than their order."""
    if wanted != given or list(wanted) == list(given):
        return None
    ends = dict(zip(given, np.cumsum(list(given.values())), strict=True))
    return np.concatenate([np.arange(ends[key] - size, ends[key], dtype=np.int64) for key, size in wanted.items()])
