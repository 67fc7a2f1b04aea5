"""When training stops, and how far along its schedules are."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from rollick.config.config import Config
from rollick.config.run import LoopSettings
from rollick.errors import UsageError
from rollick.settings import Schedule

_LIMITS = ("steps", "episodes", "time")


@dataclass(frozen=True)
class Budget:
    """Totals for the whole run, at the first of which it stops. Infinity is no limit."""

    steps: float
    episodes: float
    time: float
    target_return: float
    #: The steps that schedules are spread over. With none they follow the episodes.
    horizon: int | None
    #: The steps without improvement that end a run which was given no limit.
    patience: float = math.inf

    def is_spent(self, steps: int, episodes: int, seconds: float, score: float | None) -> bool:
        reached = score is not None and score >= self.target_return
        return reached or steps >= self.steps or episodes >= self.episodes or seconds >= self.time

    def share(self, steps: int, episodes: int) -> float:
        """How much is used of what schedules are spread over."""
        return min(steps / self.horizon if self.horizon else episodes / max(self.episodes, 1), 1.0)


@dataclass(frozen=True)
class Pace:
    """Schedules' progress was `progress` at this `share` of the budget, and reaches 1 with it in a straight line."""

    share: float = 0.0
    progress: float = 0.0

    def at(self, share: float) -> float:
        return 1.0 if share >= 1 else self.progress + (1 - self.progress) * (share - self.share) / (1 - self.share)


def plan(config: Config, **given: Any) -> tuple[Config, Budget]:
    """The budget of one call of `train`, and the config that records it.

    Limits given here replace the config's. Schedules keep the config's `steps` if those are more, so that a run can be
    trained in pieces.
    """
    given = {name: value for name, value in given.items() if value is not None}
    asked, run = LoopSettings(**given), config.run
    limits = {name: getattr(asked if given.keys() & _LIMITS else run, name) for name in _LIMITS}
    target = asked.target_return if "target_return" in given else run.target_return
    if all(limit is None for limit in limits.values()):
        if _stops_by_itself(config):
            # Not recorded as `time`, which would also cut short a later call that gives a budget in steps.
            budget = Budget(math.inf, math.inf, run.max_time or math.inf, math.inf, run.schedule_steps)
            budget = replace(budget, target_return=math.inf if target is None else target)
            config = replace(config, run=run.model_copy(update={"target_return": target}))
            return config, replace(budget, patience=run.patience or math.inf)
        limits["steps"] = config.default_steps
    recorded: dict[str, Any] = limits | {"target_return": target}
    if limits["steps"] is not None:
        recorded["steps"] = max(limits["steps"], run.steps or 0)
    horizon = run.schedule_steps or recorded["steps"] or run.steps or (config.default_steps if config.preset else None)
    if recorded["steps"] is None:
        recorded["schedule_steps"] = horizon
    if horizon is None and limits["steps"] is None and limits["episodes"] is None:
        _refuse_shares(config)
    totals = {name: math.inf if limit is None else limit for name, limit in limits.items()}
    budget = Budget(**totals, target_return=math.inf if target is None else target, horizon=horizon)
    return replace(config, run=run.model_copy(update=recorded)), budget


def _stops_by_itself(config: Config) -> bool:
    """A schedule in shares of the budget calls for a budget."""
    run = config.run
    needs_steps = not run.schedule_steps and any(each.needs_horizon for _, each in schedules_of(config))
    return run.max_time is not None and not needs_steps


def _refuse_shares(config: Config) -> None:
    for name, schedule in schedules_of(config):
        if schedule.needs_horizon:
            raise UsageError(
                f"The schedule of {name} is in shares of the budget, and learning must not depend on the clock. "
                "Give schedule_steps, or write the schedule in steps, as in linear(1e-3, 0, over=1M)."
            )


def schedules_of(config: Config) -> Iterator[tuple[str, Schedule]]:
    """All that the run may follow."""
    yield "team_spirit", config.run.team_spirit
    for player in config.learners:
        yield from (player.algorithm.schedules() | player.settings.reward_schedules()).items()
        for phase in config.run.curriculum.phases if config.run.curriculum else ():
            yield from phase.schedules(player.algorithm).items()


def crossed(every: int | None, before: int, steps: int) -> bool:
    """Whether a multiple of `every` lies after `before` and up to `steps`. An interval of 0 or None has none."""
    return steps // every > before // every if every else False


def next_multiple(intervals: Iterable[int | None], steps: int) -> int:
    """The first step after `steps` at which one of the intervals falls due."""
    return min((steps // every + 1) * every for every in intervals if every)
