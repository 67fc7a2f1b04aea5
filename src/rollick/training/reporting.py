"""Turns what has happened in a run into reports, and remembers its best policies."""

from typing import Any

from rollick.training.callbacks import Report
from rollick.training.episodes import Episodes, Scoreboard
from rollick.training.roster import Roster

_FOLD_AFTER = 256


class Reporter:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self.lead = roster.learning[0].name
        self.boards = {name: Scoreboard(player.index) for name, player in roster.players.items()}
        #: The latest and the highest score of the first learner: by evaluation if there is any, or else in training.
        self.score: float | None = None
        self.best_score: float | None = None
        #: The step and the policies of the best score, until they have been written.
        self.unsaved_best: tuple[int, dict[str, Any]] | None = None
        self.logged: dict[str, float] = {}
        self._waiting: list[Episodes] = []
        self._before = (0, 0.0)

    def hear(self, episodes: Episodes) -> None:
        self._waiting.append(episodes)
        if len(self._waiting) >= _FOLD_AFTER:
            self._fold()

    def lead_board(self) -> Scoreboard:
        self._fold()
        return self.boards[self.lead]

    def rate(self, score: float, steps: int, keep: bool) -> None:
        """Note a score. With `keep`, the policies that earn the best are held for the next checkpoint."""
        self.score = score
        if self.best_score is None or score >= self.best_score:
            self.best_score = score
            self.unsaved_best = (steps, self._roster.policy_parts()) if keep else None

    def rate_training(self, report: Report, keep: bool) -> None:
        """Take the training episodes' mean as the score. A few lucky episodes do not reach a target."""
        if report.mean_return is not None:
            self.rate(report.mean_return, report.steps, keep)
        if not self.boards[self.lead].is_full:
            self.score = None

    def forget_scores(self) -> None:
        """For when they are about to be measured in another way."""
        self.score = self.best_score = None

    def report(self, steps: int, episodes: int, seconds: float, more: dict[str, float]) -> Report:
        self._fold()
        speed = (steps - self._before[0]) / max(seconds - self._before[1], 1e-9)
        metrics = {"steps": steps, "episodes": episodes, "seconds": seconds, "steps_per_second": speed}
        own = {}
        for name, player in self._roster.players.items():
            own[name] = self.boards[name].metrics()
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
            "boards": {name: board.state_dict() for name, board in self.boards.items()},
            "score": self.score,
            "best_score": self.best_score,
            "logged": dict(self.logged),
            "before": list(self._before),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, board in self.boards.items():
            board.load_state_dict(state["boards"][name])
        self.score, self.best_score, self.logged = state["score"], state["best_score"], state["logged"]
        self._before = tuple(state["before"])

    def _fold(self) -> None:
        if self._waiting:
            episodes, self._waiting = Episodes.joined(self._waiting), []
            for board in self.boards.values():
                board.add(episodes)
