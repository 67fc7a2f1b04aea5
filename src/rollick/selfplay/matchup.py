"""Opponents take the learners' seats on every side but one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rollick.collector.actor import Actor
from rollick.config.config import Config
from rollick.engine import Engine
from rollick.errors import UsageError
from rollick.players.assignment import assign_seats, by_seat, find_sides
from rollick.players.make import GameSpec, actor_state, label, make_actor, restore_actor
from rollick.seeds import derive
from rollick.selfplay.ratings import AVERAGE
from rollick.settings import Part
from rollick.spaces import Seat


def rival_sides(config: Config, seats: Mapping[str, Seat]) -> list[list[int]]:
    """The sides between which a run's games are won and lost. The seats of a hierarchy are not rivals."""
    run, assigned = config.run, assign_seats(config, seats).values()
    if run.hierarchy:
        return []
    sides = find_sides(run.teams, list(seats), (own for _, own in assigned))
    learning = {seat for player, own in assigned if player.settings.learns for seat in own}
    return [side for side in sides if learning.intersection(side) or not (run.self_play or run.ladder)]


@dataclass(eq=False)
class Opponent:
    """A fixed player, a rung of the ladder or a snapshot, with the learners' record against it."""

    name: str
    #: Its stand-in for each learner, and that actor's index, by the learner's index.
    actors: dict[int, Actor]
    indices: dict[int, int] = field(default_factory=dict)
    rating: float = AVERAGE
    #: The learners' recent score against it.
    score: float = 0.5
    #: Their wins, draws and losses that have not been looked at yet.
    results: np.ndarray = field(default_factory=lambda: np.zeros(3, np.int64))

    def join(self, add: Callable[[Actor], int]) -> None:
        self.indices = {learner: add(actor) for learner, actor in self.actors.items()}

    def state_dict(self) -> dict[str, Any]:
        record = {"name": self.name, "rating": self.rating, "score": self.score, "results": self.results.copy()}
        return record | {"actors": [actor_state(actor) for actor in self.actors.values()]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.name, self.rating, self.score = state["name"], state["rating"], state["score"]
        self.results[:] = state["results"]
        for actor, saved in zip(self.actors.values(), state["actors"], strict=True):
            restore_actor(actor, saved)


class Matchup:
    """The game of a run with self-play or a ladder: its sides, and how opponents stand in for its learners."""

    def __init__(self, config: Config, game_spec: GameSpec, engine: Engine) -> None:
        setting, assigned = "self_play" if config.run.self_play else "ladder", assign_seats(config, game_spec.seats)
        self.engine, self._game_spec, self._trust = engine, game_spec, config.trust
        self._learners = {index: name for index, name in enumerate(assigned) if assigned[name][0].settings.learns}
        #: The line-up with no opponent.
        self._own = by_seat(seats for _, seats in assigned.values())
        self.sides = rival_sides(config, game_spec.seats)
        if len(self.sides) < 2:
            raise UsageError(
                f"{setting} needs policies that learn on two sides or more, and in this {game_spec.name} run they are "
                f"all on one. Set {setting}=false, or change the policies or teams."
            )

    def make_opponents(self, players: Sequence[Part], seed: int, stream: str) -> list[Opponent]:
        return [self._make_opponent(player, derive(seed, stream, index)) for index, player in enumerate(players)]

    def lineups(self, opponent: Opponent | None) -> list[list[int]]:
        """A line-up for each side that the learners can take."""
        stand_ins = {} if opponent is None else opponent.indices
        return [
            [actor if seat in side else stand_ins.get(actor, actor) for seat, actor in enumerate(self._own)]
            for side in self.sides
        ]

    def _make_opponent(self, player: Part, seed: int) -> Opponent:
        name, actors = label(player), {}
        for index, learner in self._learners.items():
            actors[index] = make_actor(
                player,
                self._game_spec,
                self._own.index(index),
                name=name if len(self._learners) == 1 else f"{name} as {learner}",
                seed=derive(seed, learner),
                deterministic=False,  # A network that never samples would play one game again and again.
                engine=self.engine,
                trust=self._trust,
            )
        return Opponent(name, actors)
