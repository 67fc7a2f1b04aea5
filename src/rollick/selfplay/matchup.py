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
        actors = [actor_state(actor) for actor in self.actors.values()]
        return {"name": self.name, "rating": self.rating, "score": self.score, "results": self.results.copy()} | {
            "actors": actors
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.name, self.rating, self.score = state["name"], state["rating"], state["score"]
        self.results[:] = state["results"]
        for actor, saved in zip(self.actors.values(), state["actors"], strict=True):
            restore_actor(actor, saved)


class Matchup:
    """A game in which learners meet opponents. `seats` holds each player's, and `learners` their names by index."""

    def __init__(
        self,
        game_spec: GameSpec,
        seats: Sequence[Sequence[int]],
        learners: Mapping[int, str],
        sides: Sequence[list[int]],
        setting: str,
    ) -> None:
        self.game_spec, self.learners = game_spec, learners
        #: The line-up with no opponent.
        self.own = by_seat(seats)
        self.sides = [side for side in sides if any(self.own[seat] in learners for seat in side)]
        if len(self.sides) < 2:
            raise UsageError(
                f"{setting} needs policies that learn on two sides or more, and in this {game_spec.name} run they are "
                f"all on one. Set {setting}=false, or change the policies or teams."
            )

    def make_opponent(self, player: Part, seed: int, explore: bool, engine: Engine, trust: bool = False) -> Opponent:
        name, actors = label(player), {}
        for index, learner in self.learners.items():
            actors[index] = make_actor(
                player,
                self.game_spec,
                self.own.index(index),
                name=name if len(self.learners) == 1 else f"{name} as {learner}",
                seed=derive(seed, learner),
                explore=explore,
                engine=engine,
                trust=trust,
            )
        return Opponent(name, actors)

    def lineups(self, opponent: Opponent | None) -> list[list[int]]:
        """A line-up for each side that the learners can take."""
        stand_ins = {} if opponent is None else opponent.indices
        return [
            [actor if seat in side else stand_ins.get(actor, actor) for seat, actor in enumerate(self.own)]
            for side in self.sides
        ]
