"""Training a bonus's networks, at a pace that is set by steps and so is the same under every algorithm."""

from typing import Any

import numpy as np
from torch import Tensor

from rollick.engine import Adam, Engine
from rollick.errors import UsageError
from rollick.experience import Lanes
from rollick.policies import Batch
from rollick.policies.networks.parts import shape_of
from rollick.rewards.intrinsic.bonus import Arrays, Bonus, NetworkOptions
from rollick.seeds import generator

_USUAL_ROWS = 2048
_USUAL_BYTES = 32 << 20
_MAX_GRAD_NORM = 5.0


class BonusTrainer:
    """Keeps the latest transitions, and takes a gradient step on some of them for every `batch_size / passes` new."""

    def __init__(self, name: str, bonus: Bonus, buffer: Lanes, engine: Engine, seed: int) -> None:
        options = bonus.options
        if not isinstance(options, NetworkOptions):
            raise UsageError(f"The bonus {name} has trainable parameters, so its Options must be NetworkOptions.")
        self._name, self._bonus, self._options = name, bonus, options
        row_bytes = sum(column.nbytes for column in buffer.example(bonus.senses.columns, 1).values())
        self._capacity = options.buffer_size or max(min(_USUAL_ROWS, _USUAL_BYTES // row_bytes), options.batch_size)
        self._latest = buffer.example(bonus.senses.columns, self._capacity)
        self._rows = self._steps = 0
        self._random = generator(seed, "minibatches")
        trainable = [parameter for parameter in bonus.parameters() if parameter.requires_grad]
        self._optimizer = Adam(trainable, options.learning_rate, max_grad_norm=_MAX_GRAD_NORM)
        example = buffer.example(bonus.senses.columns, options.batch_size)
        self._program = engine.record(self._learn, example, f"{name} update")

    def learn(self, columns: Arrays, count: int) -> list[float]:
        """Take in new transitions. Returns the losses of the gradient steps that they made due."""
        options, losses, start = self._options, [], 0
        while start < count:
            head = self._rows % self._capacity
            size = min(count - start, self._capacity - head)
            for name, kept in self._latest.items():
                kept[head : head + size] = columns[name][start : start + size]
            start, self._rows = start + size, self._rows + size
            if due := int(self._rows * options.passes / options.batch_size) - self._steps:
                picks = self._random.integers(min(self._rows, self._capacity), size=(due, options.batch_size))
                losses += [self._step(rows) for rows in picks]
        return losses

    def state_dict(self) -> dict[str, Any]:
        return {
            "rows": self._rows,
            "steps": self._steps,
            "random": self._random.bit_generator.state,
            "optimizer": self._optimizer.state_dict(),
            "buffer": {name: kept[: self._rows].copy() for name, kept in self._latest.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rows, self._steps, self._random.bit_generator.state = state["rows"], state["steps"], state["random"]
        self._optimizer.load_state_dict(state["optimizer"])
        for name, kept in self._latest.items():
            kept[: self._rows] = state["buffer"][name]

    def _step(self, rows: np.ndarray) -> float:
        for name, target in self._program.inputs.items():
            self._latest[name].take(rows, 0, target, "clip")
        self._steps += 1
        return float(self._program()["loss"])

    def _learn(self, batch: Batch) -> dict[str, Tensor]:
        bonus, rows = self._bonus, self._options.batch_size
        bonus.train()
        try:
            losses = bonus.loss(bonus.senses(batch))
        finally:
            bonus.eval()
        if not isinstance(losses, Tensor) or losses.shape not in ((rows,), ()):
            raise UsageError(f"The loss of {self._name} gave {shape_of(losses)}. It must have shape [{rows}].")
        loss = losses.mean()
        self._optimizer.minimize(loss)
        return {"loss": loss.detach()}
