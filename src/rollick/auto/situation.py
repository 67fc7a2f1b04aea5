"""The kinds of task and budget that call for different settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rollick.auto.task import Task
from rollick.settings import parse_count, piecewise

#: Seconds per step from which replay pays, and from which a run sees only thousands of steps.
DEAR, SLOW = 1e-4, 1e-3

_SECONDS_OF_A_BUDGET = 10.0  # which makes 100k steps dear, and 10k slow


@dataclass(frozen=True)
class Situation:
    """A task, its budget in `steps` if it has one, and what the user has `given`. It collects the `reasons`."""

    task: Task
    steps: int | None
    given: Mapping[str, Any]
    named: bool
    reasons: list[str] = field(default_factory=list)

    @property
    def cost(self) -> float:
        """Seconds per step. A budget stands in for it: few steps are worth as much as slow ones."""
        return (self.task.cost or 0.0) if self.steps is None else _SECONDS_OF_A_BUDGET / max(self.steps, 1)

    @property
    def is_game(self) -> bool:
        return self.task.seats > 1 or any(self.given.get(name) for name in ("policies", "hierarchy"))

    @property
    def has_head_start(self) -> bool:
        """Whether the user's baseline is sure to play the warm-up."""
        hindered = any(self.given.get(name) for name in ("init_from", "wrappers", "frame_stack", "allowed_actions"))
        return self.given.get("baseline") is not None and self.given.get("head_start", True) and not hindered

    @property
    def remembers(self) -> bool:
        return str(self.given.get("memory")).lower() in ("lstm", "gru")

    @property
    def relabels(self) -> bool:
        """Whether hindsight replay is at hand, under which no reward is rare."""
        return self.task.goals and self.given.get("hindsight") is not False and not self.remembers

    @property
    def is_control(self) -> bool:
        """Whether it is like a robot's: many readings, long episodes, and either falls or many motors."""
        task = self.task
        falls = task.ending == "early"
        # Random play falls too soon to show a limit that the environment keeps to itself.
        long = task.horizon >= 500 if task.horizon else task.continuous >= 2
        return task.inputs >= 8 and task.pictures == "none" and long and (falls or task.continuous >= 4)

    @property
    def has_motors(self) -> bool:
        return self.is_control and self.task.continuous > 0

    @property
    def is_long(self) -> bool:
        """Whether every episode is long, so that a decision may pay off hundreds of steps later."""
        task = self.task
        plain = task.pictures == "none" and not (task.sparse or self.is_control)
        return plain and task.ending != "early" and (task.horizon or 0) >= 300

    @property
    def sees_the_end(self) -> bool:
        """Whether every episode truly ends, with the reward that decides. A discount would tax waiting for that."""
        return self.task.paid_at_end and self.task.ending != "cut" and self.task.limit is None and not self.is_game

    @property
    def wait(self) -> int:
        """The steps of an episode of fixed length, if it is only its end that tells how good they were; or else 0."""
        task = self.task
        return (task.horizon or 0) if task.paid_at_end and task.ending != "early" and not self.is_game else 0

    def count(self, name: str) -> int | None:
        """A setting that is a number of things, if it is given."""
        return None if self.given.get(name) is None else parse_count(self.given[name])

    def copies(self, wanted: int) -> int:
        """The copies that there will be: those that are fixed or given, or else `wanted` if that many can be made."""
        if (self.task.copies or 1) > 1:
            return self.task.copies or 1
        if self.named or "n_envs" in self.given:
            return self.count("n_envs") or 1
        # Whoever gives the steps per copy has reckoned with one copy.
        single = self.task.copies == 1 or "n_steps" in self.given
        processes = (self.count("workers") or 1) * (self.count("collectors") or 1)
        return math.ceil((1 if single else wanted) / processes) * processes

    def discount(self, horizon: int) -> float:
        """The gamma that looks this many steps ahead."""
        gamma, length = round(1 - 1 / horizon, 5), self.task.horizon
        if "gamma" not in self.given:
            why = f"episodes last up to {length:,} steps" if length else "episodes have no known limit"
            self.reasons.append(f"gamma {gamma:g}, as {why}")
        return gamma

    def learning_rate(self, rates: Mapping[int, float], most: float) -> Any:
        """A schedule through `rates`, by step, which needs no budget. With one, it falls to a tenth by its end."""
        if self.given.get("init_from"):
            most = min(most, 3e-4)  # large first steps would undo what the weights know
        rates = {step: min(rate, most) for step, rate in rates.items()}
        if self.steps is not None and self.steps > 2:
            rates = {step: rate for step, rate in rates.items() if step < self.steps / 2}
            rates[self.steps] = float(f"{min(rates.values()) / 10:.2g}")
        return piecewise(rates).to_data()
