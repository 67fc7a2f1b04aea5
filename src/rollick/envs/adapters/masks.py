"""Finding an environment's mask of legal actions, and reading it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import signature
from typing import Any, Literal

import numpy as np
from gymnasium import Space

from rollick.envs.layers import find_attribute
from rollick.errors import UsageError
from rollick.spaces import ActionLayout
from rollick.spaces.layout import MASK_KEY
from rollick.spaces.masks import LIKELY_NAMES, MASK_NAMES, from_listed, mask_key

_METHOD = "action_masks"
_NAMES = (*MASK_NAMES, *LIKELY_NAMES)
INFO_KEYS = (*_NAMES, "mask")
_ATTRIBUTES = (*_NAMES, *(f"get_{name}" for name in _NAMES))


@dataclass
class MaskPlace:
    """Where a seat's mask is: under a key of its observation or its `info`, or in an attribute or a method."""

    where: Literal["observation", "info", "attribute"]
    name: str
    #: Whether it has been seen to forbid by a large negative number. All zeros then allow everything.
    additive: bool = field(default=False, compare=False)

    def read(self, value: Any, action: ActionLayout) -> np.ndarray:
        """0 and 1 for what the environment gave. [mask_size]"""
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            self.additive = self.additive or value.min() < 0
            value = np.ones_like(value) if self.additive and not value.any() else value
        return action.read_mask(from_listed(value, self.name, action.space))


def find_mask(
    observation_space: Space[Any], action_space: Space[Any], info: Mapping[str, Any], ask: Callable[[str], Any]
) -> MaskPlace | None:
    """`ask` gives what the environment has under a name, or None. A method is called."""
    action = ActionLayout(action_space)
    key = mask_key(observation_space, action.mask_size)
    places = [MaskPlace("observation", key)] if key else []
    places += [MaskPlace("info", name) for name in INFO_KEYS if info.get(name) is not None]
    places += [MaskPlace("attribute", name) for name in _ATTRIBUTES]
    standard = {("observation", MASK_KEY), ("info", MASK_KEY), ("attribute", _METHOD)}
    for place in sorted(places, key=lambda each: (each.where, each.name) not in standard):
        if place.where == "observation" or (place.where == "info" and place.name in MASK_NAMES):
            return place
        try:
            value = info[place.name] if place.where == "info" else ask(place.name)
            if value is not None and (place.name == _METHOD or place.read(value, action).any()):
                return place
        except Exception:
            # Under another name, what needs arguments or does not fit the actions is no mask.
            if place.name == _METHOD:
                return place
    return None


def asker(env: Any, name: str, agent: Any = None) -> Callable[[], Any]:
    """A function that gives an attribute as it is now, or calls a method. In a game, it gives one agent's."""
    found = find_attribute(env, name)
    if callable(found) and agent is not None and signature(found).parameters:
        return lambda: found(agent)
    ask = found if callable(found) else lambda: find_attribute(env, name)
    return ask if agent is None else lambda: _own(ask(), agent)


def _own(masks: Any, agent: Any) -> Any:
    """An agent's mask from the masks of all agents, or from only that of the one on turn."""
    return masks[agent] if isinstance(masks, Mapping) and agent in masks else masks


def refuse_lone_mask(place: MaskPlace, first: np.ndarray) -> None:
    """For a first step without a mask, which may mean that the reset's still holds, or that everything is legal now."""
    if not first.all():
        raise UsageError(f"`reset` gives info[{place.name!r}], but `step` does not. Give it at every step.")


def refuse_late_mask(info: Mapping[str, Any], action: ActionLayout) -> None:
    """For a seat that began without a mask."""
    if not info.keys().isdisjoint(_NAMES):
        given = {name: info.get(name) for name in _NAMES}
        if place := find_mask(action.space, action.space, given, lambda name: None):
            raise UsageError(f"`step` gives info[{place.name!r}], but `reset` does not. Give the first mask there too.")
