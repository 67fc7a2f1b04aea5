"""Settings for rewards that are added for learning alone."""

from typing import Self

from pydantic import model_validator

from rollick.errors import UsageError
from rollick.settings import Count, Field, NonNegativeScheduled, Part, Schedule, Settings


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

    @property
    def changes_rewards(self) -> bool:
        return self.adds_rewards or self.extrinsic_scale != 1

    def reward_schedules(self) -> dict[str, Schedule]:
        scaled = [part for part in self.bonuses if "scale" in part.options]
        scales = {f"{part.name}'s scale": Schedule.of(part.options["scale"]) for part in scaled}
        return {"extrinsic_scale": self.extrinsic_scale, **scales}
