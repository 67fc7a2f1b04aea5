"""A run's use of the machine's cores, which follows what is free and changes no result."""

import math

from rollick.config.run import RunSettings
from rollick.cores import FreeCores, cores_for_one_run
from rollick.engine import threads
from rollick.training.stages.stage import Stage

_MOST_BY_DEFAULT = 16  # threads; few products have more parts


class CoreSharing:
    """Made before anything is recorded. The training loop calls `review` whenever that is `due`."""

    def __init__(self, run: RunSettings, stage: Stage) -> None:
        self._cores, self._worlds = cores_for_one_run(), stage.worlds
        #: The most that share a step of a tape.
        self.threads = run.threads or min(self._cores, _MOST_BY_DEFAULT)
        threads.set_library_threads(run.threads or 1)
        threads.plan_for_threads(self.threads)
        self._free = FreeCores() if max(self._cores, self.threads) > 1 else None
        self.due = math.inf if self._free is None else self._free.due
        threads.has_shared_work()  # that of an earlier run
        self._shares_steps = False

    def review(self) -> None:
        assert self._free is not None
        free, self.due = self._free.count(), self._free.due
        self._shares_steps |= threads.has_shared_work()
        threads.use_threads(min(free, self.threads) if self._shares_steps else 1)
        if self._worlds is not None:
            self._worlds.use_cores(min(free, self._cores))

    def close(self) -> None:
        threads.use_threads(1)
