"""Routines that copy rows from lanes into the inputs of a program."""

from collections.abc import Mapping

import numpy as np

from rollick.experience.columns import MEMORY, NEXT, WEIGHT
from rollick.experience.lanes import Lanes
from rollick.experience.rollout import ROLLOUT, RolloutBuffer
from rollick.experience.rows import LANES, fetch, fetch_all, store
from rollick.native import Callee, Kernel, Records, at, call, next_below, record, record_at

_MINIBATCHES = record("rollout targets target_count memory memory_count weight width shuffle deck picked parts part")
_SWEEP = record(
    "lanes targets target_count following following_count results result_count width address context rows count"
)


@Kernel
def _deal(context: int) -> int:
    batches = record_at(context, _MINIBATCHES, 0)
    rollout = record_at(batches.rollout, ROLLOUT, 0)
    lanes = record_at(rollout.lanes, LANES, 0)
    deck, order, starts = at(batches.deck, np.int32), at(rollout.order, np.int32), at(rollout.starts, np.int32)
    if batches.part == 0:
        for index in range(rollout.sequences):
            other = next_below(rollout.stream, index + 1) if batches.shuffle else index
            deck[index] = deck[other]
            deck[other] = index
    low = batches.part * rollout.sequences // batches.parts
    dealt = (batches.part + 1) * rollout.sequences // batches.parts - low
    batches.part = (batches.part + 1) % batches.parts
    total = 0
    for slot in range(low, low + dealt):
        total += starts[deck[slot] + 1] - starts[deck[slot]]
    share, picked = np.float32(1 / total), at(batches.picked, np.int32)
    for slot in range(batches.width):
        # Padding repeats real rows, so that nothing in a batch is stale or out of range.
        sequence = deck[low + (slot if slot < dealt else slot % dealt)]
        start, length = starts[sequence], starts[sequence + 1] - starts[sequence]
        if batches.memory_count:
            fetch(lanes, batches.memory, 1, np.int64(order[start]), slot)
        for step in range(rollout.sequence_length):
            position = step * batches.width + slot
            picked[position] = order[start + min(step, length - 1)]
            at(batches.weight, np.float32)[position] = share if slot < dealt and step < length else 0
    fetch_all(lanes, batches.targets, batches.target_count, picked, batches.width * rollout.sequence_length)
    return 0


class Minibatches:
    """A routine that deals out a rollout, one minibatch per call, and shuffles it again after the last.

    The batch holds `width` sequences, time-major. MEMORY is that before each sequence. Minibatches are made equally
    full, so that a remainder never gets a gradient step to itself.
    """

    def __init__(self, rollout: RolloutBuffer, batch: Mapping[str, np.ndarray], shuffle: bool = True) -> None:
        self._rollout = rollout
        self._width = len(batch[WEIGHT]) // rollout.sequence_length
        self._deck = np.zeros(0, np.int32)
        targets = rollout.targets({name: array for name, array in batch.items() if name != MEMORY})
        memory = rollout.targets({name: array for name, array in batch.items() if name == MEMORY})
        self._records = Records(_MINIBATCHES, [{"rollout": rollout.plan, "width": self._width, "shuffle": shuffle}])
        self._records.set(
            0, targets=targets, target_count=len(targets), memory=memory, memory_count=len(memory), weight=batch[WEIGHT]
        )
        self._records.set(0, picked=np.zeros(len(batch[WEIGHT]), np.int32))
        self._parts, self._part = (self._records.fields()[name] for name in ("parts", "part"))
        routine = _deal.bind(self._records)
        self.address, self.context, self.run = routine.address, routine.context, routine.run

    def begin(self) -> int:
        """Start on the rollout as it is now. Returns the number of minibatches in an epoch."""
        sequences = self._rollout.sequences
        if len(self._deck) < sequences:
            self._deck = np.zeros(2 * sequences, np.int32)
            self._records.set(0, deck=self._deck)
        self._part[0] = 0
        self._parts[0] = parts = -(-sequences // self._width)
        return parts


@Kernel
def _sweep(context: int) -> int:
    sweep = record_at(context, _SWEEP, 0)
    lanes = record_at(sweep.lanes, LANES, 0)
    count = sweep.count if sweep.rows else lanes.head
    for start in range(0, count, sweep.width):
        for slot in range(sweep.width):
            index = min(start + slot, count - 1)
            row = at(sweep.rows, np.int32)[index] if sweep.rows else index
            fetch(lanes, sweep.targets, sweep.target_count, row, slot)
            if sweep.following_count:
                fetch(lanes, sweep.following, sweep.following_count, np.int64(at(lanes.next, np.int32)[row]), slot)
        status = call(sweep.address, sweep.context)
        if status < 0:
            return status
        for slot in range(min(sweep.width, count - start)):
            row = at(sweep.rows, np.int32)[start + slot] if sweep.rows else start + slot
            store(lanes, sweep.results, sweep.result_count, row, slot)
    return 0


class BatchedInference:
    """Runs a program over rows, a batch at a time, and stores its outputs in the columns of the same names."""

    def __init__(
        self, lanes: Lanes, program: Callee, inputs: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray]
    ) -> None:
        targets, following, results = lanes.targets(inputs), lanes.targets(inputs, NEXT), lanes.targets(outputs)
        self._records = Records(_SWEEP, [{"lanes": lanes.records, "width": len(next(iter(inputs.values())))}])
        self._records.set(0, address=program.address, context=program.context)
        self._records.set(0, targets=targets, following=following, results=results)
        self._records.set(0, target_count=len(targets), following_count=len(following), result_count=len(results))
        self._routine = _sweep.bind(self._records)

    def run(self, rows: np.ndarray | None = None) -> bool:
        """Sweep these rows, or every row of a rollout. Returns whether the program succeeded."""
        if rows is None:
            return self._routine.run() == 0
        self._records.set(0, rows=np.ascontiguousarray(rows, np.int32), count=len(rows))
        status = self._routine.run()
        self._records.set(0, rows=0)
        return status == 0
