"""Rows on their way from a rollout worker to a learner's lanes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rollick.experience import rows
from rollick.experience.columns import SEAT, WON
from rollick.experience.lanes import Lanes, LaneSpec
from rollick.native import Kernel, Records, addresses, at, record, record_at
from rollick.spaces import Columns

_LINKS = ("next", "previous")
#: `arrived` are the columns that a row has from the start, and `later` those that it gets while it is open.
_DELIVERY = record("lanes count repeated first_lane kind lane seat observation arrived arrived_count later later_count")


@dataclass(frozen=True)
class RowBatch:
    """Rows in time order. The first `repeated` were sent before, while they were still open."""

    columns: Columns
    repeated: int


class SendBuffer(Lanes):
    """Lanes that are emptied into row batches. An open row is sent, since the row before needs it, and is also kept."""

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
    self = record_at(context, _DELIVERY, 0)
    lanes = record_at(self.lanes, rows.LANES, 0)
    for index in range(self.count):
        lane, kind = self.first_lane + at(self.lane, np.int32)[index], np.int64(at(self.kind, np.uint8)[index])
        if index >= self.repeated:
            seat = np.int64(at(self.seat, np.float32)[index])
            row = rows.append(lanes, lane, seat, rows.OPEN if kind == rows.COMPLETE else kind, self.observation, index)
            rows.store(lanes, self.arrived, self.arrived_count, row, index)
        rows.amend(lanes, lane, self.later, self.later_count, index)
    return 0


def deliver(row_batch: RowBatch, lanes: Lanes, first_lane: int) -> None:
    """Write the rows as a collector would have, whose lane 0 is `first_lane` here."""
    columns, count = row_batch.columns, len(row_batch.columns["kind"])
    lanes.grow(count)
    arrived = lanes.targets({name: columns[name] for name in (WON, *lanes.spec.names("carried"))})
    later = lanes.targets({name: columns[name] for name in lanes.spec.names("decided", "summed")})
    fields = {
        "lanes": lanes.records,
        "count": count,
        "repeated": row_batch.repeated,
        "first_lane": first_lane,
        "observation": addresses(columns, list(lanes.columns)[: lanes.shared["observed"][0]]),
        "arrived": arrived,
        "arrived_count": len(arrived),
        "later": later,
        "later_count": len(later),
        **{name: columns[name] for name in ("kind", "lane", SEAT)},
    }
    _deliver.bind(Records(_DELIVERY, [fields])).run()
