"""Rewards that are added for learning alone. Reports and evaluation keep the environment's own."""

import math
from typing import Any

import numpy as np

from rollick.algorithms import Learner, Setup
from rollick.experience import REWARD
from rollick.rewards.intrinsic import IntrinsicReward, make_bonuses
from rollick.rewards.intrinsic.tally import Tally
from rollick.rewards.settings import RewardSettings
from rollick.rewards.shaping import Transitions, UserFunction, early_failures, potential_difference, transitions_of
from rollick.seeds import derive
from rollick.settings import to_data


class RewardPipeline:
    """Changes the reward of each of a learner's rows once, when the row is new."""

    def __init__(self, settings: RewardSettings, learner: Learner, setup: Setup) -> None:
        self._settings, self._learner = settings, learner
        seed, lanes = derive(setup.seed, "motivation"), learner.lanes
        self.bonuses = make_bonuses(settings.bonuses, learner.policy, setup.lanes, seed)
        self._drives = [
            IntrinsicReward(name, bonus, lanes, setup.engine, derive(seed, "drive", index))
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

    def lost_state(self) -> list[str]:
        return [f"the {function.label}" for function in self._functions.values() if function.lost_state]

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


def make_reward_pipeline(settings: RewardSettings, learner: Learner, setup: Setup) -> RewardPipeline | None:
    return RewardPipeline(settings, learner, setup) if settings.adds_rewards or settings.extrinsic_scale != 1 else None
