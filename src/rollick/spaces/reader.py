"""Observations as a policy's user has them, turned into what the policy was trained on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollick.errors import UsageError
from rollick.spaces.layout import MASK, Columns, Leaf
from rollick.spaces.masks import LIKELY_NAMES, MASK_NAMES, from_listed, mask_key
from rollick.spaces.pictures import channel_move
from rollick.spaces.preprocessing import Preprocessing, grey
from rollick.spaces.seat import Seat


class Reader:
    """Turns the raw observations of one episode into a seat's columns, for a policy that is used by hand.

    A seat's preprocessing is applied to raw observations. One that has only the processed shape is taken as it is.
    """

    def __init__(self, seat: Seat) -> None:
        self.seat = seat
        left_out = [key for key in (*MASK_NAMES, *LIKELY_NAMES, "mask") if key in seat.observation.skip]
        self._mask_key = left_out[0] if left_out and seat.masked and not seat.only_picks else None
        if seat.masked and not self._mask_key:
            self._mask_key = mask_key(seat.observation.space, seat.action.own_mask_size)
        self._stacks: Columns = {}

    def reset(self) -> None:
        """Begin a new episode."""
        self._stacks = {}

    def read(self, observation: Any, mask: Any = None, *, advance: bool = True) -> Columns:
        """The observation's leaves, and the mask if one is given or is in the observation. Leading axes are kept.

        With `advance` off, the observation does not become part of the episode's history.
        """
        steps = self.seat.preprocessing
        if steps is None and (axes := self.seat.pictures.get("observation")):
            move = channel_move(axes, self.seat.observation.leaves[0].shape, np.shape(observation))
            observation = np.moveaxis(observation, *move) if move else observation
        if steps is None or self._is_processed(observation, steps):
            columns = self.seat.observation.pack(observation)
        else:
            columns = self._process(observation, steps)
        if advance and steps is not None and steps.frame_stack > 1:
            self._stacks = {key: column.copy() for key, column in columns.items()}
        if mask is None and self._mask_key and isinstance(observation, Mapping):
            mask = observation.get(self._mask_key)
        if mask is not None:
            columns[MASK] = self.seat.read_mask(from_listed(mask, MASK, self.seat.action.space))
        if self.seat.picks and (mask is not None or self.seat.only_picks):
            shape = (*columns[self.seat.picked[0][0]].shape[:-2], self.seat.action.mask_size)
            columns[MASK] = np.broadcast_to(columns.get(MASK, np.uint8(1)), shape).copy()
            self.seat.forbid_absent(columns)
        return columns

    def _is_processed(self, observation: Any, steps: Preprocessing) -> bool:
        leaves = zip(steps.raw.leaves, self.seat.observation.leaves, strict=True)
        changed = [(raw, leaf) for raw, leaf in leaves if raw.shape != leaf.shape]
        return bool(changed) and all(_fits_better(raw.read(observation), leaf, raw) for raw, leaf in changed)

    def _process(self, observation: Any, steps: Preprocessing) -> Columns:
        columns = {}
        for raw, leaf in zip(steps.raw.leaves, self.seat.observation.leaves, strict=True):
            shape = leaf.shape[1:] if steps.frame_stack > 1 else leaf.shape
            frame = _frame(raw, raw.read(observation), shape, steps)
            columns[leaf.key] = self._stack(leaf, frame) if steps.frame_stack > 1 else frame
        return columns

    def _stack(self, leaf: Leaf, frame: np.ndarray) -> np.ndarray:
        axis = -len(leaf.shape)
        stack = np.repeat(np.expand_dims(frame, axis), leaf.shape[0], axis)
        earlier = self._stacks.get(leaf.key)
        if earlier is not None and earlier.shape == stack.shape:
            np.moveaxis(stack, axis, 0)[:-1] = np.moveaxis(earlier, axis, 0)[1:]
        return stack


def _frame(raw: Leaf, array: np.ndarray, shape: tuple[int, ...], steps: Preprocessing) -> np.ndarray:
    # Atari trains on the emulator's own grey screen, but Gymnasium hands its users the colour one.
    if steps.grayscale and steps.raw_pictures.get(raw.key) == "HW" and _ends_with(array, (*raw.shape, 3)):
        array = np.rint(grey(array)).astype(raw.stored)
    if _ends_with(array, raw.shape):
        return steps.frame(raw.key, array)
    if _ends_with(array, shape):
        return array
    raise UsageError(f"{raw.name} has shape {array.shape}, but the policy takes {raw.shape}, as its environment gave.")


def _fits_better(array: np.ndarray, leaf: Leaf, other: Leaf) -> bool:
    """A colour picture [3, H, W] also looks like a batch of grey ones, so the longer shape decides."""
    return _ends_with(array, leaf.shape) and not (_ends_with(array, other.shape) and len(other.shape) > len(leaf.shape))


def _ends_with(array: np.ndarray, shape: tuple[int, ...]) -> bool:
    return not shape or array.shape[-len(shape) :] == shape
