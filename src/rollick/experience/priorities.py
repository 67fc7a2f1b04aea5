"""Prioritised replay (Schaul et al. 2016), on a tree in which each node is the sum of the two below it."""

from typing import Any

import numpy as np

from rollick.experience.rows import LANES
from rollick.native import Kernel, Records, at, helper, record, record_at

#: Node 1 is the root, and a row's leaf is node `leaves + row`. A leaf holds its priority to the power `alpha`.
PRIORITIES = record("lanes tree leaves admitted", "alpha beta epsilon highest")
_EPSILON = 1e-6


@helper
def put(priorities: Any, row: int, value: float) -> None:
    """Sums are made afresh rather than adjusted, so that the tree depends on its leaves alone and never drifts."""
    tree, node = at(priorities.tree, np.float64), priorities.leaves + row
    tree[node] = value
    while node > 1:
        node >>= 1
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@helper
def rate(priorities: Any, row: int, error: float) -> None:
    """Give a row the priority of its latest error."""
    value = (abs(error) + priorities.epsilon) ** priorities.alpha
    priorities.highest = max(priorities.highest, value)
    put(priorities, row, value)


@helper
def find(priorities: Any, share: float) -> int:
    """The row at which the running sum of the leaves passes this share of their total."""
    tree, node = at(priorities.tree, np.float64), 1
    rest = share * tree[1]
    while node < priorities.leaves:
        node *= 2
        # Rounding must not lead into a branch that holds nothing.
        if rest >= tree[node] and tree[node + 1] > 0:
            rest -= tree[node]
            node += 1
    return int(node - priorities.leaves)


@Kernel
def _admit(context: int) -> int:
    priorities = record_at(context, PRIORITIES, 0)
    lanes = record_at(priorities.lanes, LANES, 0)
    for written in range(max(priorities.admitted, lanes.written - lanes.capacity), lanes.written):
        put(priorities, written % lanes.capacity, 0.0)
    priorities.admitted = lanes.written
    for index in range(lanes.fresh_count):
        put(priorities, np.int64(at(lanes.fresh, np.int32)[index]), priorities.highest)
    return 0


class Priorities:
    """A priority for each row of a ring. `admit()` drops overwritten rows, and gives fresh ones the highest so far."""

    def __init__(self, lanes: Records, capacity: int, alpha: float) -> None:
        leaves = 1 << (capacity - 1).bit_length()
        self._tree = np.zeros(2 * leaves)
        #: What each row's chance of being drawn is proportional to.
        self.values = self._tree[leaves : leaves + capacity]
        self.records = Records(PRIORITIES, [{"lanes": lanes, "tree": self._tree, "leaves": leaves}])
        self.records.set(0, alpha=alpha, epsilon=_EPSILON, highest=1.0)
        self._shared = self.records.fields()
        self.admit = _admit.bind(self.records).run

    def set_beta(self, beta: float) -> None:
        """How fully importance weights undo the bias of the sampling, from 0 to 1."""
        self._shared["beta"][0] = beta

    def state_dict(self) -> dict[str, Any]:
        admitted = self._shared["admitted"][0]
        return {"values": self.values[:admitted].copy(), "admitted": admitted, "highest": self._shared["highest"][0]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.values[:] = 0
        self.values[: len(state["values"])] = state["values"]
        self.records.set(0, admitted=state["admitted"], highest=state["highest"])
        level = len(self._tree) // 2
        while level > 1:
            self._tree[level // 2 : level] = self._tree[level : 2 * level].reshape(-1, 2).sum(1)
            level //= 2
