"""Settings about who plays: which seats a policy takes, and how seats relate."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from rollick.envs.hierarchy import HierarchySettings
from rollick.envs.settings import as_list
from rollick.errors import UsageError
from rollick.loading.transfer import path_as_text
from rollick.settings import Count, Field, Part, Settings, UnitScheduled


def _switched(value: Any) -> Any:
    """`true` is a group of settings with its defaults, and `false` is none."""
    return ({} if value else None) if isinstance(value, bool) else value


Patterns = Annotated[list[str], BeforeValidator(as_list)]
Players = Annotated[list[Annotated[Part, BeforeValidator(path_as_text)]], BeforeValidator(as_list)]


class SeatSettings(Settings):
    """What only a named policy has."""

    seats: str | list[str] | Part | None = Field(
        None,
        union_mode="left_to_right",
        description="Patterns such as 'adversary_*', or a function that says whether a seat's name is its own. "
        "The default is the seat of its own name, or else all that no other policy takes.",
    )
    scripted: Annotated[Part | None, BeforeValidator(path_as_text)] = Field(
        None, description="Play by a rule: random, minimax:DEPTH, or your own function or class."
    )
    frozen: bool = Field(False, description="Play without learning, as a rule with weights from init_from.")
    deterministic: bool = Field(False, description="A frozen policy takes its best action rather than sampling one.")

    @model_validator(mode="after")
    def _has_one_role(self) -> Self:
        if self.deterministic and not (self.frozen or self.scripted):
            raise UsageError("A policy that learns must explore. Add frozen: true, or leave deterministic out.")
        return self

    @property
    def learns(self) -> bool:
        return not self.frozen and self.scripted is None


class SelfPlaySettings(Settings):
    """Whom the learner meets in self-play."""

    mirror: float = Field(0.5, ge=0, le=1, description="The share of games in which the learner plays every seat.")
    opponents: Players = Field([], description="Fixed opponents: scripted players or run folders.")
    opponent_share: float = Field(
        0.2, ge=0, le=1, description="The share of games against those, and the ladder's. Snapshots get the rest."
    )
    snapshot_every: Count = Field(100_000, description="Steps between snapshots; 0 takes them by win_rate alone.")
    win_rate: float | None = Field(None, ge=0, le=1, description="Also take a snapshot on winning this share of games.")
    win_rate_rise: float = Field(0.0, ge=0, le=1, description="What is added to that bar each time that it is passed.")
    win_rate_limit: float = Field(0.95, ge=0, le=1, description="The bar rises no higher than this.")
    games: Count = Field(200, gt=0, description="The least number of games that a win rate is judged on.")
    min_gap: Count = Field(0, description="The least number of steps between two snapshots.")
    window: Count = Field(10, gt=0, description="How many of the latest snapshots the pool holds.")
    draw: Literal["latest", "uniform", "hard"] = Field(
        "uniform", description="Which snapshots play. hard favours those that the learner does worst against."
    )
    at_once: Count = Field(2, gt=0, description="Snapshots drawn at each swap. Fewer make larger, faster batches.")
    swap_every: Count = Field(10_000, gt=0, description="Steps between draws. A game under way keeps its players.")
    eval_opponents: Players = Field([], description="Whom an evaluation plays, if not the fixed opponents or random.")

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.win_rate is None and self.win_rate_rise:
            raise UsageError("win_rate_rise has no bar to raise. Set win_rate too.")
        if self.opponents and self.mirror + self.opponent_share > 1 + 1e-9:
            raise UsageError("mirror and opponent_share add up to more than all the games. Lower one of them.")
        return self


class LadderSettings(Settings):
    """Opponents that are met one after another."""

    rungs: Players = Field(
        ["random", *(f"minimax:{depth}" for depth in range(1, 7))],
        min_length=1,
        description="The opponents, weakest first.",
    )
    score: float = Field(0.6, ge=0, le=1, description="The score that beats a rung. A win is 1 and a draw a half.")
    games: Count = Field(200, gt=0, description="The least number of games that the score is judged on.")
    check_every: Count = Field(10_000, gt=0, description="Steps between checks.")


class GameSettings(Settings):
    """Settings for environments with several seats."""

    teams: list[Patterns] = Field(
        [], description="Each team's seats, as patterns. The default is a team for each policy, if there are several."
    )
    team_spirit: UnitScheduled = Field(
        0.0, description="What a seat learns from: its own reward (0), its team's mean (1) or a mixture."
    )
    linger: bool = Field(
        False, description="A seat that dies keeps its share of its team's rewards until the game ends."
    )
    self_play: Annotated[SelfPlaySettings | None, BeforeValidator(_switched)] = Field(
        None, description="Play against earlier selves: true, or its options."
    )
    ladder: Annotated[LadderSettings | None, BeforeValidator(_switched)] = Field(
        None, description="Play against ever stronger opponents: true, or its options."
    )
    hierarchy: HierarchySettings | None = Field(None, description="Let a manager set goals or pick skills.")

    @property
    def shares(self) -> tuple[float, float, float]:
        """Of games against the learners themselves, against fixed opponents and against snapshots."""
        if self.self_play is None:
            return 0.0, 1.0, 0.0
        fixed = self.self_play.opponent_share if self.self_play.opponents or self.ladder else 0.0
        mirror = min(self.self_play.mirror, 1 - fixed)
        return mirror, fixed, round(1 - mirror - fixed, 9)

    @model_validator(mode="after")
    def _opponents_move_on(self) -> Self:
        _, fixed, pooled = self.shares
        if self.ladder and not fixed:
            raise UsageError("With self_play.opponent_share=0 the ladder is never played. Raise it.")
        if self.self_play and pooled and not self.self_play.snapshot_every and self.self_play.win_rate is None:
            raise UsageError(
                f"With self_play.snapshot_every=0 no snapshot is taken, and {pooled:.0%} of the games would stay "
                "against the untrained policy. Give self_play.win_rate, or mirror=1."
            )
        return self
