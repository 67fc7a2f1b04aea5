"""Reward normalisation for a replay buffer."""

from typing import Any

import numpy as np

from rollick.experience.replay import ReplayBuffer
from rollick.experience.returns import count_returns
from rollick.experience.rows import LANES
from rollick.native import Kernel, Records, at, record, record_at

_SCALE = record("lanes running moments scale")
_LARGEST_RETURN = 5.0


@Kernel
def _track(context: int) -> int:
    tracked = record_at(context, _SCALE, 0)
    lanes = record_at(tracked.lanes, LANES, 0)
    fresh, moments = at(lanes.fresh, np.int32), at(tracked.moments, np.float64)
    deviation, largest = count_returns(lanes, fresh, lanes.fresh_count, at(tracked.running, np.float64), moments)
    moments[3] = max(moments[3], largest)
    unit = max(deviation, moments[3] / _LARGEST_RETURN)
    at(tracked.scale, np.float64)[0] = 1 / unit if unit > 0 else 1.0
    return 0


class ReturnScale:
    """Keeps a buffer's `reward_scale` at one over the deviation of the discounted sum of rewards (Lee et al. 2025).

    A rare reward has a small deviation, so the scale is also held low enough that no sum so far exceeds 5.
    """

    def __init__(self, replay: ReplayBuffer) -> None:
        #: Each lane's sum; the count, mean, squared deviations and largest size of all sums; and the result.
        self._arrays = {"running": np.zeros(replay.spec.count), "moments": np.zeros(4), "scale": replay.reward_scale}
        self._routine = _track.bind(Records(_SCALE, [{"lanes": replay.records, **self._arrays}]))

    def update(self) -> float:
        """Count the buffer's fresh rows. Returns the scale."""
        self._routine.run()
        return self._arrays["scale"].item()

    def state_dict(self) -> dict[str, Any]:
        return {name: array.copy() for name, array in self._arrays.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, array in self._arrays.items():
            array[:] = state[name]
