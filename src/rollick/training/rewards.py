"""Rewards that are added for learning alone. Reports and evaluation keep the environment's own."""

from typing import Any, Protocol

from rollick.algorithms import Learner, Setup
from rollick.settings import Settings


class RewardSettings(Settings):
    """What a policy is paid besides the environment's reward."""


class Rewarder(Protocol):
    def pay(self, steps: int, progress: float) -> None:
        """Change the rewards of the learner's fresh rows, just before it learns from them."""

    def describe(self) -> list[str]: ...

    def metrics(self) -> dict[str, float]: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def make_rewarder(settings: RewardSettings, learner: Learner, setup: Setup) -> Rewarder | None:
    return None
