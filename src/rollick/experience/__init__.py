"""Experience: lanes, rollouts, replay and data sets. Nothing here imports torch."""

from rollick.experience.batches import BatchedInference, Minibatches
from rollick.experience.lanes import ACTION, FIRST, LOG_PROB, MEMORY, NEXT, REWARD, SEAT, WEIGHT, WON, Lanes, LaneSpec
from rollick.experience.rollout import ADVANTAGE, RETURN, VALUE, RolloutBuffer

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
