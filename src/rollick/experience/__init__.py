"""Experience: lanes, rollouts, replay and data sets. Nothing here imports torch."""

from rollick.experience.batches import BatchedInference, Minibatches
from rollick.experience.columns import (
    ACTION,
    ADVANTAGE,
    FIRST,
    LOG_PROB,
    MEMORY,
    NEXT,
    RETURN,
    REWARD,
    SEAT,
    VALUE,
    WEIGHT,
    WON,
)
from rollick.experience.lanes import Lanes, LaneSpec
from rollick.experience.rollout import RolloutBuffer

__all__ = [
    "ACTION",
    "ADVANTAGE",
    "FIRST",
    "LOG_PROB",
    "MEMORY",
    "NEXT",
    "RETURN",
    "REWARD",
    "SEAT",
    "VALUE",
    "WEIGHT",
    "WON",
    "BatchedInference",
    "LaneSpec",
    "Lanes",
    "Minibatches",
    "RolloutBuffer",
]
