"""Self-play and the ladder: who meets the learners next, and how the games went."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollick.collector.collector import Collector
from rollick.collector.episodes import Episodes, outcomes
from rollick.config.players import GameSettings
from rollick.policies import Policy
from rollick.seeds import generator
from rollick.selfplay.ladder import Ladder
from rollick.selfplay.matchup import Matchup, Opponent
from rollick.selfplay.pool import Pool
from rollick.selfplay.ratings import score_of

_PAIRINGS = 100  # in the table of line-ups, so shares are kept to a hundredth
_MEMORY = 100  # how many games an opponent's earlier score counts for
_FOLD_AFTER = 256


class Matchmaker:
    """Chooses opponents by setting the collector's line-ups. `learners` are the learning policies, by their index."""

    def __init__(self, settings: GameSettings, matchup: Matchup, learners: Mapping[int, Policy], seed: int) -> None:
        self_play, ladder = settings.self_play, settings.ladder
        self._matchup, self._self_play, self._shares = matchup, self_play, settings.shares
        self._learners, self._seed, self._rng = learners, seed, generator(seed, "draws")
        self.fixed = matchup.make_opponents(self_play.opponents if self_play else [], seed, "fixed")
        self.ladder = Ladder(ladder, matchup.make_opponents(ladder.rungs, seed, "rung")) if ladder else None
        self.pool: Pool | None = None
        intervals = [self_play.swap_every, self_play.snapshot_every] if self_play else []
        #: Steps between calls of `review`.
        self.every = min(filter(None, [*intervals, ladder.check_every if ladder else 0]))
        self._waiting: list[Episodes] = []
        self._swapped_at = 0

    @property
    def opponents(self) -> list[Opponent]:
        return [*self.fixed, *(self.ladder.rungs if self.ladder else ()), *(self.pool.places if self.pool else ())]

    def seat(self, collector: Collector) -> None:
        self._collector = collector
        for opponent in self.opponents:
            opponent.join(collector.add)
        if self._self_play is not None:
            self.pool = Pool(self._self_play, self._learners, collector, self._matchup.engine, self._seed)
        self._swap(0)

    def hear(self, episodes: Episodes) -> None:
        self._waiting.append(episodes)
        if len(self._waiting) >= _FOLD_AFTER:
            self._fold()

    def review(self, steps: int) -> bool:
        """Take in the latest results, and choose the next opponents. Returns whether a rung has just been beaten."""
        self._fold()
        others = self._standing()
        changed = climbed = self.ladder is not None and self.ladder.review(steps)
        for opponent in self.opponents:
            if games := int(opponent.results.sum()):
                opponent.score += (score_of(opponent.results) - opponent.score) * games / (games + _MEMORY)
        if self.pool is not None:
            every = self.pool.settings.swap_every
            changed |= self.pool.review(steps, others) or steps // every > self._swapped_at // every
        for opponent in self.opponents:
            opponent.results[:] = 0
        if changed:
            self._swap(steps)
        return climbed

    def metrics(self) -> dict[str, float]:
        metrics = {f"self_play/score/{opponent.name}": opponent.score for opponent in self.fixed}
        for prefix, part in (("self_play", self.pool), ("ladder", self.ladder)):
            metrics |= {} if part is None else {f"{prefix}/{name}": value for name, value in part.metrics().items()}
        return metrics

    def describe(self) -> list[str]:
        lines = [] if self.ladder is None else [f"ladder: {', '.join(rung.name for rung in self.ladder.rungs)}"]
        if self._self_play is not None:
            mirror, fixed, pooled = self._shares
            names = ", ".join([opponent.name for opponent in self.fixed] + ["the ladder"] * bool(self.ladder))
            shares = {"itself": mirror, f"its last {self._self_play.window} snapshots": pooled, names: fixed}
            lines.append("self-play: " + ", ".join(f"{share:.0%} {whom}" for whom, share in shares.items() if share))
        return lines

    def state_dict(self) -> dict[str, Any]:
        self._fold()
        return {
            "rng": self._rng.bit_generator.state,
            "swapped_at": self._swapped_at,
            "fixed": [opponent.state_dict() for opponent in self.fixed],
            "ladder": self.ladder and self.ladder.state_dict(),
            "pool": self.pool and self.pool.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state, self._swapped_at = state["rng"], state["swapped_at"]
        for opponent, saved in zip(self.fixed, state["fixed"], strict=True):
            opponent.load_state_dict(saved)
        for name, part in (("ladder", self.ladder), ("pool", self.pool)):
            if part is not None:
                part.load_state_dict(state[name])

    def is_changing(self) -> bool:
        """Whether the learners' opponents are still to get stronger."""
        mirror, _, pooled = self._shares
        return bool(mirror or pooled or (self.ladder and self.ladder.current is not self.ladder.rungs[-1]))

    def _standing(self) -> list[Opponent]:
        return [*self.fixed, *([self.ladder.current] if self.ladder else ())]

    def _swap(self, steps: int) -> None:
        groups: list[list[Any]] = [[None], self._standing(), self.pool.draw(self._rng) if self.pool else []]
        met = [opponent for group in groups for opponent in group]
        shares = [share / len(group) for group, share in zip(groups, self._shares, strict=True) for _ in group]
        # Evenly spaced draws give each opponent its share of the table to within one place.
        draws = (np.arange(_PAIRINGS) + self._rng.random()) / _PAIRINGS
        chosen = self._rng.permutation(np.searchsorted(np.cumsum(shares)[:-1], draws, side="right"))
        self._collector.set_lineups(np.array([self._matchup.lineups(opponent) for opponent in met])[chosen])
        self._swapped_at = steps

    def _fold(self) -> None:
        """Count the games that have ended, by the environment's own rewards. When this is done changes nothing."""
        if not self._waiting:
            return
        episodes, self._waiting = Episodes.joined(self._waiting), []
        actors, opponents = episodes.actors, self.opponents
        whose = np.full(len(self._collector.actors), -1)
        for number, opponent in enumerate(opponents):
            whose[list(opponent.indices.values())] = number
        met = whose[actors].max(1)
        opposed, own = met >= 0, np.isin(actors, list(self._learners))
        outcome = outcomes(episodes.returns[opposed], self._matchup.sides, own[opposed]).astype(np.int64)
        counts = np.bincount(3 * met[opposed] + 1 - outcome, minlength=3 * len(opponents))
        for opponent, results in zip(opponents, counts.reshape(-1, 3), strict=True):
            opponent.results += results
