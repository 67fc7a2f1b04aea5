"""The settings of curricula."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from rollick.algorithms import Algorithm
from rollick.errors import UsageError
from rollick.settings import Count, Field, Schedule, Settings, supplied_in_python, to_data
from rollick.settings.messages import SettingError


def _as_saved(values: dict[str, Any]) -> Any:
    """Environments keep these values in their saved state, and must get the same after a resume."""
    if objects := supplied_in_python(data := to_data(values)):
        raise UsageError(f"{objects[0]} cannot be saved with the run. Give numbers, text, lists or mappings.")
    return data


class Phase(Settings):
    """One stage of a curriculum. What it does not name stays as the phases before it left it."""

    env: Annotated[dict[str, Any], AfterValidator(_as_saved)] = Field(
        {}, description="Attributes to set, or methods to call with one value, by name."
    )
    settings: dict[str, Any] = Field({}, description="Settings that can follow a schedule, such as gamma.")
    promote: float | None = Field(None, description="Go on to the next phase when the metric reaches this.")
    demote: float | None = Field(None, description="Go back to the phase before when the metric is worse than this.")

    def schedules(self, algorithm: Algorithm) -> dict[str, Schedule]:
        """Those of its settings that an algorithm has, checked as the algorithm's own are."""
        own = {name: value for name, value in self.settings.items() if name in algorithm.schedules()}
        changed = type(algorithm)(**dict(algorithm) | own).schedules()
        if missing := own.keys() - changed.keys():
            raise UsageError(f"A phase cannot turn {min(missing)} off. Give it a number or a schedule.")
        return {name: changed[name] for name in own}


class Curriculum(Settings):
    """Phases, and the measure of when to move between them."""

    phases: list[Phase] = Field(min_length=1, description="The phases in order. A run begins in the first.")
    metric: Literal["mean_return", "mean_length", "success_rate", "win_rate"] = Field(
        "mean_return", description="What thresholds are compared with."
    )
    better: Literal["higher", "lower"] = Field("higher", description="Which way the metric improves.")
    episodes: Count = Field(100, gt=0, description="The metric is the mean of this many of a phase's latest episodes.")
    policy: str | None = Field(None, description="Whose episodes count, if not the first learner's.")

    @property
    def sign(self) -> int:
        return 1 if self.better == "higher" else -1

    @model_validator(mode="after")
    def _every_move_is_possible(self) -> Self:
        known: set[str] = set()
        for index, phase in enumerate(self.phases):
            if problem := self._problem(index, phase, known):
                raise SettingError(f"phases.{index}", problem)
            known |= phase.env.keys()
        return self

    def _problem(self, index: int, phase: Phase, known: set[str]) -> str | None:
        last = index == len(self.phases) - 1
        if phase.promote is None and not last:
            return "Give it a threshold as promote, or the phases after it are never reached."
        if phase.promote is not None and last:
            return "The last phase has none to be promoted to. Leave promote out."
        if phase.demote is not None and index == 0:
            return "The first phase has none to be demoted to. Leave demote out."
        if phase.demote is not None and (new := sorted(phase.env.keys() - known)):
            return f"A demotion could not undo {new[0]!r}. Give it a value in an earlier phase too."
        if phase.promote is not None and phase.demote is not None and self.sign * (phase.demote - phase.promote) > 0:
            return f"demote is better than promote, where {self.better} is better. Swap them."
        if self.metric.endswith("_rate") and not all(0 <= (each or 0) <= 1 for each in (phase.promote, phase.demote)):
            return f"{self.metric} is a share. Give thresholds from 0 to 1."
        return None


class Difficulty(Settings):
    """A difficulty from 0 to 1 that follows the wins and losses (Justesen et al. 2018)."""

    name: str = Field("difficulty", description="The attribute to set, or the method to call, with the difficulty.")
    start: float = Field(0.0, ge=0, le=1, description="The first difficulty.")
    step: float = Field(0.01, gt=0, le=1, description="How far a win raises it.")
    step_down: float | None = Field(None, ge=0, le=1, description="How far a loss lowers it, if not by step.")
    win_return: float | None = Field(
        None,
        description="The return that counts as a win. By default a win is a success that the environment reports, "
        "or else a game that was won.",
    )
    draw: Literal["exact", "below"] = Field(
        "exact", description="Play each episode at the difficulty, or at a uniform draw from 0 up to it."
    )
    policy: str | None = Field(None, description="Whose wins count, if not the first learner's.")


def _as_curriculum(value: Any) -> Any:
    return {"phases": value} if isinstance(value, list | tuple) else value


def _as_difficulty(value: Any) -> Any:
    if isinstance(value, bool):
        return {} if value else None
    if not isinstance(value, str | Mapping | Difficulty | None):
        raise UsageError(f"Expected true, an attribute's name, or options such as {{step: 0.002}}, not {value!r}.")
    return {"name": value} if isinstance(value, str) else value


class CurriculumSettings(Settings):
    """How the environment changes during a run."""

    curriculum: Annotated[Curriculum | None, BeforeValidator(_as_curriculum)] = Field(
        None, description="Phases that change the environment and settings as a metric passes thresholds."
    )
    adaptive_difficulty: Annotated[Difficulty | None, BeforeValidator(_as_difficulty)] = Field(
        None, description="Raise a difficulty after each win and lower it after each loss: true, a name, or options."
    )

    @model_validator(mode="after")
    def _one_hand_on_the_difficulty(self) -> Self:
        phases, adaptive = self.curriculum.phases if self.curriculum else [], self.adaptive_difficulty
        if adaptive and any(adaptive.name in phase.env for phase in phases):
            raise UsageError(f"curriculum and adaptive_difficulty both set {adaptive.name!r}. Leave it to one of them.")
        return self
