"""The compiled side of lanes: how a row is added, paid, closed and read."""

from typing import Any

import numpy as np

from rollick.native import at, copy_bytes, helper, record, record_at

# The kinds of row.
EMPTY = 0
OPEN = 1  # its seat has not yet seen what came of it
COMPLETE = 2  # a whole transition: its reward is final, and its next row exists
CUT = 3  # closes an episode that could have gone on, so its value is bootstrapped from
TERMINAL = 4  # closes an episode that truly ended
HISTORY = 5  # holds only one of the older frames of an episode's first stack

# In place of a link.
NONE = -1
LOST = -2  # the ring has overwritten that row

#: A column with a `depth` above 1 holds stacks of frames, and keeps only the newest `size` bytes of each.
COLUMN = record("address size depth")
TARGET = record("column address")
_TARGET_SIZE = TARGET.itemsize
LANES = record(
    "capacity ring head written history columns observed versions shift "
    "kind next previous lane first won reward span seat "
    "latest length fresh fresh_count ready quota whole_episodes by_tick sign",
    "clip gamma",
)


@helper
def touch(lanes: Any, row: int) -> None:
    """Mark the row's segment as changed since the last checkpoint."""
    at(lanes.versions, np.int64)[row >> lanes.shift] += 1


@helper
def _evict(lanes: Any, row: int) -> None:
    following, lane = at(lanes.next, np.int32)[row], at(lanes.lane, np.int32)[row]
    if following >= 0:
        at(lanes.previous, np.int32)[following] = LOST
        touch(lanes, np.int64(following))
    elif at(lanes.latest, np.int64)[lane] == row:
        at(lanes.latest, np.int64)[lane] = NONE


@helper
def _claim(lanes: Any, lane: int, kind: int) -> int:
    """The next free row, linked to the lane's latest, which thereby becomes complete."""
    row, kinds, latest = lanes.head, at(lanes.kind, np.uint8), at(lanes.latest, np.int64)
    if lanes.ring and kinds[row] != EMPTY:
        _evict(lanes, row)
    before = latest[lane]
    if before >= 0:
        at(lanes.next, np.int32)[before] = row
        touch(lanes, before)
        if kinds[before] == OPEN:
            kinds[before] = COMPLETE
            at(lanes.fresh, np.int32)[lanes.fresh_count] = before
            lanes.fresh_count += 1
            lanes.ready += 1 - lanes.whole_episodes
    kinds[row], latest[lane] = kind, row
    at(lanes.previous, np.int32)[row] = before
    at(lanes.next, np.int32)[row] = NONE
    at(lanes.lane, np.int32)[row] = lane
    at(lanes.reward, np.float32)[row] = 0
    at(lanes.span, np.float32)[row] = 1 - lanes.by_tick
    touch(lanes, row)
    lanes.head = 0 if lanes.ring and row + 1 == lanes.capacity else row + 1
    lanes.written += 1
    return row


@helper
def append(lanes: Any, lane: int, seat: int, kind: int, sources: int, world: int) -> int:
    """Add an observation, and return its row. It is row `world` of the columns whose addresses `sources` lists."""
    before = at(lanes.latest, np.int64)[lane]
    # A stack whose older frames are in no earlier row brings them along.
    older = lanes.history if before < 0 or (lanes.ring and before == lanes.head) else 0
    for age in range(older, -1, -1):
        row = _claim(lanes, lane, HISTORY if age else kind)
        for index in range(lanes.observed):
            column = record_at(lanes.columns, COLUMN, index)
            frame = world * column.depth + max(column.depth - 1 - age, 0)
            source = at(sources, np.int64)[index] + frame * column.size
            copy_bytes(column.address + row * column.size, source, column.size)
    length = at(lanes.length, np.int64)
    at(lanes.first, np.uint8)[row] = length[lane] == 0
    at(lanes.seat, np.float32)[row] = seat
    if kind == OPEN:
        length[lane] += 1
    else:
        lanes.ready += lanes.whole_episodes * length[lane]
        length[lane] = 0
        at(lanes.latest, np.int64)[lane] = NONE
    return row


@helper
def store(lanes: Any, sources: int, count: int, row: int, position: int) -> None:
    """The reverse of `fetch`: fill some of a row's columns from `position` in each of `count` arrays."""
    for index in range(count):
        source = record_at(sources, TARGET, index)
        column = record_at(lanes.columns, COLUMN, source.column)
        copy_bytes(column.address + row * column.size, source.address + position * column.size, column.size)


@helper
def amend(lanes: Any, lane: int, sources: int, count: int, position: int) -> None:
    """`store` into the lane's open row, if it has one."""
    row = at(lanes.latest, np.int64)[lane]
    if row >= 0:
        store(lanes, sources, count, row, position)
        touch(lanes, row)


@helper
def pay(lanes: Any, lane: int, reward: float, elapsed: int) -> None:
    """Add a tick's reward to the lane's latest decision, if it has made one."""
    row = at(lanes.latest, np.int64)[lane]
    if row < 0:
        return
    if lanes.sign:
        reward = np.sign(reward)
    reward = min(max(reward, -lanes.clip), lanes.clip)
    if lanes.by_tick:
        span = at(lanes.span, np.float32)
        reward *= lanes.gamma ** np.float64(span[row])
        span[row] += elapsed
    at(lanes.reward, np.float32)[row] += reward
    touch(lanes, row)


@helper
def is_whole(lanes: Any, row: int) -> bool:
    """Whether all the frames of a row's stacks are still there."""
    for _ in range(lanes.history):
        row = at(lanes.previous, np.int32)[row]
        if row < 0:
            return False
    return True


@helper
def fetch(lanes: Any, targets: int, count: int, row: int, position: int) -> None:
    """Copy a row to `position` in each of `count` arrays; see `Lanes.targets`. Stacks are put together again."""
    for index in range(count):
        target = record_at(targets, TARGET, index)
        column = record_at(lanes.columns, COLUMN, target.column)
        size = column.size
        source = row
        for frame in range(column.depth - 1, -1, -1):
            copy_bytes(target.address + (position * column.depth + frame) * size, column.address + source * size, size)
            if frame and at(lanes.previous, np.int32)[source] >= 0:
                source = at(lanes.previous, np.int32)[source]


@helper
def fetch_all(lanes: Any, targets: int, count: int, rows: Any, length: int) -> None:
    """`fetch` each of `rows` to its own position. Column by column, the processor waits for many of them at once."""
    for index in range(count):
        target = record_at(targets, TARGET, index)
        column = record_at(lanes.columns, COLUMN, target.column)
        to, origin, size = target.address, column.address, column.size
        if column.depth == 1:
            for position in range(length):
                copy_bytes(to + position * size, origin + rows[position] * size, size)
        else:
            for position in range(length):
                fetch(lanes, targets + index * _TARGET_SIZE, 1, np.int64(rows[position]), position)
