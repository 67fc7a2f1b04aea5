"""From an episode as it was recorded to a seat's columns. Whatever must not be learned from is refused here."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollick.datasets.episode import Episode, Flat, Joined
from rollick.errors import UsageError
from rollick.spaces import MASK, Columns, Layout, Leaf, Seat
from rollick.spaces.masks import MASK_NAMES, mask_key

_LARGEST = float(np.finfo(np.float32).max)
_ROUNDING = 1e-6  # how far beyond its bound, as a share of that, an action may lie after a trip through text or float32


@dataclass(frozen=True)
class Rows:
    """E episodes of T decisions in all, end to end, in the form of lanes."""

    columns: Columns  # what the seat observes and its mask, T + E rows: each episode has a closing row
    actions: np.ndarray  # [T, width], as the policy learns them
    rewards: np.ndarray | None  # [T]
    terminated: np.ndarray  # [E]
    lengths: np.ndarray  # [E]

    @property
    def decisions(self) -> np.ndarray:
        """The rows of `columns` that have an action. [T]"""
        return _decisions(self.lengths)


def _decisions(lengths: np.ndarray) -> np.ndarray:
    return np.arange(lengths.sum()) + np.repeat(np.arange(len(lengths)), lengths)


def checked(joined: Joined, lengths: np.ndarray, seat: Seat, to_actions: Callable[[np.ndarray], np.ndarray]) -> Rows:
    """`to_actions` turns commands into what a policy learns. An error names the right place only for one episode."""
    episode, steps = joined.steps, int(lengths.sum())
    try:
        observed = _observations(episode, seat, lengths)
        values = _leaves(episode, episode.actions, seat.action.commands, steps, steps)
        actions = to_actions(np.concatenate([each.reshape(steps, -1) for each in values.values()], 1, dtype=np.float32))
        if seat.masked:
            observed[MASK] = _masks(episode, seat, actions, lengths)
        return Rows(observed, actions, _rewards(episode, steps), joined.terminated, lengths)
    except UsageError as error:
        raise UsageError(f"{episode.where}: {error}") from None


def _observations(episode: Episode, seat: Seat, lengths: np.ndarray) -> Columns:
    preprocessing, steps = seat.preprocessing, int(lengths.sum())
    rows = steps + len(lengths)
    if preprocessing is None or _has_shapes(episode.observations, seat.observation):
        return _leaves(episode, episode.observations, seat.observation, rows, steps)
    raw = _leaves(episode, episode.observations, preprocessing.raw, rows, steps)
    frames = {key: preprocessing.frame(key, values) for key, values in raw.items()}
    if preprocessing.frame_stack == 1:
        return frames
    starts = np.repeat((lengths + 1).cumsum() - (lengths + 1), lengths + 1)
    stacked = np.maximum(np.arange(rows)[:, None] + np.arange(1 - preprocessing.frame_stack, 1), starts[:, None])
    return {key: values[stacked] for key, values in frames.items()}


def _has_shapes(value: Any, layout: Layout) -> bool:
    if isinstance(value, Flat):
        return len(value.names) == sum(leaf.size for leaf in layout.leaves)
    return all(_picked(leaf, value).shape[1:] == leaf.shape for leaf in layout.leaves)


def _leaves(episode: Episode, value: Any, layout: Layout, rows: int, steps: int) -> Columns:
    parts = _split(value, layout) if isinstance(value, Flat) else [_picked(leaf, value) for leaf in layout.leaves]
    columns = {}
    for leaf, part in zip(layout.leaves, parts, strict=True):
        if len(part) != rows:
            advice = " Add the observation that followed the last action." if len(part) == rows - 1 == steps else ""
            raise UsageError(f"{leaf.name} has {len(part):,} rows, but {steps:,} steps need {rows:,}.{advice}")
        if [size for size in part.shape[1:] if size != 1] != [size for size in leaf.shape if size != 1]:
            raise UsageError(f"{leaf.name} has shape {part.shape[1:]}, but its space is {leaf.space}.")
        part = part.reshape(rows, *leaf.shape)
        _refuse_strays(episode, leaf, part, is_action=layout.root == "action")
        columns[leaf.key] = part.astype(leaf.stored, copy=False)
    return columns


def _picked(leaf: Leaf, value: Any) -> np.ndarray:
    try:
        part = leaf.pick(value)
    except (KeyError, IndexError, TypeError):
        raise UsageError(f"{leaf.name} is missing.") from None
    return _numbers(part, leaf.name)


def _numbers(value: Any, name: str) -> np.ndarray:
    if not isinstance(value, np.ndarray) or not value.ndim or value.dtype.kind not in "biuf":
        raise UsageError(f"{name} is not an array of numbers with a row for each step.")
    return value


def _split(table: Flat, layout: Layout) -> list[np.ndarray]:
    """Each leaf's columns: by their names for a Dict, whose order a table cannot be trusted to share."""
    leaves, sizes = layout.leaves, [leaf.size for leaf in layout.leaves]
    if len(leaves) > 1 and any(isinstance(step, str) for leaf in leaves for step in leaf.path):
        chosen = [_named_columns(leaf, table.names) for leaf in leaves]
    elif len(table.names) == sum(sizes):
        chosen = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    else:
        raise UsageError(
            f"the {layout.root} has {len(table.names)} numbers ({listed(table.names)}), but {layout.space} has "
            f"{sum(sizes)}. Choose its columns with dataset_columns."
        )
    return [table.values[:, columns].reshape(-1, *leaf.shape) for leaf, columns in zip(leaves, chosen, strict=True)]


