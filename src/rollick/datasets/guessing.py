"""Spaces for data that states none, from what it holds."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from rollick.datasets.checks import given_masks
from rollick.datasets.episode import Dataset, Episode, Flat, arrays_in
from rollick.errors import UsageError

ActionKind = Literal["auto", "discrete", "continuous"]
_MOST_CHOICES = 100  # whole numbers over a wider range are taken for set-points
_FAR = 256  # times their range from 0; beyond, as with times of day since 1970, float32 would blur values


def guess_spaces(sources: Sequence[Dataset], kind: ActionKind) -> tuple[Space[Any], Space[Any]]:
    """Observations are magnitudes. Actions are choices if they are whole numbers, and else span the range seen."""
    first: Episode | None = None
    ranges: list[_Range] = []
    spans: list[_Range] = []
    for episode in (each.steps for source in sources for each in source.read_joined(range(len(source.lengths)))):
        if first is None:
            first, ranges = episode, [_Range(values.shape[1:]) for values in arrays_in(episode.actions)]
            spans = [_Range(values.shape[1:]) for values in arrays_in(episode.observations)]
        for seen, values in zip(ranges, arrays_in(episode.actions), strict=False):
            seen.add(values)
        for seen, values in zip(spans, arrays_in(episode.observations), strict=False):
            if values.dtype.itemsize > 4 or values.dtype in (np.int32, np.uint32):
                seen.add(values)
    assert first is not None
    masks = given_masks(first)
    choices = masks[0].size if masks is not None and len(ranges) == 1 and ranges[0].low.size == 1 else None
    is_table = isinstance(first.actions, Flat)
    return (
        _nested(first.observations, map(_magnitudes, arrays_in(first.observations), spans)),
        _nested(first.actions, (seen.space(kind, choices, is_table) for seen in ranges)),
    )


def _magnitudes(values: np.ndarray, seen: "_Range") -> Space[Any]:
    if values.dtype in (np.uint8, bool):
        return spaces.Box(0, 1 if values.dtype == bool else 255, values.shape[1:], np.uint8)
    far = (seen.low < seen.high) & (np.abs(seen.high) / _FAR > seen.high - seen.low)
    return spaces.Box(-np.inf, np.inf, values.shape[1:], np.float64 if far.any() else np.float32)


def _nested(value: Any, leaves: Iterator[Space[Any]]) -> Space[Any]:
    if isinstance(value, dict):
        return spaces.Dict({key: _nested(part, leaves) for key, part in value.items()})
    if isinstance(value, tuple):
        return spaces.Tuple([_nested(part, leaves) for part in value])
    return next(leaves)


class _Range:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.low, self.high, self.whole = np.full(shape, np.inf), np.full(shape, -np.inf), True

    def add(self, values: np.ndarray) -> None:
        """Faulty values are passed over. They are named when the episode is checked against the space."""
        if values.shape[1:] == self.low.shape and values.dtype.kind in "biuf":
            values = values[np.isfinite(values).reshape(len(values), -1).all(1)].astype(np.float64)
            self.low = np.minimum(self.low, values.min(0, initial=np.inf))
            self.high = np.maximum(self.high, values.max(0, initial=-np.inf))
            self.whole &= bool((values == np.rint(values)).all())

    def space(self, kind: ActionKind, choices: int | None, is_table: bool) -> Space[Any]:
        low, high = (np.nan_to_num(np.asarray(end), posinf=0, neginf=0) for end in (self.low, self.high))
        start = np.minimum(np.floor(low), 0).astype(np.int64)
        counts = np.asarray(np.maximum(np.ceil(high) - start + 1, choices or 1), np.int64)
        if kind == "continuous" or (kind == "auto" and not (self.whole and (choices or counts.max() <= _MOST_CHOICES))):
            if max(-low.min(), high.max()) > np.finfo(np.float32).max:
                raise UsageError(f"The actions reach from {low.min():g} to {high.max():g}, which is too far to learn.")
            return spaces.Box(low.astype(np.float32), high.astype(np.float32), low.shape)
        if not low.shape or (is_table and low.size == 1):
            return spaces.Discrete(counts.item(), start=start.item())
        return spaces.MultiDiscrete(counts, start=start)
