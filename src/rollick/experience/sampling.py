"""Routines that draw batches of n-step transitions from a replay buffer, straight into the inputs of a program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollick.experience.columns import ACTION, AHEAD, DISCOUNT, FIRST, MEMORY, NEXT, REWARD, WEIGHT
from rollick.experience.priorities import PRIORITIES, find, put, rate
from rollick.experience.replay import ReplayBuffer
from rollick.experience.returns import PRICES, n_step_return
from rollick.experience.rows import COMPLETE, LANES, fetch, is_whole
from rollick.native import (
    Kernel,
    Records,
    Routine,
    at,
    copy_bytes,
    helper,
    next_below,
    next_uniform,
    record,
    record_at,
)
from rollick.spaces import MASK, Columns

_SAMPLER = record(
    "lanes priorities stream scale prices width n_steps length burn_in in_order cursor rows errors "
    "observation observation_count following following_count action memory reward discount weight ahead first "
    "mask mask_rows mask_size ends choices copies copy_count"
)
_COPY = record("target source size")
_TRIES = 64
_EMPTY = 1  # the status that stops a loop


@helper
def _can_learn_from(lanes: Any, row: int) -> bool:
    return bool(at(lanes.kind, np.uint8)[row] == COMPLETE and is_whole(lanes, row))


@helper
def _draw_uniformly(sampler: Any, lanes: Any) -> int:
    filled = min(lanes.written, lanes.capacity)
    for _ in range(_TRIES):
        row = next_below(sampler.stream, filled)
        if _can_learn_from(lanes, row):
            return row
    # Hardly any row is complete, as when a few of very many seats have finished their first step.
    for offset in range(filled):
        if _can_learn_from(lanes, (row + offset) % filled):
            return (row + offset) % filled
    return -1


@helper
def _draw_by_priority(sampler: Any, lanes: Any, slot: int) -> int:
    """One draw from each of `width` equal parts of the total (Schaul et al. 2016, B.2.1)."""
    priorities = record_at(sampler.priorities, PRIORITIES, 0)
    while at(priorities.tree, np.float64)[1] > 0:
        row = find(priorities, (slot + next_uniform(sampler.stream)) / sampler.width)
        if _can_learn_from(lanes, row):
            return row
        put(priorities, row, 0.0)
    return -1


@helper
def _choose(sampler: Any, lanes: Any) -> int:
    """Fill `rows` with up to `width` rows, and return how many."""
    rows, count = at(sampler.rows, np.int64), 0
    if sampler.in_order:
        while count < sampler.width and sampler.cursor < lanes.fresh_count:
            rows[count] = at(lanes.fresh, np.int32)[sampler.cursor]
            count += _can_learn_from(lanes, rows[count])
            sampler.cursor += 1
        return count
    for slot in range(sampler.width):
        rows[slot] = _draw_by_priority(sampler, lanes, slot) if sampler.priorities else _draw_uniformly(sampler, lanes)
        if rows[slot] < 0:
            return 0
    return int(sampler.width)


@helper
def _weigh(sampler: Any, count: int) -> None:
    """Importance weights (section 3.4), divided by the batch's largest. Padding gets 0."""
    rows, weight = at(sampler.rows, np.int64), at(sampler.weight, np.float32)
    for slot in range(sampler.width):
        weight[slot] = slot < count
    if sampler.priorities:
        priorities = record_at(sampler.priorities, PRIORITIES, 0)
        leaves, lowest = at(priorities.tree + 8 * priorities.leaves, np.float64), np.inf
        for slot in range(count):
            lowest = min(lowest, leaves[rows[slot]])
        for slot in range(count):
            weight[slot] = (lowest / leaves[rows[slot]]) ** priorities.beta


