"""Rewards that are added for learning alone. Reports and evaluation keep the environment's own."""

import math
from typing import Any

import numpy as np

from rollick.engine import Engine
from rollick.experience import REWARD, Lanes
from rollick.experience.replay import ReplayBuffer
from rollick.means import RunningMeans
from rollick.policies import Policy
from rollick.rewards.intrinsic import IntrinsicReward, make_bonuses
from rollick.rewards.limits import Lagrangian
from rollick.rewards.settings import RewardSettings
from rollick.rewards.shaping import Transitions, UserFunction, early_failures, potential_difference
from rollick.seeds import derive
from rollick.settings import to_data


class RewardPipeline:
    """Changes the reward of each row of a rollout or replay buffer once, when the row is new."""

    def __init__(
        self,
        settings: RewardSettings,
        buffer: Lanes,
        policy: Policy,
        engine: Engine,
        seed: int,
        limits: Lagrangian | None,
    ) -> None:
        self._settings, self._buffer, self._policy = settings, buffer, policy
        seed, n_lanes = derive(seed, "motivation"), buffer.spec.count
        self.bonuses = make_bonuses(settings.bonuses, policy, n_lanes, seed)
        self._intrinsic = [
            IntrinsicReward(name, bonus, buffer, engine, derive(seed, "drive", index))
            for index, (name, bonus) in enumerate(self.bonuses.items())
        ]
        parts = {"shaping": settings.shaping, "potential": settings.potential}
        self._functions = {name: UserFunction(name, part) for name, part in parts.items() if part is not None}
        self._lengths = np.zeros(n_lanes, np.int64)
        self._means = RunningMeans()
        self.limits = limits

    def pay(self, steps: int, progress: float) -> None:
        """Change the rewards of the buffer's fresh rows, just before they are learned from."""
        settings, buffer = self._settings, self._buffer
        fresh = buffer.fresh
        if not (count := len(fresh)):
            return
        rows = buffer.take(fresh)
        rewards = settings.extrinsic_scale.at(steps, progress) * rows[REWARD]
        if self._functions or settings.failure_penalty:
            for name, added in self._shaped(Transitions(rows, self._policy, buffer, self._lengths)).items():
                self._means.add(f"shaping/{name}", float(added.sum()), count)
                rewards += added
        for reward in self._intrinsic:
            rewards += reward.pay(rows, count, steps, progress)
        if self.limits is not None:
            costs, prices = self.limits.count(rewards, rows), self.limits.prices
            if isinstance(buffer, ReplayBuffer):
                buffer.prices[:] = prices  # a row is replayed long after, at the prices of that time
            else:
                rewards = prices[0] * rewards - costs @ prices[1:]
        buffer.set_rewards(fresh, rewards)

    def describe(self) -> list[str]:
        settings = self._settings
        lines = [reward.describe() for reward in self._intrinsic] + [each.label for each in self._functions.values()]
        if settings.failure_penalty:
            within = f" within {settings.failure_within:,} steps" if settings.failure_within else ""
            lines.append(f"a penalty of {settings.failure_penalty:g} for failing{within}")
        if settings.extrinsic_scale != 1:
            lines.append(f"the environment's reward x {settings.extrinsic_scale}")
        return lines + (self.limits.describe() if self.limits else [])

    def metrics(self) -> dict[str, float]:
        bonuses = {name: value for reward in self._intrinsic for name, value in reward.metrics().items()}
        return self._means.take().means() | bonuses | (self.limits.metrics() if self.limits else {})

    def lost_state(self) -> list[str]:
        return [f"the {function.label}" for function in self._functions.values() if function.lost_state]

    def state_dict(self) -> dict[str, Any]:
        return {
            "motivation": to_data(self._settings.motivation),
            "drives": [reward.state_dict() for reward in self._intrinsic],
            "functions": {name: function.state_dict() for name, function in self._functions.items()},
            "lengths": self._lengths.copy(),
            "tally": self._means.state_dict(),
            **({"limits": self.limits.state_dict()} if self.limits else {}),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for reward, saved in zip(self._intrinsic, state["drives"], strict=True):
            reward.load_state_dict(saved)
        for name, function in self._functions.items():
            function.load_state_dict(state["functions"][name])
        self._lengths[:] = state["lengths"]
        self._means.load_state_dict(state["tally"])
        if self.limits:
            self.limits.load_state_dict(state["limits"])

    def _shaped(self, batch: Transitions) -> dict[str, np.ndarray]:
        settings, added = self._settings, {}
        if "shaping" in self._functions:
            added["function"] = self._functions["shaping"](batch, len(batch))
        if "potential" in self._functions:
            added["potential"] = potential_difference(self._functions["potential"], batch)
        if settings.failure_penalty:
            added["failure"] = -settings.failure_penalty * early_failures(batch, settings.failure_within or math.inf)
        return added
