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
class Parcel:
    """Rows in time order. The first `repeated` were sent before, while they were still open."""

    columns: Columns
    repeated: int


class Outbox(Lanes):
    """Lanes that are emptied into parcels. An open row is sent, since the row before needs it, and is also kept."""

    def __init__(self, spec: LaneSpec, whole_episodes: bool) -> None:
        super().__init__(spec, 8 * spec.count, 1)
        self.records.set(0, whole_episodes=whole_episodes)
        self._repeated = 0

    def set_quota(self, quota: int) -> None:
        self.quota = self.shared["quota"][0] = quota

    def pack(self) -> Parcel:
        head, still_open = self.shared["head"][0], np.sort(self.latest[self.latest >= 0])
        columns = {name: column[:head].copy() for name, column in self.columns.items() if name not in _LINKS}
        parcel, self._repeated = Parcel(columns, self._repeated), len(still_open)
        for column in self.columns.values():
            column[: self._repeated] = column[still_open]
        self.latest[self.columns["lane"][: self._repeated]] = np.arange(self._repeated)
        self.shared["head"][0] = self._repeated
        self.release()
        return parcel

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"repeated": self._repeated}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._repeated = state["repeated"]


@Kernel
def _deliver(context: int) -> int:
    parcel = record_at(context, _DELIVERY, 0)
    lanes = record_at(parcel.lanes, rows.LANES, 0)
    for index in range(parcel.count):
        lane, kind = parcel.first_lane + at(parcel.lane, np.int32)[index], np.int64(at(parcel.kind, np.uint8)[index])
        if index >= parcel.repeated:
            seat, memory = np.int64(at(parcel.seat, np.float32)[index]), parcel.memory + index * lanes.memory_size
            rows.append(lanes, lane, seat, rows.OPEN if kind == rows.COMPLETE else kind, parcel.seen, index, memory)
            at(lanes.won, np.uint8)[(lanes.head or lanes.capacity) - 1] = at(parcel.won, np.uint8)[index]
        row = at(lanes.latest, np.int64)[lane]
        if row >= 0:
            rows.decide(lanes, lane, parcel.action + index * lanes.action_size, at(parcel.log_prob, np.float32)[index])
            at(lanes.reward, np.float32)[row] = at(parcel.reward, np.float32)[index]
            at(lanes.span, np.float32)[row] = at(parcel.span, np.float32)[index]
    return 0


def deliver(parcel: Parcel, lanes: Lanes, first_lane: int) -> None:
    """Write the rows as a collector would have, whose lane 0 is `first_lane` here."""
    columns, count = parcel.columns, len(parcel.columns["kind"])
    lanes.grow(count)
    seen = list(lanes.columns)[: lanes.shared["seen_columns"][0]]
    fields = {
        "lanes": lanes.records,
        "count": count,
        "repeated": parcel.repeated,
        "first_lane": first_lane,
        "seen": np.array([columns[name].ctypes.data for name in seen], np.int64),
        **{name: columns[name] for name in _SENT if name in columns},
    }
    _deliver.bind(Records(_DELIVERY, [fields])).run()