def _named_columns(leaf: Leaf, names: tuple[str, ...]) -> np.ndarray:
    path = r"[\W_]".join(re.escape(str(step)) for step in leaf.path)
    pattern = re.compile(rf"([a-z]+[\W_])?{path}([\W_]\d+\]?)*", re.IGNORECASE)
    columns = [index for index, name in enumerate(names) if pattern.fullmatch(name)]
    if len(columns) != leaf.size:
        example = leaf.key + (".0" if leaf.size > 1 else "")
        raise UsageError(f"{leaf.name} needs {leaf.size} columns named like {example}, but has {len(columns)}.")
    return np.array(columns)


def listed(names: tuple[str, ...] | list[str]) -> str:
    return ", ".join(names if len(names) <= 8 else [*names[:5], "...", names[-1]])


def _refuse_strays(episode: Episode, leaf: Leaf, values: np.ndarray, is_action: bool) -> None:
    if values.dtype.kind == "f":
        _refuse_not_finite(episode, leaf.name, values)
    if leaf.kind != "box" or is_action:
        slack = _ROUNDING * np.abs(values) if leaf.dtype.kind == "f" else 0
        good = (values + slack >= leaf.low) & (values - slack <= leaf.high)
    elif leaf.stored.kind != "f" and values.dtype != leaf.stored:
        # Environments often overstep the bounds of what they show, so only what the type cannot hold is refused.
        good = (values >= np.iinfo(leaf.stored).min) & (values <= np.iinfo(leaf.stored).max)
    else:
        return
    if values.dtype.kind == "f" and leaf.dtype.kind != "f":
        good &= values == np.rint(values)
    _refuse(episode, leaf.name, values, good, f"which is not in {leaf.space}. Correct it, or remove the episode.")


def _refuse_not_finite(episode: Episode, name: str, values: np.ndarray) -> None:
    good = np.isfinite(values) if values.dtype.itemsize <= 4 else np.abs(values) <= _LARGEST
    _refuse(episode, name, values, good, "which cannot be learned from. Correct it, or remove the episode.")


def _refuse(episode: Episode, name: str, values: np.ndarray, good: np.ndarray, reason: str) -> None:
    if not good.all():
        row, *element = place = np.argwhere(~good)[0]
        index = "".join(f"[{each}]" for each in element)
        raise UsageError(f"{name}{index} is {values[tuple(place)].item():g} {_at(episode, row)}, {reason}")


def _at(episode: Episode, row: int) -> str:
    return f"at step {row}" if episode.lines is None else f"in line {episode.lines[min(row, len(episode.lines) - 1)]}"


def _rewards(episode: Episode, steps: int) -> np.ndarray | None:
    if episode.rewards is None:
        return None
    rewards = _numbers(episode.rewards, "reward")
    if rewards.shape not in ((steps,), (steps, 1)):
        raise UsageError(f"reward has shape {rewards.shape}, but {steps:,} steps need one number each.")
    _refuse_not_finite(episode, "reward", rewards)
    return rewards.reshape(steps)


def given_masks(episode: Episode, key: str | None = None) -> np.ndarray | None:
    """An episode's masks: its own, or those in its observations, under a usual name or `key`."""
    if episode.masks is None and isinstance(episode.observations, dict):
        return next((episode.observations[each] for each in (*MASK_NAMES, key) if each in episode.observations), None)
    return episode.masks


def _masks(episode: Episode, seat: Seat, actions: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    layout, steps, decisions = seat.action, len(actions), _decisions(lengths)
    masks = np.ones((steps + len(lengths), layout.mask_size), np.uint8)
    if (given := given_masks(episode, mask_key(seat.raw.space, layout.mask_size))) is None:
        return masks
    if len(_numbers(given, "the mask")) not in (steps, len(masks)):
        raise UsageError(f"the mask has {len(given):,} rows, but there are {steps:,} steps.")
    legal = seat.read_mask(given.reshape(len(given), -1))
    if legal.ndim != 2:
        raise UsageError(f"the mask has shape {given.shape[1:]}, but the actions need {layout.mask_size} entries.")
    masks[decisions if len(given) == steps else slice(None)] = legal
    discrete = np.concatenate([np.full(leaf.size, leaf.kind != "box") for leaf in layout.leaves])
    entries = actions[:, discrete].astype(np.intp) + np.cumsum([0, *layout.categories[:-1]])
    allowed = np.take_along_axis(masks[decisions], entries, 1).all(1)
    if not allowed.all():
        raise UsageError(f"the action {_at(episode, int(allowed.argmin()))} is one that its mask forbids.")
    return masks
