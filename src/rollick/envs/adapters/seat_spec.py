"""A seat's description, from an environment's spaces, its first observation and the settings."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollick.envs.adapters.masks import MaskPlace
from rollick.envs.adapters.packing import pack_space, unread_missions
from rollick.envs.layers import find_attribute, find_method
from rollick.envs.settings import EnvSettings
from rollick.errors import UsageError, unknown
from rollick.spaces import STATE, ActionLayout, Layout, Preprocessing, Seat
from rollick.spaces.layout import MASK_KEY
from rollick.spaces.pictures import find_pictures
from rollick.spaces.seat import Padding


def describe_seat(
    settings: EnvSettings,
    observation_space: Space[Any],
    action_space: Space[Any],
    mask: MaskPlace | None,
    state: Layout | None = None,
    stacked: Padding | None = None,
) -> Seat:
    """`stacked` says that the environment itself stacks frames, and how it fills the stack at a reset."""
    action = ActionLayout(action_space, settings.allowed_actions)
    masked = mask is not None and any(leaf.kind != "box" for leaf in action.commands.leaves)
    skips_mask = masked and mask == MaskPlace("observation", MASK_KEY) and len(observation_space.spaces) > 1  # type: ignore[attr-defined]
    skip = ((MASK_KEY,) if skips_mask else ()) + unread_missions(observation_space, settings)
    space, picks = pack_space(observation_space, action, settings, skip)
    # The marks of a table's real rows become part of its leaf. Beside it, they would tell the order of the rows.
    layout = Layout(space, skip=tuple(dict.fromkeys([*skip, *filter(None, settings.sets.values())])))
    stacks = {leaf.key: stacked for leaf in layout.leaves if leaf.shape} if stacked else {}
    pictures = find_pictures(layout.leaves, stacks, _layout_overrides(settings, layout))
    preprocessing, depth = None, settings.frame_stack or 1
    if settings.crop or settings.grayscale or settings.resize or depth > 1:
        preprocessing = Preprocessing(layout, pictures, settings.crop, bool(settings.grayscale), settings.resize, depth)
        layout, pictures = preprocessing.layout, preprocessing.pictures
        if depth > 1:
            stacks = dict.fromkeys((leaf.key for leaf in layout.leaves), "repeat")
    if state is not None:
        pictures = pictures | find_pictures(state.leaves)
    seat = Seat(layout, action, masked, state, stacks, pictures, preprocessing, settings.frame_skip)
    seat = replace(seat, costs=tuple(settings.cost_limit))
    if picks and (settings.frame_skip or 1) > 1:
        raise UsageError("frame_skip does not combine with an action that picks an item, as that may be gone next.")
    return replace(seat, masked=True, picks=picks, only_picks=not masked) if picks else seat


def describe_state(env: Any, name: str) -> Layout:
    """The layout of `env.state()`, from `state_space` or else from its first value."""
    method = find_method(env, "state")
    try:
        value = method() if method else None
    except NotImplementedError:
        value = None
    if value is None:
        raise UsageError(f"{name} has no state for a central critic. Give it a `state()` method that returns an array.")
    space = find_attribute(env, "state_space")
    if not isinstance(space, Space):
        space = spaces.Box(-np.inf, np.inf, np.shape(value), np.result_type(np.asarray(value), np.float32).type)
    return Layout(space, STATE)


def _layout_overrides(settings: EnvSettings, layout: Layout) -> dict[str, str]:
    given = settings.picture_layout
    if given is None:
        return {}
    if isinstance(given, str):
        grids = [leaf for leaf in layout.leaves if len(leaf.shape) > 1]
        if not grids:
            raise UsageError(f"picture_layout needs a picture, but the observation is {layout.space}. Leave it out.")
        fitting = [leaf for leaf in grids if len(leaf.shape) == len(given) and given.lower() != "flat"]
        return {leaf.key: given for leaf in fitting or grids}
    keys = {leaf.key.removeprefix(f"{layout.root}."): leaf.key for leaf in layout.leaves}
    for key in given:
        if key not in keys and key not in keys.values():
            raise unknown("key in picture_layout", key, keys)
    return {keys.get(key, key): axes for key, axes in given.items()}
