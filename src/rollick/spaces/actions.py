"""Actions as rows of numbers."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollick.errors import UsageError
from rollick.spaces.layout import Layout, Leaf, bounds_of
from rollick.spaces.masks import as_flags


class ActionLayout:
    """An action space in two flat float32 forms, each with its leaves side by side in order.

    The *action* (`width` numbers) is what a policy draws and learns from: categories counted from 0, and continuous
    values in the policy's own scale. The *command* (`command_width` numbers) is what the environment gets, in its own
    units and offsets. With a list of `allowed` actions, the action is an index into `table`, whose rows are commands.
    A mask has one entry per category of each discrete or binary element, in order.
    """

    def __init__(self, space: Space[Any], allowed: Sequence[Any] | None = None) -> None:
        self.space = space
        self.commands = Layout(space, "action")
        self.command_width = sum(leaf.size for leaf in self.commands.leaves)
        self.table = None if allowed is None else self._table(allowed)
        chosen = self.commands if self.table is None else Layout(spaces.Discrete(len(self.table)), "action")
        self.leaves: tuple[Leaf, ...] = chosen.leaves
        self.width = sum(leaf.size for leaf in self.leaves)
        self.categories = [int(count) for leaf in self.leaves if leaf.kind != "box" for count in leaf.categories]
        self.mask_size = sum(self.categories)
        #: Where each choice ends in a mask.
        self.ends = np.cumsum(self.categories, dtype=np.int64)
        self.continuous_size = self.width - len(self.categories)

    def pack(self, action: Any) -> np.ndarray:
        """The command for one of the environment's actions, or for a batch of them. [..., command_width]"""
        columns = self.commands.pack(action)
        rows = []
        for leaf in self.commands.leaves:
            column = columns[leaf.key]
            rows.append(column.reshape(*column.shape[: column.ndim - len(leaf.shape)], leaf.size))
        return np.concatenate(rows, axis=-1, dtype=np.float32)

    def unpack(self, command: np.ndarray) -> Any:
        """The environment's action for a command, or a batch of them, in its own nesting, shapes and types."""
        columns, start = {}, 0
        for leaf in self.commands.leaves:
            values = command[..., start : start + leaf.size].reshape((*command.shape[:-1], *leaf.shape))
            # A float32 bound can lie just outside the float64 bound that it stands for.
            columns[leaf.key] = np.clip(values, leaf.low, leaf.high) if leaf.kind == "box" else values
            start += leaf.size
        return self.commands.unpack(columns)

    def read_mask(self, mask: Any) -> np.ndarray:
        """A mask as an environment gives it, or a batch of them, as 0 and 1. [..., mask_size]

        It may be flat, or in parts that follow the action space. With `allowed` actions it may cover either those or
        all of the environment's; an allowed action is legal if every one of its elements is.
        """
        legal = as_flags(self._flat_mask(mask)).view(np.uint8)
        if self.table is not None and legal.shape[-1:] == (self.own_mask_size,):
            return np.asarray(legal[..., self._entries].all(axis=-1)).view(np.uint8)
        if legal.shape[-1:] == (self.mask_size,):
            return legal
        if legal.size == self.mask_size:
            return legal.reshape(-1)
        advice = " To list the legal actions instead, give them as a set." * isinstance(self.space, spaces.Discrete)
        raise UsageError(
            f"The mask has shape {legal.shape}, but the action space needs {self.mask_size} entries.{advice}"
        )

    def allows_any(self, mask: np.ndarray) -> np.ndarray:
        """Whether masks [..., mask_size] leave every choice a legal category. [...]"""
        return np.asarray(np.maximum.reduceat(mask, self.ends - self.categories, axis=-1).all(-1))

    def _flat_mask(self, mask: Any) -> np.ndarray:
        if isinstance(mask, Mapping):
            parts = [leaf.pick(mask) for leaf in self.commands.leaves if leaf.kind != "box"]
        elif isinstance(mask, tuple) or (isinstance(mask, list) and len({np.size(part) for part in mask}) > 1):
            parts = [part for part in mask if part is not None]
        else:
            return np.atleast_1d(mask)
        return np.concatenate([self._flat_mask(part).reshape(-1) for part in parts])

    @cached_property
    def own_mask_size(self) -> int:
        """The entries of a mask over all of the environment's actions."""
        return sum(int(leaf.categories.sum()) for leaf in self.commands.leaves if leaf.kind != "box")

    @cached_property
    def _entries(self) -> np.ndarray:
        """Where each element of each allowed action lies in the environment's own mask. [allowed, elements]"""
        assert self.table is not None
        entries, column, offset = [], 0, 0
        for leaf in self.commands.leaves:
            if leaf.kind != "box":
                firsts = offset + np.cumsum(leaf.categories) - leaf.categories
                entries.append(self.table[:, column : column + leaf.size] - leaf.low.reshape(-1) + firsts)
                offset += int(leaf.categories.sum())
            column += leaf.size
        return np.concatenate(entries, axis=1).astype(np.intp)

    def _table(self, allowed: Sequence[Any]) -> np.ndarray:
        if not len(allowed):
            raise UsageError("The list of allowed actions is empty. Name at least one.")
        low, high = (end.astype(np.float32) for end in bounds_of(self.commands.leaves))
        rows = [self.pack(action) for action in allowed]
        for action, row in zip(allowed, rows, strict=True):
            inside = row.shape == low.shape and ((low <= row) & (row <= high)).all()
            if not inside or not np.allclose(self.pack(self.unpack(row)), row):
                raise UsageError(f"The allowed action {action!r} is not in the action space {self.space}.")
        return np.stack(rows)
