"""The snapshots of self-play: when to take one, how strong each is, and which of them play."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rollick.collector.actor import Actor
from rollick.collector.collector import Collector
from rollick.config.players import SelfPlaySettings
from rollick.engine import Engine
from rollick.players.make import frozen_copy
from rollick.players.network import NetworkActor
from rollick.policies import Policy
from rollick.seeds import derive
from rollick.selfplay.matchup import Opponent
from rollick.selfplay.ratings import AVERAGE, updated

_LEAST_WEIGHT = 0.01  # so that a beaten snapshot is still checked on now and then


class Pool:
    """Frozen copies of the `learners`, which are given by their index in the collector. The first is made at once.

    An actor's programs are slow to record, so a snapshot that has left the window lends its place to a new one, once
    no game seats it any more.
    """

    def __init__(
        self,
        settings: SelfPlaySettings,
        learners: Mapping[int, Policy],
        collector: Collector,
        engine: Engine,
        seed: int,
    ) -> None:
        self.settings = settings
        self.places: list[Opponent] = []
        #: The snapshots in the window, oldest first.
        self.members: list[Opponent] = []
        self.rating, self.taken, self.taken_at = AVERAGE, 0, 0
        #: The win rate that earns the next snapshot, and the latest that was measured.
        self.bar = settings.win_rate
        self.win_rate: float | None = None
        self._results = np.zeros(3, np.int64)
        self._learners, self._collector, self._engine, self._seed = learners, collector, engine, seed
        self.snapshot(0)

    def review(self, steps: int, others: list[Opponent]) -> bool:
        """Take in the results against snapshots and `others`. Returns whether that led to a new snapshot."""
        settings = self.settings
        results = np.stack([place.results for place in self.places])
        self.rating = updated(self.rating, np.array([place.rating for place in self.places]), results)
        self._results += sum(opponent.results for opponent in (*self.places, *others))
        passed = False
        if self._results.sum() >= settings.games:
            self.win_rate = win_rate = float(self._results[0] / self._results.sum())
            self._results[:] = 0
            passed = self.bar is not None and win_rate >= self.bar
        every = settings.snapshot_every
        due = every and steps // every > self.taken_at // every
        if not (passed or due) or steps - self.taken_at < settings.min_gap:
            return False
        if passed and self.bar is not None:
            self.bar = max(self.bar, min(self.bar + settings.win_rate_rise, settings.win_rate_limit))
        self.snapshot(steps)
        return True

    def snapshot(self, steps: int) -> None:
        self.members = self.members[max(len(self.members) + 1 - self.settings.window, 0) :]
        place = next((place for place in self.places if self._is_free(place)), None) or self._add_place()
        for index, actor in place.actors.items():
            assert isinstance(actor, NetworkActor)
            actor.policy.load_state_dict(self._learners[index].state_dict())
            actor.policy.noise.reseed(derive(self._seed, "snapshot", self.taken, index))
        place.name, place.rating, place.score, place.results[:] = f"step {steps}", self.rating, 0.5, 0
        self.members.append(place)
        self.taken, self.taken_at, self._results[:] = self.taken + 1, steps, 0

    def draw(self, rng: np.random.Generator) -> list[Opponent]:
        """The snapshots that play until the next swap. `hard` is prioritised self-play (Vinyals et al. 2019)."""
        settings, members = self.settings, self.members
        if settings.draw == "latest":
            return members[-1:]
        weights = np.array([(1 - member.score) ** 2 + _LEAST_WEIGHT for member in members])
        chances = weights / weights.sum() if settings.draw == "hard" else None
        return [members[index] for index in rng.choice(len(members), settings.at_once, p=chances)]

    def metrics(self) -> dict[str, float]:
        metrics = {"elo": self.rating, "snapshots": self.taken, "win_rate": self.win_rate, "bar": self.bar}
        return {name: value for name, value in metrics.items() if value is not None}

    def state_dict(self) -> dict[str, Any]:
        return {
            "places": [place.state_dict() for place in self.places],
            "members": [self.places.index(member) for member in self.members],
            "results": self._results.copy(),
            **{name: getattr(self, name) for name in ("rating", "taken", "taken_at", "bar", "win_rate")},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        while len(self.places) < len(state["places"]):
            self._add_place()
        for place, saved in zip(self.places, state["places"], strict=True):
            place.load_state_dict(saved)
        self.members, self._results[:] = [self.places[index] for index in state["members"]], state["results"]
        self.rating, self.taken, self.taken_at = state["rating"], state["taken"], state["taken_at"]
        self.bar, self.win_rate = state["bar"], state["win_rate"]

    def _is_free(self, place: Opponent) -> bool:
        return place not in self.members and not np.isin(self._collector.seated, list(place.indices.values())).any()

    def _add_place(self) -> Opponent:
        actors: dict[int, Actor] = {
            index: NetworkActor("snapshot", frozen_copy(policy, self._seed), policy.seat, self._engine, explore=True)
            for index, policy in self._learners.items()
        }
        self.places.append(place := Opponent("snapshot", actors))
        place.join(self._collector.add)
        return place
