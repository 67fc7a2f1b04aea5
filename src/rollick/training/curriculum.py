"""Curricula: the environment changes as the learner improves."""

from collections import deque
from typing import Any

import numpy as np

from rollick.algorithms import Learner
from rollick.collector.episodes import Episodes
from rollick.config.curriculum import Curriculum, Difficulty
from rollick.config.run import RunSettings
from rollick.errors import UsageError, unknown
from rollick.seeds import generator
from rollick.selfplay.matchup import rival_sides
from rollick.settings.messages import SettingError
from rollick.training.callbacks import Callback, TrainerView
from rollick.training.roster import Roster
from rollick.training.stages.stage import Stage

_RESULTS = {"mean_return": "return", "mean_length": "length", "success_rate": "success", "win_rate": "outcome"}
_NEARLY_HARDEST = 0.9  # since each loss lowers the difficulty, even a master does not stay at 1


def curriculum_callbacks(run: RunSettings, stage: Stage, roster: Roster) -> list[Callback]:
    callbacks: list[Callback] = []
    if phases := run.curriculum:
        learners = [player.learner for player in roster.learning if player.learner]
        callbacks.append(CurriculumCallback(phases, stage, _Trainee(roster, phases.policy, "curriculum"), learners))
    if difficulty := run.adaptive_difficulty:
        trainee = _Trainee(roster, difficulty.policy, "adaptive_difficulty")
        callbacks.append(AdaptiveDifficulty(difficulty, stage, trainee, run.seed))
    return callbacks


class _Trainee:
    """The policy whose results move a curriculum: the one that `setting` names, or else the first learner."""

    def __init__(self, roster: Roster, policy: str | None, setting: str) -> None:
        if policy is not None and policy not in roster.players:
            raise unknown(f"policy in {setting}", policy, roster.players)
        self._actor = (roster.players[policy] if policy else roster.learning[0]).index
        self._sides = rival_sides(roster.config, roster.seats)
        self.has_opponents = (len(roster.players) > 1 or roster.matchmaker is not None) and len(self._sides) > 1

    def results(self, episodes: Episodes) -> dict[str, np.ndarray]:
        return episodes.of(self._actor, self._sides)


