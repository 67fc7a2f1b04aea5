"""Actions as rows of numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollick.errors import UsageError
from rollick.spaces.layout import Layout, Leaf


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

    def _table(self, allowed: Sequence[Any]) -> np.ndarray:
        if not len(allowed):
            raise UsageError("The list of allowed actions is empty. Name at least one.")
        low, high = (
            np.concatenate([getattr(leaf, end).reshape(-1) for leaf in self.commands.leaves], dtype=np.float32)
            for end in ("low", "high")
        )
        rows = [self.pack(action) for action in allowed]
        for action, row in zip(allowed, rows, strict=True):
            if row.shape != low.shape or not ((low <= row) & (row <= high)).all():
                raise UsageError(f"The allowed action {action!r} is not in the action space {self.space}.")
        return np.stack(rows)
