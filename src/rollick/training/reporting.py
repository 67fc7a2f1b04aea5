"""Turns what has happened in a run into reports, and remembers its best policies."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rollick.collector.episodes import WINDOW, Episodes, EpisodeStats
from rollick.loading.run import POLICY, read_checkpoint
from rollick.runs import RunFolder
from rollick.selfplay.matchup import rival_sides
from rollick.training.callbacks import Report
from rollick.training.roster import Roster

_FOLD_AFTER = 256
_FEWEST_EPISODES = 10  # by which training returns are compared


class Reporter:
    def __init__(self, roster: Roster, folder: RunFolder | None) -> None:
        self._roster, self._folder = roster, folder
        self.lead = roster.learning[0].name
        self.sides = rival_sides(roster.config, roster.seats)
        self.stats = {name: EpisodeStats(player.index, self.sides) for name, player in roster.players.items()}
        #: The latest and the best score of the first learner: by evaluation if there is any, or else in training.
        self.score: float | None = None
        self.best_score: float | None = None
        #: What it takes to replace the best.
        self._bar: float | None = None
        self._settled_episodes = 0
        #: The step and the policies of the best score, until they have been written.
        self.unsaved_best: tuple[int, dict[str, Any]] | None = None
        self.logged: dict[str, float] = {}
        self._waiting: list[Episodes] = []
        self._before = (0, 0.0)

    @property
    def reported_steps(self) -> int:
        return self._before[0]

    def hear(self, episodes: Episodes, settled: bool) -> None:
        """Returns in a task that is not `settled`, such as an early phase of a curriculum, are no score."""
        self._settled_episodes = self._settled_episodes + len(episodes) if settled else 0
        self._waiting.append(episodes)
        if len(self._waiting) >= _FOLD_AFTER:
            self._fold()

    def lead_stats(self) -> EpisodeStats:
        self._fold()
        return self.stats[self.lead]

    def rate(self, score: float, steps: int, within_limits: bool = True) -> None:
        """Note a score, which may reach the run's target, and `rank` it. One above a cost limit does neither."""
        self.score = score if within_limits else None
        if within_limits:
            self.rank(score, steps)
        elif self._bar is None:
            self._take_as_best(score, steps)

    def rank(self, score: float, steps: int, doubt: float = 0.0) -> None:
        """A score counts less its `doubt`. The best policies are held for the next save."""
        if self._bar is None or score - doubt >= self._bar:
            self._bar = score - doubt
            self._take_as_best(score, steps)

    def rate_training(self, report: Report, ranks: bool = True) -> None:
        """Take the mean of the latest training episodes as the score. While too few compare, the latest is the best.

        One lucky episode adds as much to the standard error as to the mean, so that is the doubt. Unless it
        `ranks` the policies, it only says whether the target is reached.
        """
        recent = self.stats[self.lead].recent["return"]
        returns = np.array(recent)[max(len(recent) - self._settled_episodes, 0) :]
        rewarder = self._roster.players[self.lead].rewarder
        if rewarder and rewarder.limits and not rewarder.limits.is_within_limits:
            self.score = None
            if ranks and report.mean_return is not None:
                self.rate(report.mean_return, report.steps, within_limits=False)
            return
        if ranks and len(returns) >= _FEWEST_EPISODES:
            self.rank(float(returns.mean()), report.steps, float(returns.std(ddof=1)) / math.sqrt(len(returns)))
        elif ranks and report.mean_return is not None:
            self._bar = None
            self._take_as_best(report.mean_return, report.steps)
        # A few lucky episodes must not reach a target.
        self.score = float(returns.mean()) if len(returns) >= WINDOW else None

    @contextmanager
    def best_in_place(self) -> Iterator[None]:
        """Inside, the run's policies have the weights of the best score."""
        assert self._folder is not None
        best = read_checkpoint(self._folder, "best").parts if self.unsaved_best is None else self.unsaved_best[1]
        policies = self._roster.policies
        latest = {name: policy.state_dict() for name, policy in policies.items()}
        try:
            for name, policy in policies.items():
                policy.load_state_dict(best[POLICY + name]["weights"])
            yield
        finally:
            for name, policy in policies.items():
                policy.load_state_dict(latest[name])

    def forget_scores(self) -> None:
        """For when they are about to be measured in another way."""
        self.score = None
        self.forget_best()

    def forget_best(self) -> None:
        self.best_score = self._bar = None

    def report(self, steps: int, episodes: int, seconds: float, more: dict[str, float]) -> Report:
        self._fold()
        speed = (steps - self._before[0]) / max(seconds - self._before[1], 1e-9)
        metrics = {"steps": steps, "episodes": episodes, "seconds": seconds, "steps_per_second": speed}
        own = {}
        for name, player in self._roster.players.items():
            own[name] = self.stats[name].metrics()
            for part in (player.learner, player.rewarder):
                own[name] |= {} if part is None else part.metrics()
        if len(own) == 1:
            metrics |= own[self.lead]
        else:
            metrics |= {key: value for key, value in own[self.lead].items() if key == "mean_return"}
            metrics |= {f"{name}/{key}": value for name, each in own.items() for key, value in each.items()}
        metrics |= more | self.logged
        self.logged, self._before = {}, (steps, seconds)
        return Report(steps, episodes, seconds, speed, metrics.get("mean_return"), metrics)

    def state_dict(self) -> dict[str, Any]:
        self._fold()
        return {
            "boards": {name: stats.state_dict() for name, stats in self.stats.items()},
            "score": self.score,
            "best_score": self.best_score,
            "bar": self._bar,
            "settled_episodes": self._settled_episodes,
            "logged": dict(self.logged),
            "before": list(self._before),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, stats in self.stats.items():
            stats.load_state_dict(state["boards"][name])
        self.score, self.best_score, self.logged = state["score"], state["best_score"], state["logged"]
        self._bar, self._settled_episodes = state["bar"], state["settled_episodes"]
        self._before = tuple(state["before"])

    def _take_as_best(self, score: float, steps: int) -> None:
        self.best_score = score
        self.unsaved_best = None if self._folder is None else (steps, self._roster.policy_parts())

    def _fold(self) -> None:
        if self._waiting:
            episodes, self._waiting = Episodes.joined(self._waiting), []
            for stats in self.stats.values():
                stats.add(episodes)