class CurriculumCallback(Callback):
    """Moves through a curriculum's phases. Only episodes that began in a phase are evidence about it."""

    state_key = "Phases"

    def __init__(self, curriculum: Curriculum, stage: Stage, trainee: _Trainee, learners: list[Learner]) -> None:
        self.curriculum, self._stage, self._trainee = curriculum, stage, trainee
        #: For each learner, its own schedules and then those of each phase.
        self._schedules = [(learner, [learner.settings.schedules()]) for learner in learners]
        self.phase = 0
        #: The tick at which the phase began. A world that was reset in that very tick had not yet heard of it.
        self._since = -1
        self._results: deque[float] = deque(maxlen=curriculum.episodes)
        self._measurable = False

    def on_start(self, trainer: TrainerView) -> None:
        curriculum = self.curriculum
        if curriculum.metric == "win_rate" and not self._trainee.has_opponents:
            raise UsageError(
                f"The curriculum's metric win_rate needs opponents, and this run of {self._stage.name} has none. "
                "Use success_rate or mean_return."
            )
        for index, phase in enumerate(curriculum.phases):
            try:
                for name, value in phase.env.items():
                    self._stage.control(name, value, worlds=[])  # checks the name, and changes nothing
                _require_schedules(phase.settings, [learner for learner, _ in self._schedules])
                for learner, schedules in self._schedules:
                    schedules.append(schedules[-1] | phase.schedules(learner.settings))
            except UsageError as error:
                raise SettingError(f"curriculum.phases.{index}", str(error)) from error
        self._enter()

    def is_settled(self) -> bool:
        phases = self.curriculum.phases
        return self.phase == len(phases) - 1 or not any(phase.env for phase in phases)

    def on_episodes(self, trainer: TrainerView, episodes: Episodes) -> None:
        curriculum, phase = self.curriculum, self.curriculum.phases[self.phase]
        played = Episodes(episodes.table[episodes.began > self._since])
        results = self._trainee.results(played)[_RESULTS[curriculum.metric]]
        if curriculum.metric == "win_rate":
            results = results[~np.isnan(results)]  # games against itself
        if not len(results):
            return
        if not self._measurable and np.isnan(results).all():
            raise UsageError(
                f"The curriculum's metric is success_rate, but {self._stage.name} does not report success. "
                'Use mean_return, or end each episode with info["is_success"].'
            )
        self._measurable = True
        self._results.extend((results > 0 if curriculum.metric.endswith("_rate") else results).astype(float).tolist())
        if len(self._results) < curriculum.episodes:
            return
        if phase.promote is not None and curriculum.sign * (self._score() - phase.promote) >= 0:
            self._move(1)
        elif phase.demote is not None and curriculum.sign * (self._score() - phase.demote) < 0:
            self._move(-1)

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

    def _move(self, direction: int) -> None:
        before = self._controls()
        self.phase += direction
        self._since = self._stage.ticks
        self._results.clear()
        named = self.curriculum.phases[max(self.phase, self.phase - direction)].env
        self._enter(unchanged=before.keys() - named.keys())

    def _controls(self) -> dict[str, Any]:
        return {name: value for phase in self.curriculum.phases[: self.phase + 1] for name, value in phase.env.items()}

    def _enter(self, unchanged: set[str] | None = None) -> None:
        for name, value in self._controls().items():
            if name not in (unchanged or ()):
                self._stage.control(name, value)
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

    def __init__(self, settings: Difficulty, stage: Stage, trainee: _Trainee, seed: int) -> None:
        self.settings, self._stage, self._trainee, self._seed = settings, stage, trainee, seed
        self.difficulty = settings.start
        self._measurable = False

    def on_start(self, trainer: TrainerView) -> None:
        try:
            self._apply(list(range(self._stage.count)))
        except UsageError as error:
            raise SettingError("adaptive_difficulty", str(error)) from error

    def is_settled(self) -> bool:
        return self.difficulty >= _NEARLY_HARDEST

    def on_episodes(self, trainer: TrainerView, episodes: Episodes) -> None:
        settings, before = self.settings, self.difficulty
        down = settings.step if settings.step_down is None else settings.step_down
        for outcome in self._outcomes(self._trainee.results(episodes)).tolist():
            change = settings.step if outcome > 0 else -down if outcome < 0 else 0.0
            self.difficulty = min(max(self.difficulty + change, 0.0), 1.0)
        if self.difficulty != before or settings.draw == "below":
            self._apply(episodes.worlds.tolist())

    def metrics(self) -> dict[str, float]:
        return {"curriculum/difficulty": self.difficulty}

    def describe(self) -> list[str]:
        return [f"adaptive {self.settings.name}: {self.difficulty:g}, in steps of {self.settings.step:g}"]

    def state_dict(self) -> dict[str, Any]:
        return {"difficulty": self.difficulty, "measurable": self._measurable}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.difficulty, self._measurable = state["difficulty"], state["measurable"]

    def _outcomes(self, results: dict[str, np.ndarray]) -> np.ndarray:
        """1 for each win, -1 for each loss, and 0 for a draw or a game against itself."""
        if self.settings.win_return is not None:
            return np.where(results["return"] >= self.settings.win_return, 1, -1)
        success = results["success"]
        if self._trainee.has_opponents:
            return np.nan_to_num(np.where(np.isnan(success), results["outcome"], 2 * success - 1))
        if len(success) and not self._measurable:
            if np.isnan(success).all():
                raise UsageError(
                    f"adaptive_difficulty cannot tell a win in {self._stage.name}. Give it a win_return, "
                    'or end each episode with info["is_success"].'
                )
            self._measurable = True
        return np.where(success == 1, 1, -1)

    def _apply(self, worlds: list[int]) -> None:
        """`worlds` are those that need a draw for their next episode."""
        stage, name = self._stage, self.settings.name
        if self.settings.draw == "exact":
            stage.control(name, self.difficulty)
            return
        shares = generator(self._seed, name, stage.ticks).random(len(worlds))
        for world, share in zip(worlds, shares.tolist(), strict=True):
            stage.control(name, share * self.difficulty, [world])
