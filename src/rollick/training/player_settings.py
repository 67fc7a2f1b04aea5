"""Settings about who plays: where a policy starts from, which seats it takes, and how seats relate."""

from typing import Literal

from rollick.settings import Field, Settings


class StartSettings(Settings):
    """Where a policy's first weights come from."""

    init_from: str | None = Field(
        None, description="A run, or one of its checkpoint folders, whose weights and model settings to start from."
    )
    init_policy: str | None = Field(None, description="The policy to take from that run, if it has several.")
    init_only: Literal["encoder", "actor"] | None = Field(None, description="Take only this part of the weights.")
    init_optimizer: bool = Field(False, description="Take the optimiser's state too.")


class SeatSettings(Settings):
    """What only a named policy has."""

    seats: str | list[str] = Field("*", description="The seats that it plays, as patterns such as 'adversary_*'.")


class GameSettings(Settings):
    """Settings for environments with several seats."""
