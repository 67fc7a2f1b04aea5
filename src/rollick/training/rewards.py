"""Rewards that are added for learning alone. Reports and evaluation keep the environment's own."""

import math
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from rollick.algorithms import Learner, Setup
from rollick.errors import UsageError
from rollick.experience import REWARD
from rollick.motivation import Drive, make_bonuses
from rollick.motivation.tally import Tally
from rollick.seeds import derive
from rollick.settings import Count, Field, NonNegativeScheduled, Part, Schedule, Settings, to_data
from rollick.training.shaping import Transitions, UserFunction, early_failures, potential_difference, transitions_of


class RewardSettings(Settings):
    """What a policy is paid besides the environment's reward."""

    motivation: Part | list[Part] | None = Field(
        None,
        description="An intrinsic reward, or a list whose rewards are summed: random, novelty, intermediate-novelty, "
        "surprise, familiarity, progress, icm, rnd, e3b, counts or your own.",
    )
    extrinsic_scale: NonNegativeScheduled = Field(
        1.0, description="The weight of the environment's reward in learning; 0 learns from the added rewards alone."
    )
    shaping: Part | None = Field(None, description="Your function from a batch of transitions to rewards to add.")
    potential: Part | None = Field(
        None, description="Your function from a batch of observations to potentials, whose discounted rise is added."
    )
    failure_penalty: float = Field(
        0.0, ge=0, lt=1e30, description="Taken from the reward when an episode truly ends, unless in a success."
    )
    failure_within: Count | None = Field(
        None, gt=0, description="Only an episode of at most this many decisions gets that penalty."
    )

    @model_validator(mode="after")
    def _nothing_is_idle(self) -> Self:
        if self.failure_within and not self.failure_penalty:
            raise UsageError("failure_within has no effect without a failure_penalty. Give one, or leave it out.")
        if self.extrinsic_scale == 0 and not self.adds_rewards:
            raise UsageError("extrinsic_scale=0 leaves nothing to learn from. Add a motivation, such as rnd.")
        return self

    @property
    def bonuses(self) -> list[Part]:
        return [self.motivation] if isinstance(self.motivation, Part) else self.motivation or []

    @property
    def adds_rewards(self) -> bool:
        return bool(self.bonuses or self.shaping or self.potential or self.failure_penalty)

    def reward_schedules(self) -> dict[str, Schedule]:
        scaled = [part for part in self.bonuses if "scale" in part.options]
        scales = {f"{part.name}'s scale": Schedule.of(part.options["scale"]) for part in scaled}
        return {"extrinsic_scale": self.extrinsic_scale, **scales}


class Rewarder:
    """Changes the reward of each of a learner's rows once, when the row is new."""

    def __init__(self, settings: RewardSettings, learner: Learner, setup: Setup) -> None:
        self._settings, self._learner = settings, learner
        seed, lanes = derive(setup.seed, "motivation"), learner.lanes
        self.bonuses = make_bonuses(settings.bonuses, learner.policy, setup.lanes, seed)
        self._drives = [
            Drive(name, bonus, lanes, setup.engine, derive(seed, "drive", index))
            for index, (name, bonus) in enumerate(self.bonuses.items())
        ]
        parts = {"shaping": settings.shaping, "potential": settings.potential}
        self._functions = {name: UserFunction(name, part) for name, part in parts.items() if part is not None}
        self._lengths = np.zeros(setup.lanes, np.int64)
        self._tally = Tally()

    def pay(self, steps: int, progress: float) -> None:
        """Change the rewards of the learner's fresh rows, just before it learns from them."""
        settings, lanes = self._settings, self._learner.lanes
        fresh = lanes.fresh
        if not (count := len(fresh)):
            return
        rows = lanes.take(fresh)
        rewards = settings.extrinsic_scale.at(steps, progress) * rows[REWARD]
        if self._functions or settings.failure_penalty:
            for name, added in self._shaped(transitions_of(rows, self._learner.policy, lanes, self._lengths)).items():
                self._tally.add(f"shaping/{name}", float(added.sum()), count)
                rewards += added
        for drive in self._drives:
            rewards += drive.pay(rows, count, steps, progress)
        lanes.set_rewards(fresh, rewards)

    def describe(self) -> list[str]:
        settings = self._settings
        lines = [drive.describe() for drive in self._drives] + [each.label for each in self._functions.values()]
        if settings.failure_penalty:
            within = f" within {settings.failure_within:,} steps" if settings.failure_within else ""
            lines.append(f"a penalty of {settings.failure_penalty:g} for failing{within}")
        if settings.extrinsic_scale != 1:
            lines.append(f"the environment's reward x {settings.extrinsic_scale}")
        return lines

    def metrics(self) -> dict[str, float]:
        return self._tally.take() | {name: value for drive in self._drives for name, value in drive.metrics().items()}

    def state_dict(self) -> dict[str, Any]:
        return {
            "motivation": to_data(self._settings.motivation),
            "drives": [drive.state_dict() for drive in self._drives],
            "functions": {name: function.state_dict() for name, function in self._functions.items()},
            "lengths": self._lengths.copy(),
            "tally": self._tally.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for drive, saved in zip(self._drives, state["drives"], strict=True):
            drive.load_state_dict(saved)
        for name, function in self._functions.items():
            function.load_state_dict(state["functions"][name])
        self._lengths[:] = state["lengths"]
        self._tally.load_state_dict(state["tally"])

    def _shaped(self, batch: Transitions) -> dict[str, np.ndarray]:
        settings, added = self._settings, {}
        if "shaping" in self._functions:
            added["function"] = self._functions["shaping"](batch, len(batch))
        if "potential" in self._functions:
            added["potential"] = potential_difference(self._functions["potential"], batch)
        if settings.failure_penalty:
            added["failure"] = -settings.failure_penalty * early_failures(batch, settings.failure_within or math.inf)
        return added


def make_rewarder(settings: RewardSettings, learner: Learner, setup: Setup) -> Rewarder | None:
    return Rewarder(settings, learner, setup) if settings.adds_rewards or settings.extrinsic_scale != 1 else None