@helper
def _look_ahead(sampler: Any, lanes: Any, row: int, position: int) -> tuple[int, int]:
    """Write a row's action, n-step reward and discount. Returns the row that they end on, and how far ahead it is."""
    fetch(lanes, sampler.action, 1, row, position)
    total, weight, row, steps = n_step_return(record_at(sampler.prices, PRICES, 0), lanes, row, sampler.n_steps)
    at(sampler.reward, np.float32)[position] = total * at(sampler.scale, np.float64)[0]
    at(sampler.discount, np.float32)[position] = weight
    return row, steps


@helper
def _earlier(lanes: Any, row: int, most: int) -> tuple[int, int]:
    """The row up to `most` before this one in its episode, and how far back it is."""
    steps = 0
    while steps < most:
        before = np.int64(at(lanes.previous, np.int32)[row])
        if before < 0 or not _can_learn_from(lanes, before):
            break
        row, steps = before, steps + 1  # type: ignore[assignment]
    return row, steps


@helper
def _fill_sequence(sampler: Any, lanes: Any, slot: int) -> int:
    """Lay out a stretch of the episode around a drawn row. Returns how many of its rows are learned from."""
    rows, weight, width = at(sampler.rows, np.int64), at(sampler.weight, np.float32), sampler.width
    # Were the drawn row always the first, the opening of an episode would hardly ever be in a batch.
    start, _ = _earlier(lanes, rows[slot], next_below(sampler.stream, sampler.length))
    row, burned = _earlier(lanes, start, sampler.burn_in)
    fetch(lanes, sampler.memory, 1, row, slot)
    importance, count = weight[slot], 0
    for step in range(-sampler.burn_in, sampler.length + sampler.n_steps):
        fetch(lanes, sampler.observation, sampler.observation_count, row, (step + sampler.burn_in) * width + slot)
        # A burn-in that is cut short is padded in front, and the memory is cleared after the padding.
        at(sampler.first, np.uint8)[(step + sampler.burn_in) * width + slot] = step == -burned > -sampler.burn_in
        is_real = at(lanes.kind, np.uint8)[row] == COMPLETE
        if 0 <= step < sampler.length:
            position = step * width + slot
            _, steps = _look_ahead(sampler, lanes, row if is_real else start, position)
            at(sampler.ahead, np.float32)[position] = position + steps * width
            rows[position], weight[position] = row if is_real else -1, importance * is_real
            count += is_real
        if is_real and step >= -burned:
            row = np.int64(at(lanes.next, np.int32)[row])  # type: ignore[assignment]
    return count


@helper
def _open_empty_masks(sampler: Any) -> None:
    """The last observation of an episode may allow no action, and yet a time limit bootstraps from it."""
    for row in range(sampler.mask_rows):
        mask, start = at(sampler.mask + row * sampler.mask_size, np.uint8), 0
        for choice in range(sampler.choices):
            end, legal = at(sampler.ends, np.int64)[choice], 0
            for index in range(start, end):
                legal |= mask[index]
            for index in range(start, start if legal else end):
                mask[index] = 1
            start = end


@Kernel
def _sample(context: int) -> int:
    sampler = record_at(context, _SAMPLER, 0)
    lanes = record_at(sampler.lanes, LANES, 0)
    count = _choose(sampler, lanes) if lanes.written else 0
    if not count:
        sampler.cursor = 0
        return _EMPTY
    _weigh(sampler, count)
    learned = 0
    for slot in range(sampler.width):
        if sampler.memory:
            learned += _fill_sequence(sampler, lanes, slot)
        else:
            row = at(sampler.rows, np.int64)[min(slot, count - 1)]
            fetch(lanes, sampler.observation, sampler.observation_count, row, slot)
            fetch(lanes, sampler.following, sampler.following_count, _look_ahead(sampler, lanes, row, slot)[0], slot)
            learned += slot < count
    for position in range(sampler.width * sampler.length):
        at(sampler.weight, np.float32)[position] /= learned
    _open_empty_masks(sampler)
    for index in range(sampler.copy_count):
        copy = record_at(sampler.copies, _COPY, index)
        copy_bytes(copy.target, copy.source, copy.size)
    return 0


