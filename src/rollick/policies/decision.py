"""What goes into and comes out of a policy's forward pass."""

from typing import NamedTuple

from torch import Tensor

#: Named tensors with one row per seat or sample: the columns of `Seat.columns`, and those of `experience.columns`.
Batch = dict[str, Tensor]


class Decision(NamedTuple):
    action: Tensor  # [N, action.width], as it is learned
    command: Tensor  # [N, action.command_width], as the environment takes it
    log_prob: Tensor  # [N], of the action under the policy that drew it; 0 where that has no meaning
    memory: Tensor | None = None  # [N, memory_size], after this decision
    drift: Tensor | None = None  # [N, drift_size], after this decision
