"""A run's use of the machine's cores, which follows what is free and what pays, and changes no result."""

import math

from rollick.config.run import RunSettings
from rollick.cores import FreeCores, cores_for_one_run
from rollick.engine import threads
from rollick.envs.adapters.local import LocalWorlds
from rollick.training.stages.stage import Stage

_MOST_BY_DEFAULT = 16  # threads; few products have more parts
_STINT = 0.05  # seconds of updates, at the least
# Between two trials. To do without helpers by mistake costs more than to keep them by mistake.
_STINTS_WITH, _STINTS_WITHOUT = 40, 8
_LEAST_GAIN = 1.1
_DEAR_TICK = 1e-3  # seconds


class Payoff:
    """Whether helper threads make updates quicker. Between cores that share no cache, they may not.

    Now and then a stint of updates is made the other way, and is held against the stint before it.
    """

    def __init__(self) -> None:
        self._pays, self._until_trial = True, _STINTS_WITHOUT
        self._seconds, self._updates, self._before = 0.0, 0, 0.0

    @property
    def wants_helpers(self) -> bool:
        return self._pays if self._until_trial else not self._pays

    def note(self, seconds: float) -> bool:
        """Count an update. Returns whether `wants_helpers` may have changed."""
        self._seconds, self._updates = self._seconds + seconds, self._updates + 1
        if self._seconds < _STINT:
            return False
        mean = self._seconds / self._updates
        if self._until_trial:
            self._until_trial -= 1
        else:
            shared, alone = (self._before, mean) if self._pays else (mean, self._before)
            self._pays = alone > _LEAST_GAIN * shared
            self._until_trial = _STINTS_WITH if self._pays else _STINTS_WITHOUT
        self._seconds, self._updates, self._before = 0.0, 0, mean
        return True


class CoreSharing:
    """Made before anything is recorded. The training loop calls `review` whenever that is `due`."""

    def __init__(self, run: RunSettings, stage: Stage) -> None:
        self._cores, self._worlds = cores_for_one_run(), stage.worlds
        #: The most that share a step of a tape.
        self.threads = run.threads or min(self._cores, _MOST_BY_DEFAULT)
        threads.set_library_threads(run.threads or 1)
        threads.plan_for_threads(self.threads)
        threads.has_shared_work()  # that of an earlier run
        self._free = FreeCores() if max(self._cores, self.threads) > 1 else None
        self.due = math.inf if self._free is None else self._free.due
        self._shares_steps, self._usable, self._payoff = False, 1, Payoff()

    def review(self) -> None:
        assert self._free is not None
        free, self.due = self._free.count(), self._free.due
        self._shares_steps |= threads.has_shared_work()
        self._usable = min(free, self.threads) if self._shares_steps else 1
        self._staff()
        if self._worlds is not None:
            self._worlds.use_cores(min(free, self._cores))

    def note_update(self, seconds: float) -> None:
        if self._usable > 1 and self._payoff.note(seconds):
            self._staff()

    def advice(self, run: RunSettings) -> list[str]:
        """For the header, since the user's own environment never moves to workers unasked."""
        worlds, cost = self._worlds, run.task and run.task.cost
        if run.workers is not None or type(worlds) is not LocalWorlds or not cost:
            return []
        workers = min(self._cores, worlds.count)
        if workers < 2 or cost * worlds.count < _DEAR_TICK:
            return []
        return [f"a step takes {cost * 1000:.2g} ms, so workers={workers} should be quicker, with the same result"]

    def close(self) -> None:
        threads.use_threads(1)

    def _staff(self) -> None:
        threads.use_threads(self._usable if self._payoff.wants_helpers else 1)
