"""Experience: lanes, rollouts, replay and data sets. Nothing here imports torch."""

from rollick.experience.batches import Minibatches, Sweep
from rollick.experience.lanes import ACTION, FIRST, LOG_PROB, MEMORY, NEXT, REWARD, SEAT, WEIGHT, WON, Lanes, LaneSpec
from rollick.experience.rollout import ADVANTAGE, RETURN, VALUE, Rollout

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
    "LaneSpec",
    "Lanes",
    "Minibatches",
    "Rollout",
    "Sweep",
]
