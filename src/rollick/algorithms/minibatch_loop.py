"""Passes over a rollout in minibatches, each a single call into compiled code."""

from collections.abc import Callable, Sequence

from torch import Tensor

from rollick.algorithms.base import require_batch
from rollick.engine import Engine, Loop
from rollick.experience import ACTION, ADVANTAGE, LOG_PROB, RETURN, VALUE, WEIGHT, Minibatches, RolloutBuffer
from rollick.policies import FIRST, MEMORY, Batch, Policy
from rollick.spaces import MASK, Columns


class MinibatchLoop:
    """Runs `step` on minibatches of at most `batch_size` rows, or else on the whole rollout at once.

    A batch holds the seat's columns, ACTION, LOG_PROB, VALUE, ADVANTAGE, RETURN, WEIGHT and the `extra` ones. With a
    memory its rows are time-major sequences, and it also holds FIRST and the MEMORY before each.
    """

    def __init__(
        self,
        engine: Engine,
        policy: Policy,
        rollout: RolloutBuffer,
        step: Callable[[Batch], None],
        batch_size: int | None = None,
        extra: Sequence[str] = (),
    ) -> None:
        self._engine, self._policy, self._rollout = engine, policy, rollout
        self._step, self._batch_size, self._extra = step, batch_size, extra
        self._loops: dict[int, tuple[Minibatches, Loop]] = {}
        self._loop(-(-rollout.quota // rollout.sequence_length))

    def run(self, epochs: int = 1) -> None:
        """Go through the rollout this many times, or until the step calls `stop_if`."""
        minibatches, loop = self._loop(self._rollout.sequences)
        loop.run(epochs * minibatches.begin())

    def _loop(self, sequences: int) -> tuple[Minibatches, Loop]:
        rows = batch_rows(self._rollout, sequences, self._batch_size)
        if rows not in self._loops:
            example = example_batch(self._policy, self._rollout, rows) | self._rollout.example(self._extra, rows)
            program = self._engine.record(self._learn, example, "update")
            minibatches = Minibatches(self._rollout, program.inputs, shuffle=self._batch_size is not None)
            self._loops[rows] = minibatches, Loop([minibatches, program])
        return self._loops[rows]

    def _learn(self, batch: Batch) -> dict[str, Tensor]:
        with self._policy.learning():
            self._step(batch)
        return {}


def batch_rows(rollout: RolloutBuffer, sequences: int, batch_size: int | None = None) -> int:
    """The rows of a batch for a rollout of this many sequences. Irregular rollouts share a few padded shapes."""
    length = rollout.sequence_length
    if sequences * length != rollout.quota:
        sequences = rounded(sequences)
    return length * (sequences if batch_size is None else min(sequences, max(batch_size // length, 1)))


def example_batch(policy: Policy, rollout: RolloutBuffer, rows: int) -> Columns:
    require_batch(policy, rows)
    names = [*policy.inputs.preprocessors, ACTION, LOG_PROB, VALUE, ADVANTAGE, RETURN, WEIGHT]
    example = rollout.example(names + ([MASK] if policy.seat.masked else []), rows)
    if policy.memory_size:
        example |= rollout.example([FIRST], rows) | rollout.example([MEMORY], rows // rollout.sequence_length)
    return example


def rounded(count: int) -> int:
    """`count` rounded up by at most a quarter, to one of four sizes per power of two."""
    unit = 1 << max(count.bit_length() - 3, 0)
    return -(-count // unit) * unit
