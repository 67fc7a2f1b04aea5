"""What every algorithm is: settings that make a policy and a learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Protocol

import numpy as np
import torch
from torch import Tensor

from rollick.capacity import require_memory
from rollick.engine import Engine
from rollick.experience import Lanes, LaneSpec
from rollick.policies import ModelSettings, Policy
from rollick.settings import Field, NonNegativeScheduled, Schedule, Settings, UnitScheduled
from rollick.spaces import Seat
from rollick.spaces.goals import Judge

Positive = Annotated[float, Field(gt=0)]


def inherited(parent: type[Settings], name: str, default: Any) -> Any:
    """A parent's setting, with its help text and limits, under another default."""
    field = parent.model_fields[name]
    limits = {
        key: getattr(each, key) for each in field.metadata for key in ("gt", "ge", "lt", "le") if hasattr(each, key)
    }
    return Field(default, description=field.description, **limits)


@dataclass(frozen=True)
class Setup:
    """What a learner is told about its run."""

    engine: Engine
    seed: int
    lanes: int  # how many lanes there can be: worlds times seats
    width: int  # how many of them this policy plays at once
    #: The game's symmetries, each an order of the board's flat cells and one of the moves.
    symmetries: Sequence[tuple[np.ndarray, np.ndarray]] = ()
    #: The environment's reward for any goal, if it has the goal interface and the learner gets just that reward.
    judge: Judge | None = None


class Algorithm(ModelSettings):
    """The settings of an algorithm. To bring your own, subclass this and name it as `algo: module:Name`."""

    #: Whether it learns from a data set rather than from environments.
    offline: ClassVar[bool] = False

    learning_rate: NonNegativeScheduled = Field(3e-4, description="The optimiser's step size.")
    gamma: UnitScheduled = Field(0.99, description="The discount of later rewards.")
    discount_by: Literal["decision", "tick"] = Field(
        "decision", description="What gamma applies to: each of a seat's own decisions, or each tick of its world."
    )
    clip_rewards: Literal["sign"] | Positive | None = Field(
        None, description="Learn from each reward's sign, or from rewards clipped to this size. Reports are unclipped."
    )

    @abstractmethod
    def make_policy(self, seat: Seat, seed: int, seats: int = 1) -> Policy:
        """An untrained policy. Spaces that the algorithm cannot take are refused here."""

    @abstractmethod
    def make_learner(self, policy: Any, setup: Setup) -> "Learner":
        """The learner for a policy that `make_policy` made."""

    def lane_spec(self, policy: Policy, setup: Setup) -> LaneSpec:
        return LaneSpec(policy.seat, setup.lanes, policy.memory_size, self.clip_rewards, self.discount_by == "tick")

    def schedules(self) -> dict[str, Schedule]:
        return {name: value for name, value in self if isinstance(value, Schedule)}


def require_batch(policy: Policy, rows: int) -> None:
    """Refuse a batch whose inputs and activations cannot fit, each beside its gradient and its copy on the tape."""
    if policy.device.type == "cpu":
        units = sum(weights.numel() for name, weights in policy.named_parameters() if "bias" in name)
        inputs = sum(leaf.size for leaf in policy.seat.observation.leaves if leaf.key in policy.inputs.preprocessors)
        require_memory(rows * (inputs + units) * 3 * 4, f"A batch of {rows:,} rows")


class Stateful(Protocol):
    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


class Meter:
    """Means of named numbers since they were last taken. `add` can be recorded."""

    def __init__(self, *names: str, device: torch.device | None = None) -> None:
        self.names = names
        self.totals = torch.zeros(len(names) + 1, device=device)
        self.one = torch.ones((), device=device)

    def add(self, **values: Tensor) -> None:
        self.totals.add_(torch.stack([*(values[name].detach() for name in self.names), self.one]))

    def take(self) -> dict[str, float]:
        *totals, count = self.totals.tolist()
        self.totals.zero_()
        return {name: total / count for name, total in zip(self.names, totals, strict=True)} if count else {}

    def state_dict(self) -> np.ndarray:
        return self.totals.cpu().numpy().copy()

    def load_state_dict(self, state: np.ndarray) -> None:
        self.totals.copy_(torch.tensor(state))


class Learner(ABC):
    """Improves a policy from its lanes, each time that their quota of rows is ready."""

    def __init__(self, settings: Algorithm, policy: Policy, setup: Setup, lanes: Lanes) -> None:
        self.settings = settings
        self.policy = policy
        self.engine = setup.engine
        self.lanes = lanes
        #: The run's step count, and the share of its budget that this is, at the latest update.
        self.steps, self.progress = 0, 0.0
        self._meters: dict[str, Meter] = {}
        self._schedules = settings.schedules()
        self._followers: list[tuple[str, Callable[[float], Any]]] = []
        self._moving: list[tuple[Schedule, Callable[[float], Any]]] = []
        self.follow("gamma", lanes.set_gamma)

    @abstractmethod
    def update(self) -> None:
        """Learn from the lanes."""

    def parts(self) -> dict[str, Stateful]:
        """All that a checkpoint must hold besides the policy. Call the optimiser "optimizer", or start so."""
        return {"lanes": self.lanes, **self._meters}

    def describe(self) -> list[str]:
        """Short lines about how it learns, for a run's header."""
        return []

    def metrics(self) -> dict[str, float]:
        """Numbers for a report, about the updates since the last."""
        means = {name: mean for meter in self._meters.values() for name, mean in meter.take().items()}
        return means | {name: self.current(name) for name, each in self._schedules.items() if not each.is_constant}

    def meter(self, *names: str) -> Meter:
        """A meter that is reported and saved."""
        self._meters[f"meter{len(self._meters)}"] = meter = Meter(*names, device=self.policy.device)
        return meter

    def current(self, setting: str) -> float:
        """The value that a scheduled setting has now."""
        return self._schedules[setting].at(self.steps, self.progress)

    def follow(self, setting: str, apply: Callable[[float], Any]) -> None:
        """Call `apply` with a scheduled setting's value, now and whenever it may have changed."""
        self._followers.append((setting, apply))
        self._refresh()

    def coefficient(self, setting: str) -> Tensor:
        """A tensor that always holds a scheduled setting's value, for use in a recorded function."""
        value = torch.zeros((), device=self.policy.device)
        self.follow(setting, value.fill_)
        return value

    def change(self, schedules: Mapping[str, Schedule]) -> None:
        """Replace some of the scheduled settings in mid-run. Whoever does so must do it again after a resume."""
        self._schedules |= schedules
        self._refresh()

    def learn(self, steps: int, progress: float) -> None:
        """One iteration: move the schedules on, update, and release the rows."""
        self.steps, self.progress = steps, progress
        for schedule, apply in self._moving:
            apply(schedule.at(steps, progress))
        self.update()
        self.lanes.release()

    def state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self.parts().items()}
        return {"steps": self.steps, "progress": self.progress, **parts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.progress = state["steps"], state["progress"]
        for name, part in self.parts().items():
            part.load_state_dict(state[name])
        self._refresh()

    def load_optimizers(self, state: dict[str, Any]) -> None:
        """Take only the optimisers from another learner's state."""
        for name, part in self.parts().items():
            if name.startswith("optimizer"):
                part.load_state_dict(state[name])
        self._refresh()

    def _refresh(self) -> None:
        followed = [(self._schedules[setting], apply) for setting, apply in self._followers]
        self._moving = [(schedule, apply) for schedule, apply in followed if not schedule.is_constant]
        for schedule, apply in followed:
            apply(schedule.at(self.steps, self.progress))
