"""Curricula: the environment changes as the learner improves."""

from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np

from rollick.algorithms import Learner
from rollick.collector.episodes import Episodes
from rollick.config.curriculum import Curriculum, CurriculumSettings, Difficulty
from rollick.errors import UsageError, unknown
from rollick.seeds import generator
from rollick.settings.messages import SettingError
from rollick.training.callbacks import Callback

if TYPE_CHECKING:
    from rollick.training.trainer import Trainer

_RESULTS = {"mean_return": "return", "mean_length": "length", "success_rate": "success", "win_rate": "outcome"}
_NEARLY_HARDEST = 0.9  # since each loss lowers the difficulty, even a master does not stay at 1


def curriculum_callbacks(settings: CurriculumSettings) -> list[Callback]:
    phases: list[Callback] = [Phases(settings.curriculum)] if settings.curriculum else []
    return phases + ([AdaptiveDifficulty(settings.adaptive_difficulty)] if settings.adaptive_difficulty else [])


def _actor_of(trainer: "Trainer", policy: str | None, setting: str) -> int:
    players = trainer.roster.players
    if policy is not None and policy not in players:
        raise unknown(f"policy in {setting}", policy, players)
    return players[policy or trainer.reporter.lead].index


def _has_opponents(trainer: "Trainer") -> bool:
    several = len(trainer.roster.players) > 1 or trainer.roster.matchmaker is not None
    return several and len(trainer.reporter.sides) > 1


class Phases(Callback):
    """Moves through a curriculum's phases. Only episodes that began in a phase are evidence about it."""

    state_key = "Phases"

    def __init__(self, curriculum: Curriculum) -> None:
        self.curriculum = curriculum
        self.phase = 0
        #: The tick at which the phase began. A world that was reset in that very tick had not yet heard of it.
        self._since = -1
        self._results: deque[float] = deque(maxlen=curriculum.episodes)
        self._measurable = False

    def on_start(self, trainer: "Trainer") -> None:
        curriculum = self.curriculum
        self._actor = _actor_of(trainer, curriculum.policy, "curriculum")
        if curriculum.metric == "win_rate" and not _has_opponents(trainer):
            raise UsageError(
                f"The curriculum's metric win_rate needs opponents, and this run of {trainer.stage.name} has none. "
                "Use success_rate or mean_return."
            )
        learners = [player.learner for player in trainer.roster.learning if player.learner is not None]
        self._schedules = [(learner, [learner.settings.schedules()]) for learner in learners]
        for index, phase in enumerate(curriculum.phases):
            try:
                for name, value in phase.env.items():
                    trainer.stage.control(name, value, worlds=[])  # checks the name, and changes nothing
                _require_schedules(phase.settings, learners)
                for learner, schedules in self._schedules:
                    schedules.append(schedules[-1] | phase.schedules(learner.settings))
            except UsageError as error:
                raise SettingError(f"curriculum.phases.{index}", str(error)) from error
        if any(phase.env for phase in curriculum.phases):
            trainer.reporter.unsettled.append(lambda: self.phase < len(curriculum.phases) - 1)
        self._enter(trainer)

    def on_episodes(self, trainer: "Trainer", episodes: Episodes) -> None:
        curriculum, phase = self.curriculum, self.curriculum.phases[self.phase]
        played = Episodes(episodes.table[episodes.began > self._since])
        results = played.of(self._actor, trainer.reporter.sides)[_RESULTS[curriculum.metric]]
        if curriculum.metric == "win_rate":
            results = results[~np.isnan(results)]  # games against itself
        if not len(results):
            return
        if not self._measurable and np.isnan(results).all():
            raise UsageError(
                f"The curriculum's metric is success_rate, but {trainer.stage.name} does not report success. "
                'Use mean_return, or end each episode with info["is_success"].'
            )
        self._measurable = True
        self._results.extend((results > 0 if curriculum.metric.endswith("_rate") else results).astype(float).tolist())
        if len(self._results) < curriculum.episodes:
            return
        if phase.promote is not None and curriculum.sign * (self._score() - phase.promote) >= 0:
            self._move(trainer, 1)
        elif phase.demote is not None and curriculum.sign * (self._score() - phase.demote) < 0:
            self._move(trainer, -1)

    def metrics(self) -> dict[str, float]:
        score = {f"curriculum/{self.curriculum.metric}": self._score()} if self._results else {}
        return {"curriculum/phase": self.phase, **score}

    def describe(self) -> list[str]:
        curriculum = self.curriculum
        return [
            f"curriculum: in phase {self.phase} of 0 to {len(curriculum.phases) - 1}, "
            f"by the {curriculum.metric} of {curriculum.episodes:,} episodes"
        ]

    def state_dict(self) -> dict[str, Any]:
        results = np.array(self._results, np.float64)
        return {"phase": self.phase, "since": self._since, "results": results, "measurable": self._measurable}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.phase, self._since, self._measurable = state["phase"], state["since"], state["measurable"]
        self._results = deque(state["results"].tolist(), maxlen=self.curriculum.episodes)

    def _score(self) -> float:
        return sum(self._results) / len(self._results)

    def _move(self, trainer: "Trainer", direction: int) -> None:
        before = self._controls()
        self.phase += direction
        self._since = trainer.stage.ticks
        self._results.clear()
        named = self.curriculum.phases[max(self.phase, self.phase - direction)].env
        self._enter(trainer, unchanged=before.keys() - named.keys())

    def _controls(self) -> dict[str, Any]:
        return {name: value for phase in self.curriculum.phases[: self.phase + 1] for name, value in phase.env.items()}

    def _enter(self, trainer: "Trainer", unchanged: set[str] | None = None) -> None:
        for name, value in self._controls().items():
            if name not in (unchanged or ()):
                trainer.stage.control(name, value)
        for learner, schedules in self._schedules:
            learner.change(schedules[self.phase + 1])


