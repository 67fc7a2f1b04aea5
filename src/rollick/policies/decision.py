"""What goes into and comes out of a policy's forward pass."""

from typing import NamedTuple

from torch import Tensor

#: Named tensors with one row per seat or sample: the columns of `Seat.columns`, and those below.
Batch = dict[str, Tensor]

#: [B, memory_size]: the memory before the first of the rows. Rows are T x B, time-major; in acting, T is 1.
MEMORY = "memory"
#: [T * B]: 1 where a row is the first of its episode, so that memory is cleared before it. Absent in acting.
FIRST = "first"
#: [N, drift_size]: the state of exploration noise that is correlated in time. It is 0 at the start of an episode.
DRIFT = "drift"
#: [N]: the index of a row's seat, for a central critic. Absent in acting.
SEAT = "seat"


class Decision(NamedTuple):
    action: Tensor  # [N, action.width], as it is learned
    command: Tensor  # [N, action.command_width], as the environment takes it
    log_prob: Tensor  # [N], of the action under the policy that drew it; 0 where that has no meaning
    memory: Tensor | None = None  # [N, memory_size], after this decision
    drift: Tensor | None = None  # [N, drift_size], after this decision