@Kernel
def _reprioritize(context: int) -> int:
    sampler = record_at(context, _SAMPLER, 0)
    for position in range(sampler.width * sampler.length):
        row = at(sampler.rows, np.int64)[position]
        if row >= 0:
            rate(
                record_at(sampler.priorities, PRIORITIES, 0), row, np.float64(at(sampler.errors, np.float32)[position])
            )
    return 0


@dataclass(frozen=True)
class BatchShape:
    """What a batch holds.

    Without a memory it is `width` transitions: the columns asked for, the same under NEXT for the row that the return
    ends on, ACTION, REWARD (of up to `n_steps` steps), DISCOUNT and WEIGHT.

    With a memory it is `width` sequences, time-major, each from one episode. The columns asked for and FIRST cover
    `burn_in + length + n_steps` steps, and MEMORY is what was stored before them. ACTION, REWARD, DISCOUNT, WEIGHT and
    AHEAD cover the `length` steps that follow the burn-in.
    """

    width: int
    n_steps: int = 1
    length: int = 1
    burn_in: int = 0

    def example(self, replay: ReplayBuffer, names: Sequence[str]) -> Columns:
        """A batch to record a program with."""
        rows = self.width * self.length
        batch = replay.example([ACTION, REWARD, WEIGHT], rows) | {DISCOUNT: np.zeros(rows, np.float32)}
        if not replay.spec.memory_size:
            return batch | replay.example([*names, *(NEXT + name for name in names)], rows)
        batch |= replay.example([*names, FIRST], (self.burn_in + self.length + self.n_steps) * self.width)
        return batch | replay.example([MEMORY], self.width) | {AHEAD: np.zeros(rows, np.float32)}


class Sampler:
    """A routine that puts the same new batch into each of `batches`, or stops its loop if there is none to be had.

    With `in_order` it draws nothing, but deals out the fresh rows and then stops.
    """

    def __init__(
        self,
        replay: ReplayBuffer,
        shape: BatchShape,
        batches: Sequence[Mapping[str, np.ndarray]],
        in_order: bool = False,
    ) -> None:
        batch, action = batches[0], replay.spec.seat.action
        #: The rows of the latest batch. In sequences, -1 is padding.
        self.rows = np.zeros(shape.width * shape.length, np.int64)
        written = [name for name in (REWARD, DISCOUNT, WEIGHT, AHEAD, FIRST) if name in batch]
        observation = replay.targets({name: batch[name] for name in batch if name not in (*written, ACTION, MEMORY)})
        following = replay.targets(batch, NEXT)
        copies = [
            {"target": other[name], "source": batch[name], "size": batch[name].nbytes}
            for other in batches[1:]
            for name in other
        ]
        fields = {
            "lanes": replay.records,
            "priorities": 0 if replay.priorities is None else replay.priorities.records,
            "stream": replay.stream,
            "scale": replay.reward_scale,
            "prices": replay.price_records,
            "in_order": in_order,
            "rows": self.rows,
            "observation": observation,
            "observation_count": len(observation),
            "following": following,
            "following_count": len(following),
            "copies": Records(_COPY, copies),
            "copy_count": len(copies),
            **vars(shape),
            **{name: batch[name] for name in written},
            **{name: replay.targets({name: batch[name]}) for name in (ACTION, MEMORY) if name in batch},
        }
        if (mask := batch.get(NEXT + MASK, batch.get(MASK))) is not None:
            fields |= {"mask": mask, "mask_rows": len(mask), "mask_size": action.mask_size}
            fields |= {"ends": action.ends, "choices": len(action.categories)}
        self._records = Records(_SAMPLER, [fields])
        routine = _sample.bind(self._records)
        self.address, self.context, self.run = routine.address, routine.context, routine.run

    def feedback(self, errors: np.ndarray) -> Routine:
        """A routine that makes `errors`, one per row of the latest batch, those rows' priorities."""
        self._records.set(0, errors=errors)
        return _reprioritize.bind(self._records)
