"""The inner loop of a run: collect, and update whichever learner has its quota."""

import time
from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import torch

from rollick.collector.episodes import Episodes
from rollick.engine import NotFinite
from rollick.errors import RollickError
from rollick.training.budget import Budget, Pace, schedules_of
from rollick.training.roster import Player, Roster
from rollick.training.sharing import CoreSharing
from rollick.training.stages.stage import Stage

# A step size that has run down to 0 would leave a longer run unable to learn, so schedules repeat their last part.
_REPEAT_FROM = 0.95
_STEP_SIZES = ("learning_rate", "clip_range")


class TrainingLoop:
    """Collects and updates. It has torch's generator to itself, so what happens between runs changes nothing."""

    def __init__(
        self, stage: Stage, roster: Roster, cores: CoreSharing, hear: Callable[[Episodes], None], seed: int
    ) -> None:
        self.updates = 0
        #: The run's totals at the latest update.
        self.steps = self.episodes = 0
        self.seconds = 0.0
        #: Set this to make `run` return after the next update.
        self.pause = False
        self._pace = Pace()
        self._stage, self._roster, self._cores, self._hear = stage, roster, cores, hear
        self._torch_state = torch.Generator().manual_seed(seed).get_state()

    def fit_schedules(self, budget: Budget) -> list[str]:
        """Make schedules go on from where they stand, whatever the budget was before. Returns notes about it."""
        learners = [player.learner for player in self._roster.learning if player.learner]
        reached = max(learners, key=lambda learner: learner.steps).progress
        share = budget.share(self.steps, self.episodes)
        if share >= 1 or self._pace.at(share) == reached:
            return []
        ended = schedules_of(self._roster.config) if reached >= 1 else ()
        stalled = [(name, each) for name, each in ended if name.endswith(_STEP_SIZES) and not each.at(self.steps, 1)]
        spent = {name: value for name, each in stalled if (value := each.at(self.steps, _REPEAT_FROM))}
        self._pace = Pace(share, _REPEAT_FROM if spent else reached)
        return [
            f"{name} had run down to 0, and goes on from {value:.3g}; to learn faster, set it to a number"
            for name, value in spent.items()
        ]

    def run(self, budget: Budget, steps: float, seconds: float) -> bool:
        """Go on to the first update at `steps`, after `seconds`, or at the budget's end. False if interrupted."""
        outer, started = torch.get_rng_state(), time.monotonic()
        torch.set_rng_state(self._torch_state)
        self.pause = False
        try:
            return self._loop(budget, min(steps, budget.steps), started + min(seconds, budget.time - self.seconds))
        finally:
            self.seconds += time.monotonic() - started
            self._torch_state = torch.get_rng_state()
            torch.set_rng_state(outer)

    def hear_episodes(self) -> None:
        if episodes := self._stage.take_episodes():
            self._hear(episodes)

    def state_dict(self) -> dict[str, Any]:
        counters = {name: getattr(self, name) for name in ("updates", "steps", "episodes", "seconds")}
        return counters | {"torch": self._torch_state.numpy().copy(), "pace": astuple(self._pace)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.updates, self.steps, self.episodes = state["updates"], state["steps"], state["episodes"]
        self.seconds, self._torch_state = state["seconds"], torch.tensor(state["torch"])
        self._pace = Pace(*state["pace"])

    def _loop(self, budget: Budget, until: float, deadline: float) -> bool:
        stage = self._stage
        learning = [(player, player.learner.lanes) for player in self._roster.learning if player.learner]
        while stage.collect():
            self.hear_episodes()
            if time.monotonic() >= self._cores.due:
                self._cores.review()
            updated = False
            for player, lanes in learning:
                if lanes.ready >= lanes.quota:
                    self.steps, self.episodes, updated = stage.steps, stage.episodes, True
                    self._update(player, self._pace.at(budget.share(self.steps, self.episodes)))
            if updated and (
                self.steps >= until or self.episodes >= budget.episodes or self.pause or time.monotonic() >= deadline
            ):
                return True
        return False

    def _update(self, player: Player, progress: float) -> None:
        assert player.learner is not None
        began = time.perf_counter()
        try:
            if player.rewarder is not None:
                player.rewarder.pay(self.steps, progress)
            player.learner.learn(self.steps, progress)
        except NotFinite as error:
            raise RollickError(
                f"The loss or gradient of {player.name!r} is not finite at step {self.steps:,}, and no weight took it. "
                "Lower the learning rate, or check the size of the rewards."
            ) from error
        self.updates += 1
        self._cores.note_update(time.perf_counter() - began)
