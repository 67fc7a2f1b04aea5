"""The names of the columns of buffers and batches, and how a column is declared."""

from typing import Any, Literal, NamedTuple

import numpy as np

# What an actor gives.
COMMAND = "command"  # [action.command_width], as the environment takes it
ACTION = "action"  # [action.width], as the policy learns it
LOG_PROB = "log_prob"  # of the action, under the policy that drew it
MEMORY = "memory"  # the recurrent state before the row; in a batch of sequences, before the first row of each
DRIFT = "drift"  # the state of exploration noise that is correlated in time
IMPROVED = "improved"  # [mask_size]: the probabilities that a search or the action values make of the policy

# What the collector adds.
REWARD = "reward"
FIRST = "first"  # 1 in the first row of an episode, before which the recurrent state is cleared
WON = "won"  # in a closing row: 1 if its world reported a success
SEAT = "seat"  # the seat's index in its world

# What a rollout buffer adds.
VALUE = "value"
ADVANTAGE = "advantage"
RETURN = "return"

# What only a batch has.
NEXT = "next."  # before a column's name: that column of the following row
WEIGHT = "weight"  # each row's share of the mean, and 0 for padding
DISCOUNT = "discount"  # the weight of the value that a return ends on: gamma to the n, or 0 after a true ending
AHEAD = "ahead"  # in a batch of sequences: which of its rows after the burn-in a return ends on


class Column(NamedTuple):
    """A column beside the observation's. The collector, buffers and remote workers loop over lists of these.

    A "decided" column is an actor's output for the row. A "carried" one goes from each of a seat's decisions to its
    next and starts at 0; a row holds it as it was before the decision. A "summed" one grows until the next row exists.
    """

    name: str
    shape: tuple[int, ...] = ()
    kind: Literal["decided", "carried", "summed"] = "decided"

    def zeros(self, rows: int) -> np.ndarray[Any, np.dtype[np.float32]]:
        return np.zeros((rows, *self.shape), np.float32)


def carried_columns(memory_size: int, drift_size: int = 0) -> list[Column]:
    return [Column(name, (size,), "carried") for name, size in ((MEMORY, memory_size), (DRIFT, drift_size)) if size]
