"""A replay buffer: lanes in which the newest row takes the place of the oldest."""

from typing import Any

import numpy as np

from rollick.capacity import TooLargeError, free_memory, in_units
from rollick.experience.lanes import Lanes, LaneSpec, saved_column
from rollick.experience.priorities import Priorities
from rollick.experience.returns import PRICES
from rollick.experience.rows import HISTORY
from rollick.native import Records
from rollick.runs import Segments
from rollick.spaces.seat import COSTS

_MOST_ROWS = 2**31 - 1  # links between rows are int32
_TREE_BYTES = 32  # per row, at most
_LARGEST_UNSEGMENTED = 1 << 23  # bytes


class ReplayBuffer(Lanes):
    """Keeps the latest `size` rows, or as many as one update needs. With `alpha` they have priorities.

    Observations are raw and in their own type, and each is held once: a transition is a row and the one it links to.
    """

    ring = True

    def __init__(self, spec: LaneSpec, size: int, quota: int, seed: int, alpha: float | None = None) -> None:
        super().__init__(spec, 1, quota)
        # A step that is a whole episode takes its own row, a closing row, and one for each older frame.
        capacity = max(size, (quota + 2 * spec.count) * (2 + self.shared["history"][0]))
        _require_room(capacity, self.row_bytes + self._fresh.itemsize + _TREE_BYTES * (alpha is not None))
        self._allocate(capacity)
        #: The state of the random stream that batches are drawn with.
        self.stream = np.array([seed], np.uint64)
        #: What the rewards of a batch are multiplied by. Those in the buffer stay as they came.
        self.reward_scale = np.ones(1)
        #: The weights in a batch of the reward, and of each cost that is taken off it.
        self.prices = np.eye(1, 1 + len(spec.seat.costs))[0]
        costs = {"count": len(spec.seat.costs), "totals": self.columns.get(COSTS, 0), "weights": self.prices}
        self.price_records = Records(PRICES, [costs])
        self.priorities = None if alpha is None else Priorities(self.records, capacity, alpha)

    @property
    def written(self) -> int:
        """How many rows have ever been added."""
        return self.shared["written"][0]

    def observed_since(self, written: int) -> np.ndarray:
        """The rows with an observation that were added after the first `written`, as far as they are still there."""
        rows = np.arange(max(written, self.written - self.capacity), self.written) % self.capacity
        return rows[self.columns["kind"][rows] != HISTORY]

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict() | {"stream": self.stream.copy(), "versions": self.versions.copy()}
        return state if self.priorities is None else state | {"priorities": self.priorities.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.stream[:] = state["stream"]
        # Rows of another size lie in other segments, so all of those count as changed.
        saved = state["versions"]
        self.versions[:] = saved if len(saved) == len(self.versions) else saved.max() + 1
        if self.priorities is not None:
            self.priorities.load_state_dict(state["priorities"])

    def _save_columns(self) -> dict[str, Any]:
        filled = min(self.written, self.capacity)
        if filled * self.row_bytes <= _LARGEST_UNSEGMENTED:
            return {name: column[:filled].copy() for name, column in self.columns.items()}
        rows = 1 << self.shared["shift"][0]
        return {name: Segments(column, self.versions, rows) for name, column in self.columns.items()}

    def _load_columns(self, saved: dict[str, Any]) -> None:
        for name, column in self.columns.items():
            rows = saved_column(saved, name, column)
            if isinstance(rows, np.ndarray):
                column[: len(rows)] = rows
                column[len(rows) : self.written] = 0
            else:
                rows.read_into(column)


def _require_room(rows: int, row_bytes: int) -> None:
    free = free_memory()
    most = min(free // row_bytes, _MOST_ROWS)
    if rows > most:
        # Rounded down, so that the advice still holds if a little less is free next time.
        unit = 10 ** max(len(str(most)) - 2, 0)
        raise TooLargeError(
            f"A replay buffer of {rows:,} steps needs {in_units(rows * row_bytes)}, and {in_units(free)} of memory "
            f"is free. The largest that fits is buffer_size={most * 49 // 50 // unit * unit}."
        )
