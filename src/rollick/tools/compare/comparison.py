"""The result of a comparison: scores, paired differences, and what they mean."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from rollick.evaluation.statistics import CONFIDENCE, Estimate, estimate, probability_of_improvement
from rollick.loading.run import PathLike
from rollick.runs import atomic_write, strict_json
from rollick.runs.tables import write_csv
from rollick.text import counted, number, span, suffix_of
from rollick.tools.compare.picture import draw

FORMATS = (".csv", ".json", ".png", ".svg")
_ERRORS_TO_TELL = 2.8  # a difference of this many standard errors is found four times in five
_MOST_EPISODES, _MOST_SEEDS = 1_000_000, 1000


@dataclass(frozen=True)
class Difference:
    """How far one player is ahead of another, on the same episodes."""

    player: str
    rival: str
    lead: Estimate
    #: The chance that a seed of the player outscores one of the rival. With one seed each it is None.
    probability_of_improvement: float | None
    #: If it is too close to tell: about how many episodes, and seeds of each, would tell a lead as large as this one.
    episodes_needed: int | None = None
    seeds_needed: int | None = None

    @property
    def verdict(self) -> Literal["better", "worse", "too close to tell"]:
        """What the interval of the lead says of the player."""
        return "better" if self.lead.low > 0 else "worse" if self.lead.high < 0 else "too close to tell"

    def __str__(self) -> str:
        lead, pair = self.lead, f"{self.player} and {self.rival}"
        if self.verdict != "too close to tell":
            ends = sorted((abs(lead.low), abs(lead.high)))
            return f"{self.player} is {self.verdict} than {self.rival}, by {number(abs(lead.value))} ({span(*ends)})."
        if lead.low == lead.high:
            return f"{pair} scored the same in every episode."
        needs = [
            counted(count, noun)
            for count, noun in ((self.episodes_needed, "episode"), (self.seeds_needed, "seed"))
            if count
        ]
        advice = f"About {' and '.join(needs)} in all would tell." if needs else "Any difference is too small to find."
        return f"{pair} are too close to tell: {number(lead.value)} ({span(lead.low, lead.high)}). {advice}"


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. As text it is a sentence for each of the `differences`."""

    task: str
    #: Each player's return with each of its seeds in each episode. [seeds, episodes]
    returns: dict[str, np.ndarray]
    #: For each player that is a run, the settings in which the runs differ.
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    is_game: bool = False
    #: Whether the players are put in order of their scores, rather than as they were given.
    ranked: bool = False
    notes: list[str] = field(default_factory=list)

    @cached_property
    def scores(self) -> dict[str, Estimate]:
        """Each player's mean return, or over seeds the interquartile mean of those, with its 95% interval."""
        scores = {name: estimate(returns, is_game=self.is_game) for name, returns in self.returns.items()}
        return dict(sorted(scores.items(), key=lambda item: -item[1].value)) if self.ranked else scores

    @cached_property
    def differences(self) -> list[Difference]:
        """The first player's lead over each of the others."""
        first, *others = self.scores
        return [self.difference(first, other) for other in others]

    def difference(self, player: str, rival: str) -> Difference:
        """Any player's lead over any other."""
        own, other = self.returns[player], self.returns[rival]
        # The best of many is partly the luckiest, so then the intervals hold for all pairs at once (Bonferroni).
        pairs = math.comb(len(self.returns), 2) if self.ranked else 1
        lead = estimate(own, other, is_game=self.is_game, confidence=1 - (1 - CONFIDENCE) / pairs)
        seeds = max(len(own), len(other))
        chance = probability_of_improvement(own.mean(1), other.mean(1)) if seeds > 1 else None
        is_told = lead.low > 0 or lead.high < 0
        return Difference(player, rival, lead, chance, *(() if is_told else _needed(lead, own.shape[1], seeds)))

    def rows(self) -> list[dict[str, Any]]:
        """A row for each player. `lead` is the first player's over it."""
        rows = {
            name: {"player": name, "seeds": len(self.returns[name]), "episodes": self.returns[name].shape[1]}
            | {"score": score.value, "score_low": score.low, "score_high": score.high}
            for name, score in self.scores.items()
        }
        for each in self.differences:
            rows[each.rival] |= {"lead": each.lead.value, "lead_low": each.lead.low, "lead_high": each.lead.high}
            for key in ("verdict", "probability_of_improvement", "episodes_needed", "seeds_needed"):
                rows[each.rival][key] = getattr(each, key)
        return list(rows.values())

    def to_data(self) -> dict[str, Any]:
        """The rows with each player's `settings` and `returns`, and the sentences, as JSON values."""
        players = [
            row | {"settings": self.settings.get(name, {}), "returns": self.returns[name].tolist()}
            for name, row in zip(self.scores, self.rows(), strict=True)
        ]
        return {"task": self.task, "players": players, "sentences": str(self).splitlines()}

    def save(self, path: PathLike) -> None:
        """Write it as .csv or .json, or draw it as .png or .svg."""
        suffix = suffix_of(path, "a comparison", FORMATS)
        if suffix == ".csv":
            settings = [self.settings.get(name, {}) for name in self.scores]
            named = [{f"settings.{key}": value for key, value in own.items()} for own in settings]
            write_csv(path, [row | own for row, own in zip(self.rows(), named, strict=True)])
            return
        with atomic_write(path) as temporary:
            if suffix == ".json":
                temporary.write_text(strict_json(self.to_data(), indent=2) + "\n")
            else:
                leads = {each.rival: each.lead for each in self.differences}
                temporary.write_bytes(draw(self.task, self.returns, self.scores, leads, suffix[1:]))

    def __str__(self) -> str:
        return "\n".join([*map(str, self.differences), *self.notes])


def _needed(lead: Estimate, episodes: int, seeds: int) -> tuple[int | None, int | None]:
    """The episodes and seeds that would shrink the variance enough. What is small enough already is left as it is."""
    if episodes < 2:
        return 10, None
    room = (lead.value / _ERRORS_TO_TELL) ** 2
    if not room:
        return None, None
    by_episodes, by_seeds = lead.episode_variance, lead.seed_variance
    # With few of either the interval is wide for that reason alone, so at least half as many again are asked for.
    more_episodes = max(by_episodes / max(room - by_seeds, room / 2), 1.5) * episodes
    more_seeds = max(by_seeds / max(room - by_episodes, room / 2), 1.5) * seeds
    if more_episodes > _MOST_EPISODES or more_seeds > _MOST_SEEDS:
        return None, None
    enough = min(room / 2, max(by_episodes, by_seeds))
    return (
        _rounded_up(more_episodes) if by_episodes >= enough else None,
        _rounded_up(more_seeds) if by_seeds >= enough else None,
    )


def _rounded_up(count: float) -> int:
    unit = 10 ** max(int(math.log10(count)) - 1, 0)
    return math.ceil(count / unit) * unit
