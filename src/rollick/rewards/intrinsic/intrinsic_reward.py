"""A bonus at work in a run: it scores new rows, and then learns from them."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rollick.engine import Engine, NotFinite, Program
from rollick.errors import RollickError, UsageError
from rollick.experience import NEXT, Lanes
from rollick.means import RunningMeans
from rollick.policies import Batch
from rollick.rewards.intrinsic.bonus import Arrays, Bonus
from rollick.rewards.intrinsic.bonus_trainer import BonusTrainer
from rollick.rewards.intrinsic.scaling import Scaling

_WIDEST_BATCH = 256


class IntrinsicReward:
    """Measures, scales and trains one bonus."""

    def __init__(self, name: str, bonus: Bonus, buffer: Lanes, engine: Engine, seed: int) -> None:
        self.name, self.bonus = name, bonus
        self._buffer, self._engine = buffer, engine
        self._scaling, self._means = Scaling(bonus.options), RunningMeans()
        learns = any(parameter.requires_grad for parameter in bonus.parameters())
        self._trainer = BonusTrainer(name, bonus, buffer, engine, seed) if learns else None
        self._programs: dict[int, Program] = {}
        self._measures = type(bonus).measure is not Bonus.measure
        if self._measures:
            self._program(buffer.quota)

    def pay(self, rows: Arrays, count: int, steps: int, progress: float) -> np.ndarray | float:
        """What is added to the rewards of `count` new rows. [N]"""
        bonus, options, senses = self.bonus, self.bonus.options, self.bonus.senses
        columns = {name: rows[name] for name in senses.columns} if self._measures or self._trainer else {}
        if columns and senses.inputs.adapts:
            senses.inputs.update({key: columns[NEXT + key] for key in senses.keys})
        raw = np.asarray(bonus.reward(self._measure(columns, count) if self._measures else {}, rows), np.float64)
        if raw.shape != (count,):
            raise UsageError(f"The bonus {self.name} has shape {list(raw.shape)} for {count} rows. Give one per row.")
        if not math.isfinite(total := float(raw.sum())):
            raise self._diverged(steps)
        self._means.add("raw", total, count)
        if self._trainer is not None:
            try:
                if losses := self._trainer.learn(columns, count):
                    self._means.add("loss", sum(losses), len(losses))
            except NotFinite as error:
                raise self._diverged(steps) from error
        if steps <= options.start:
            self._means.add("paid", 0.0, count)
            return 0.0
        paid = options.scale.at(steps, progress) * self._scaling(raw)
        self._means.add("paid", float(paid.sum()), count)
        return paid

    def describe(self) -> str:
        options, weights = self.bonus.options, sum(parameter.numel() for parameter in self.bonus.parameters())
        line = f"bonus {self.name} x {options.scale}" + (f", {weights:,} parameters" if weights else "")
        return line + (f", after step {options.start:,}" if options.start else "")

    def metrics(self) -> dict[str, float]:
        metrics = self._means.take().means() | self.bonus.metrics()
        return {f"bonus/{self.name}/{key}": value for key, value in metrics.items()}

    def state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return {"bonus": self.bonus.to_state(), **parts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.bonus.load_state(state["bonus"])
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        parts = {"scaling": self._scaling, "tally": self._means, "practice": self._trainer}
        return {name: part for name, part in parts.items() if part is not None}

    def _measure(self, columns: Arrays, count: int) -> dict[str, np.ndarray]:
        program = self._program(count)
        measured = {name: np.empty((count, *each.shape[1:]), np.float32) for name, each in program.outputs.items()}
        for start in range(0, count, _WIDEST_BATCH):
            size = min(count - start, _WIDEST_BATCH)
            for name, target in program.inputs.items():
                target[:size] = columns[name][start : start + size]
            for name, values in program().items():
                measured[name][start : start + size] = values[:size]
        return measured

    def _program(self, count: int) -> Program:
        """Counts share the programs of powers of two."""
        width = min(1 << (count - 1).bit_length(), _WIDEST_BATCH)
        if width not in self._programs:
            example = self._buffer.example(self.bonus.senses.columns, width)
            self._programs[width] = self._engine.record(self._score, example, self.name)
        return self._programs[width]

    @torch.no_grad()
    def _score(self, batch: Batch) -> dict[str, Tensor]:
        step = self.bonus.senses(batch)
        measured, rows = self.bonus.measure(step), len(step.action)
        if not isinstance(measured, dict) or not all(
            isinstance(each, Tensor) and each.shape[:1] == (rows,) for each in measured.values()
        ):
            raise UsageError(
                f'The measure of {self.name} must return a dict such as {{"bonus": ...}} of tensors with {rows} rows.'
            )
        return measured

    def _diverged(self, steps: int) -> RollickError:
        return RollickError(
            f"The bonus {self.name} is not finite at step {steps:,}, and nothing was learned from it. "
            "Lower its learning_rate, or check what it divides by."
        )
