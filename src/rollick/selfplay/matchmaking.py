"""Self-play and the ladder: who meets the learners next, and how the games went."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rollick.collector.collector import Collector
from rollick.collector.episodes import Episodes, outcomes
from rollick.config.players import GameSettings
from rollick.engine import Engine
from rollick.policies import Policy
from rollick.seeds import derive, generator
from rollick.selfplay.ladder import Ladder
from rollick.selfplay.matchup import Matchup, Opponent
from rollick.selfplay.pool import Pool
from rollick.selfplay.ratings import score_of
from rollick.settings import Part
from rollick.training.callbacks import Callback

if TYPE_CHECKING:
    from rollick.training.trainer import Trainer

_PAIRINGS = 100  # in the table of line-ups, so shares are kept to a hundredth
_MEMORY = 100  # how many games an opponent's earlier score counts for
_FOLD_AFTER = 256


class Matchmaker(Callback):
    """Sets the collector's line-ups. `learners` are the policies that learn, by their index in it."""

    state_key = "Matchmaker"

    def __init__(
        self,
        settings: GameSettings,
        matchup: Matchup,
        learners: Mapping[int, Policy],
        engine: Engine,
        seed: int,
        trust: bool,
    ) -> None:
        self.matchup, self._self_play, self._shares = matchup, settings.self_play, settings.shares
        self._learners, self._engine, self._seed = learners, engine, seed
        self._rng = generator(seed, "draws")

        def make_opponent(kind: str, players: list[Part]) -> list[Opponent]:
            return [
                matchup.make_opponent(player, derive(seed, kind, index), True, engine, trust)
                for index, player in enumerate(players)
            ]

        self_play, ladder = settings.self_play, settings.ladder
        self.fixed = make_opponent("fixed", self_play.opponents if self_play else [])
        self.ladder = Ladder(ladder, make_opponent("rung", ladder.rungs)) if ladder else None
        self.pool: Pool | None = None
        intervals = [self_play.swap_every, self_play.snapshot_every] if self_play else []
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
            self.pool = Pool(self._self_play, self._learners, collector, self._engine, self._seed)
        self._swap(0)

    def on_start(self, trainer: "Trainer") -> None:
        trainer.reporter.unsettled.append(self._is_changing)

    def on_episodes(self, trainer: "Trainer", episodes: Episodes) -> None:
        self._waiting.append(episodes)
        if len(self._waiting) >= _FOLD_AFTER:
            self._fold()

    def on_interval(self, trainer: "Trainer") -> None:
        self._fold()
        steps, others, changed = trainer.steps, self._standing(), False
        if self.ladder is not None and self.ladder.review(steps):
            trainer.log({"ladder/beaten": len(self.ladder.beaten)})
            changed = True
            if trainer.path is not None:
                trainer.save(milestone=True)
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

    def _is_changing(self) -> bool:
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
        self._collector.set_lineups(np.array([self.matchup.lineups(opponent) for opponent in met])[chosen])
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
        contested = met >= 0
        outcome = outcomes(
            episodes.returns[contested], self.matchup.sides, np.isin(actors[contested], list(self._learners))
        )
        counts = np.bincount(3 * met[contested] + 1 - outcome.astype(np.int64), minlength=3 * len(opponents))
        for opponent, results in zip(opponents, counts.reshape(-1, 3), strict=True):
            opponent.results += results
