"""The names and forms in which environments say which actions are legal."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollick.errors import UsageError
from rollick.spaces.layout import MASK_KEY

#: What has one of these names is a mask, and an error if it does not fit the actions.
MASK_NAMES = (MASK_KEY, "action_masks")
_LISTS = tuple(
    f"{adjective}_{noun}" for adjective in ("legal", "valid", "avail", "available") for noun in ("actions", "moves")
)
_QUALIFIED = tuple(
    f"{adjective}_{noun}"
    for adjective in ("legal", "valid")
    for noun in ("mask", "action_mask", "actions_mask", "action_masks")
)
#: These may also mean something else, so they count only if they fit.
LIKELY_NAMES = ("actions_mask", *_QUALIFIED, *_LISTS)

_PROHIBITIVE = -1e4  # what a mask that is added to logits holds for an illegal action, or less


def mask_key(observation_space: Space[Any], size: int) -> str | None:
    """The entry of an observation that is its mask of `size` entries."""
    children = observation_space.spaces if isinstance(observation_space, spaces.Dict) else {}
    likely = (name for name in (*LIKELY_NAMES, "mask") if _holds_flags(children.get(name), size))
    return next((name for name in MASK_NAMES if name in children), None) or next(likely, None)


def _holds_flags(space: Space[Any] | None, size: int) -> bool:
    if isinstance(space, spaces.Box):
        return space.low.size == size and space.high.max() <= 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.size == size and space.nvec.max() <= 2
    return isinstance(space, spaces.MultiBinary) and np.prod(space.shape) == size


def as_flags(values: np.ndarray) -> np.ndarray:
    """Where the numbers of a mask mean legal: those that are not 0, or the zeros of a mask that is added to logits."""
    if values.dtype.kind in "bu" or (values.dtype.kind in "if" and (not values.size or values.min() >= 0)):
        return values != 0
    if values.dtype.kind in "if" and ((values == 0) | (values <= _PROHIBITIVE)).all():
        return values == 0
    raise UsageError(f"The mask is {values.tolist()!r:.80}. Give 1 for each legal action and 0 for the others.")


def from_listed(value: Any, name: str, space: Space[Any]) -> Any:
    """The mask for what was given under a name. That may also list the legal actions of a Discrete space."""
    is_set = isinstance(value, set | frozenset | range)
    if not (is_set or name.endswith(_LISTS)):
        if type(value) is list and len(value) > 2 and type(value[0]) is int and value == list(range(len(value))):
            raise UsageError(f"The mask {value!r:.80} looks like a list of the legal actions. Give those as a set.")
        return value
    given = np.asarray(list(value) if is_set else value)
    if isinstance(space, spaces.Discrete) and given.ndim == 1 and given.dtype.kind in "iuf":
        named = np.isin(np.arange(space.start, space.start + space.n), given)
        # Of two actions, [0, 1] could also be a mask. Masks come in bytes, or allow only the first as [1, 0].
        may_be_mask = not is_set and space.n == len(given) == 2 and (given.itemsize == 1 or given[0] > given[1])
        if named.sum() == len(given) and not may_be_mask:
            return named
    if is_set or not np.isin(given, (0, 1)).all() or (isinstance(space, spaces.Discrete) and given.ndim != 1):
        raise UsageError(f"{name} is {value!r:.80}, which is neither a mask nor a list of actions of {space}.")
    return given
