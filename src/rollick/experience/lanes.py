"""The experience of one policy: a table of rows in time order, each linked to the next of the same seat and world."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rollick.capacity import require_memory
from rollick.experience.columns import (
    ACTION,
    FIRST,
    LOG_PROB,
    NEXT,
    REWARD,
    SEAT,
    WEIGHT,
    WON,
    Column,
    carried_columns,
)
from rollick.experience.rows import COLUMN, CUT, LANES, NONE, TARGET
from rollick.native import Records
from rollick.spaces import MASK, Columns, Seat

_BOOKKEEPING = {
    "kind": np.uint8, "next": np.int32, "previous": np.int32, "lane": np.int32,
    FIRST: np.uint8, WON: np.uint8, SEAT: np.float32,
}  # fmt: skip
_COUNTERS = ("head", "written", "fresh_count", "ready")


@dataclass(frozen=True)
class LaneSpec:
    """What lanes must know about their policy and its worlds."""

    seat: Seat
    count: int  # worlds times seats: a lane's number is `world * seats + seat`
    memory_size: int = 0
    clip_rewards: Literal["sign"] | float | None = None
    #: Discount by ticks of the world rather than by decisions, as a seat that decides only now and then may need.
    by_tick: bool = False
    #: Further outputs of the actor that are kept, such as a search's visit counts.
    extra: tuple[Column, ...] = ()

    @property
    def columns(self) -> list[Column]:
        """What a row holds beside its observation and its place in the lane. "span" counts its ticks."""
        outputs = [Column(ACTION, (self.seat.action.width,)), Column(LOG_PROB), *carried_columns(self.memory_size)]
        return [*outputs, *self.extra, Column(REWARD, kind="summed"), Column("span", kind="summed")]

    def names(self, *kinds: str) -> list[str]:
        return [column.name for column in self.columns if column.kind in kinds]


class Lanes:
    """Rows that the collector writes and a learner reads. The collector pauses once `quota` rows are `ready`."""

    #: Whether the oldest row gives way to the newest. A ring also keeps each frame of a stack only once.
    ring = False

    def __init__(self, spec: LaneSpec, capacity: int, quota: int) -> None:
        self.spec = spec
        self.quota = quota
        observation = spec.seat.columns(1)
        self.depths = {key: observation[key].shape[1] for key in spec.seat.stacks} if self.ring else {}
        #: One row of each column, as a batch holds it.
        self.blank: Columns = observation | {name: np.zeros(1, dtype) for name, dtype in _BOOKKEEPING.items()}
        self.blank |= {column.name: column.zeros(1) for column in spec.columns}
        self.latest = np.full(spec.count, NONE, np.int64)
        self.length = np.zeros(spec.count, np.int64)
        self.records = Records(LANES, [{}])
        self.records.set(
            0,
            ring=self.ring,
            quota=quota,
            history=max(self.depths.values(), default=1) - 1,
            observed=len(observation),
            latest=self.latest,
            length=self.length,
            by_tick=spec.by_tick,
            sign=spec.clip_rewards == "sign",
            clip=math.inf if spec.clip_rewards in ("sign", None) else spec.clip_rewards,
        )
        #: The fields of the record that compiled code shares, each as a sequence of one number.
        self.shared = self.records.fields()
        self.columns: Columns = {}
        self._fresh = np.zeros(0, np.int32)
        self._allocate(capacity)

    @property
    def capacity(self) -> int:
        return len(self._fresh)

    @property
    def ready(self) -> int:
        """How many rows have become ready to learn from since the last `release`."""
        return self.shared["ready"][0]

    @property
    def fresh(self) -> np.ndarray:
        """The rows that have become complete since the last `release`, in that order."""
        return self._fresh[: self.shared["fresh_count"][0]]

    @property
    def row_bytes(self) -> int:
        return sum(blank.nbytes // self.depths.get(name, 1) for name, blank in self.blank.items())

    def set_gamma(self, gamma: float) -> None:
        self.shared["gamma"][0] = gamma

    def add_column(self, name: str, shape: tuple[int, ...] = ()) -> None:
        """A float32 column of the learner's own."""
        self.blank[name] = Column(name, shape).zeros(1)
        self._allocate(self.capacity)

    def example(self, names: Iterable[str], rows: int) -> Columns:
        """A batch of these columns, in the right shapes and types, to record a program with."""
        blank = self.blank | {WEIGHT: np.full(1, 1 / rows, np.float32)}
        first = {name: blank[name.removeprefix(NEXT)] for name in names}
        require_memory(rows * sum(row.nbytes for row in first.values()), f"A batch of {rows:,} rows")
        return {name: row.repeat(rows, 0) for name, row in first.items()}

    def targets(self, batch: Mapping[str, np.ndarray], prefix: str = "") -> Records:
        """For `rows.fetch` and `rows.store`: each column that the batch holds under `prefix` and its name."""
        found = [(index, batch.get(prefix + name)) for index, name in enumerate(self.columns)]
        return Records(TARGET, [{"column": index, "address": array} for index, array in found if array is not None])

    def take(self, rows: np.ndarray) -> Mapping[str, np.ndarray]:
        """The columns of some rows, or with NEXT of the rows that follow them. Each is copied when it is read."""
        return _Selection(self, rows)

    def set_rewards(self, rows: np.ndarray, rewards: np.ndarray) -> None:
        self.columns[REWARD][rows] = rewards
        self.versions[rows >> self.shared["shift"][0]] += 1

    def abandon(self, lane: int) -> None:
        """End an episode that cannot go on. Its open row becomes the closing one, which is bootstrapped from."""
        row = self.latest[lane]
        if row >= 0:
            self.columns["kind"][row] = CUT
            self.versions[row >> self.shared["shift"][0]] += 1
            self.shared["ready"][0] += self.shared["whole_episodes"][0] * int(self.length[lane] - 1)
        self.latest[lane], self.length[lane] = NONE, 0

    def release(self) -> None:
        """The learner has dealt with the rows that were ready."""
        self.shared["ready"][0] = self.shared["fresh_count"][0] = 0

    def grow(self, rows: int) -> None:
        """Make sure of room for this many more rows."""
        needed = self.shared["head"][0] + rows
        if not self.ring and needed > self.capacity:
            self._allocate(max(needed, self.capacity * 3 // 2))

    def state_dict(self) -> dict[str, Any]:
        return {
            "counters": {name: self.shared[name][0] for name in _COUNTERS},
            "latest": self.latest.copy(),
            "length": self.length.copy(),
            "fresh": self.fresh.copy(),
            "columns": self._save_columns(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.grow(state["counters"]["head"])
        self._load_columns(state["columns"])
        for name in _COUNTERS:
            self.shared[name][0] = state["counters"][name]
        self.latest[:], self.length[:], self.fresh[:] = state["latest"], state["length"], state["fresh"]

    def _save_columns(self) -> dict[str, Any]:
        return {name: column[: self.shared["head"][0]].copy() for name, column in self.columns.items()}

    def _load_columns(self, saved: dict[str, Any]) -> None:
        for name, column in self.columns.items():
            rows = saved_column(saved, name, column)
            column[: len(rows)] = rows

    def _allocate(self, capacity: int) -> None:
        require_memory(capacity * self.row_bytes, f"A buffer of {capacity:,} steps")
        for name, blank in self.blank.items():
            shape = blank.shape[2:] if name in self.depths else blank.shape[1:]
            self.columns[name] = resized(self.columns.get(name, np.zeros((0, *shape), blank.dtype)), capacity)
        self._fresh = resized(self._fresh, capacity)
        # A segment of about 32 MB is the unit in which a big table is saved.
        shift = min(max(25 - self.row_bytes.bit_length(), 8), 17)
        self.versions = np.zeros((capacity + (1 << shift) - 1) >> shift, np.int64)
        table = [
            {"address": column, "size": column[:1].nbytes, "depth": self.depths.get(name, 1)}
            for name, column in self.columns.items()
        ]
        named = {name: column for name, column in self.columns.items() if name in self.shared}
        self.records.set(
            0,
            capacity=capacity,
            columns=Records(COLUMN, table),
            fresh=self._fresh,
            versions=self.versions,
            shift=shift,
            **named,
        )


def saved_column(saved: dict[str, Any], name: str, column: np.ndarray) -> Any:
    """Rows that were played before the environment's mask was found allow every action."""
    return saved.get(name, np.broadcast_to(np.uint8(1), column.shape)) if name == MASK else saved[name]


def resized(array: np.ndarray, rows: int) -> np.ndarray:
    """The array itself if it has this many rows, or else a longer copy padded with zeros."""
    if len(array) == rows:
        return array
    longer = np.zeros((rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


class _Selection(Mapping[str, np.ndarray]):
    def __init__(self, lanes: Lanes, rows: np.ndarray) -> None:
        self._lanes, self._rows = lanes, rows

    def __getitem__(self, name: str) -> np.ndarray:
        columns, rows = self._lanes.columns, self._rows
        if name.startswith(NEXT):
            name, rows = name.removeprefix(NEXT), columns["next"][rows]
        frames = [columns[name].take(rows, 0)]
        if name not in self._lanes.depths:
            return frames[0]
        for _ in range(self._lanes.depths[name] - 1):
            earlier = columns["previous"][rows]
            rows = np.where(earlier >= 0, earlier, rows)
            frames.append(columns[name].take(rows, 0))
        return np.stack(frames[::-1], 1)

    def __contains__(self, name: object) -> bool:
        return str(name).removeprefix(NEXT) in self._lanes.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._lanes.columns)

    def __len__(self) -> int:
        return len(self._lanes.columns)
