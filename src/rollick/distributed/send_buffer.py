"""Rows on their way from a remote collector to a learner's lanes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rollick.experience import rows
from rollick.experience.lanes import Lanes, LaneSpec
from rollick.native import Kernel, Records, at, record, record_at
from rollick.spaces import Columns

_LINKS = ("next", "previous")
_SENT = ("kind", "lane", "seat", "won", "reward", "span", "action", "log_prob", "memory")
_DELIVERY = record("lanes count repeated first_lane seen " + " ".join(_SENT))


@dataclass(frozen=True)
class RowBatch:
    """Rows in time order. The first `repeated` were sent before, while they were still open."""

    columns: Columns
    repeated: int


class SendBuffer(Lanes):
    """Lanes that are emptied into parcels. An open row is sent, since the row before needs it, and is also kept."""

    def __init__(self, spec: LaneSpec, whole_episodes: bool) -> None:
        super().__init__(spec, 8 * spec.count, 1)
        self.records.set(0, whole_episodes=whole_episodes)
        self._repeated = 0

    def set_quota(self, quota: int) -> None:
        self.quota = self.shared["quota"][0] = quota

    def pack(self) -> RowBatch:
        head, still_open = self.shared["head"][0], np.sort(self.latest[self.latest >= 0])
        columns = {name: column[:head].copy() for name, column in self.columns.items() if name not in _LINKS}
        row_batch, self._repeated = RowBatch(columns, self._repeated), len(still_open)
        for column in self.columns.values():
            column[: self._repeated] = column[still_open]
        self.latest[self.columns["lane"][: self._repeated]] = np.arange(self._repeated)
        self.shared["head"][0] = self._repeated
        self.release()
        return row_batch

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"repeated": self._repeated}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._repeated = state["repeated"]


@Kernel
def _deliver(context: int) -> int:
    row_batch = record_at(context, _DELIVERY, 0)
    lanes = record_at(row_batch.lanes, rows.LANES, 0)
    for index in range(row_batch.count):
        lane, kind = (
            row_batch.first_lane + at(row_batch.lane, np.int32)[index],
            np.int64(at(row_batch.kind, np.uint8)[index]),
        )
        if index >= row_batch.repeated:
            seat, memory = np.int64(at(row_batch.seat, np.float32)[index]), row_batch.memory + index * lanes.memory_size
            rows.append(lanes, lane, seat, rows.OPEN if kind == rows.COMPLETE else kind, row_batch.seen, index, memory)
            at(lanes.won, np.uint8)[(lanes.head or lanes.capacity) - 1] = at(row_batch.won, np.uint8)[index]
        row = at(lanes.latest, np.int64)[lane]
        if row >= 0:
            rows.decide(
                lanes, lane, row_batch.action + index * lanes.action_size, at(row_batch.log_prob, np.float32)[index]
            )
            at(lanes.reward, np.float32)[row] = at(row_batch.reward, np.float32)[index]
            at(lanes.span, np.float32)[row] = at(row_batch.span, np.float32)[index]
    return 0


def deliver(row_batch: RowBatch, lanes: Lanes, first_lane: int) -> None:
    """Write the rows as a collector would have, whose lane 0 is `first_lane` here."""
    columns, count = row_batch.columns, len(row_batch.columns["kind"])
    lanes.grow(count)
    seen = list(lanes.columns)[: lanes.shared["seen_columns"][0]]
    fields = {
        "lanes": lanes.records,
        "count": count,
        "repeated": row_batch.repeated,
        "first_lane": first_lane,
        "seen": np.array([columns[name].ctypes.data for name in seen], np.int64),
        **{name: columns[name] for name in _SENT if name in columns},
    }
    _deliver.bind(Records(_DELIVERY, [fields])).run()