def _require_schedules(changes: dict[str, Any], learners: list[Learner]) -> None:
    known = list(dict.fromkeys(name for learner in learners for name in learner.settings.schedules()))
    for name in changes:
        if name not in known:
            raise UsageError(f"A phase cannot change {name!r}. It can change {', '.join(known)}.")


class AdaptiveDifficulty(Callback):
    """One difficulty for all worlds, a step higher after each win and a step lower after each loss."""

    state_key = "AdaptiveDifficulty"

    # A rollout can hold hundreds of episodes, which would all be played at one difficulty and then overshoot.
    prompt = True

    def __init__(self, settings: Difficulty) -> None:
        self.settings = settings
        self.difficulty = settings.start
        self._measurable = False

    def on_start(self, trainer: "Trainer") -> None:
        self._actor = _actor_of(trainer, self.settings.policy, "adaptive_difficulty")
        trainer.reporter.unsettled.append(lambda: self.difficulty < _NEARLY_HARDEST)
        try:
            self._apply(trainer, list(range(trainer.stage.count)))
        except UsageError as error:
            raise SettingError("adaptive_difficulty", str(error)) from error

    def on_episodes(self, trainer: "Trainer", episodes: Episodes) -> None:
        settings, before = self.settings, self.difficulty
        down = settings.step if settings.step_down is None else settings.step_down
        for outcome in self._outcomes(trainer, episodes.of(self._actor, trainer.reporter.sides)).tolist():
            change = settings.step if outcome > 0 else -down if outcome < 0 else 0.0
            self.difficulty = min(max(self.difficulty + change, 0.0), 1.0)
        if self.difficulty != before or settings.draw == "below":
            self._apply(trainer, episodes.worlds.tolist())

    def metrics(self) -> dict[str, float]:
        return {"curriculum/difficulty": self.difficulty}

    def describe(self) -> list[str]:
        return [f"adaptive {self.settings.name}: {self.difficulty:g}, in steps of {self.settings.step:g}"]

    def state_dict(self) -> dict[str, Any]:
        return {"difficulty": self.difficulty, "measurable": self._measurable}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.difficulty, self._measurable = state["difficulty"], state["measurable"]

    def _outcomes(self, trainer: "Trainer", results: dict[str, np.ndarray]) -> np.ndarray:
        """1 for each win, -1 for each loss, and 0 for a draw or a game against itself."""
        if self.settings.win_return is not None:
            return np.where(results["return"] >= self.settings.win_return, 1, -1)
        success = results["success"]
        if _has_opponents(trainer):
            return np.nan_to_num(np.where(np.isnan(success), results["outcome"], 2 * success - 1))
        if len(success) and not self._measurable:
            if np.isnan(success).all():
                raise UsageError(
                    f"adaptive_difficulty cannot tell a win in {trainer.stage.name}. Give it a win_return, "
                    'or end each episode with info["is_success"].'
                )
            self._measurable = True
        return np.where(success == 1, 1, -1)

    def _apply(self, trainer: "Trainer", worlds: list[int]) -> None:
        """`worlds` are those that need a draw for their next episode."""
        stage, name = trainer.stage, self.settings.name
        if self.settings.draw == "exact":
            stage.control(name, self.difficulty)
            return
        ticks = stage.ticks
        for world, share in zip(
            worlds, generator(trainer.config.run.seed, name, ticks).random(len(worlds)), strict=True
        ):
            stage.control(name, float(share) * self.difficulty, [world])
