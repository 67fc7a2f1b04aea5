"""Rating players against each other, on their own or during a run."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from rollick.engine import Engine
from rollick.envs import EnvSettings, make_worlds
from rollick.errors import UsageError
from rollick.settings import Count, Field, Part, Settings
from rollick.tools.standings import Standings
from rollick.tools.tournament import Tournament
from rollick.training.actors import Actor, NetworkActor
from rollick.training.callbacks import Callback
from rollick.training.evaluation.evaluator import USUAL_SEED, worlds_seed
from rollick.training.games.seating import alike, find_sides
from rollick.training.players import MisfitError, Venue, label, make_actor
from rollick.training.settings.players import Patterns, Players

if TYPE_CHECKING:
    from rollick.training.trainer import Trainer

LEARNER = "learner"


class MatchSettings(Settings):
    games: Count = Field(100, gt=0, description="Games for each pair of players.")
    opening: Count = Field(0, description="Random moves at the start of each game.")
    deterministic: bool = Field(True, description="Networks take their best action rather than sampling one.")


class ArenaSettings(MatchSettings, EnvSettings):
    teams: list[Patterns] = Field([], description="Each team's seats, as patterns.")


class ArenaCallbackSettings(MatchSettings):
    players: Players = Field(["random"], min_length=1, description="Whom the learner is rated against.")
    every: Count = Field(100_000, gt=0, description="Steps between tournaments.")


def arena(
    env: Any,
    players: Sequence[Any] | Mapping[str, Any],
    games: int = 100,
    *,
    opening: int = 0,
    deterministic: bool = True,
    seed: int = 0,
    trust: bool = False,
    **settings: Any,
) -> Standings:
    """Let every two of the players meet in `games` games, taking each side in turn.

    A player is "random", "minimax:4", a function or class, a run or checkpoint folder, or a `Policy`; a mapping gives
    them names. Each game begins with `opening` random moves. `settings` are `teams` and those of the environment, such
    as `env_kwargs`.
    """
    match = ArenaSettings(**settings, env=env, games=games, opening=opening, deterministic=deterministic)
    named = _named(players)
    if len(named) < 2:
        raise UsageError("An arena needs two players or more, such as: random minimax:2")
    with closing(make_worlds(match, worlds_seed(seed), count=1, evaluation=True)) as worlds:
        venue, engine = Venue.of(worlds, match.env_kwargs), Engine()
        sides = _sides(venue, match.teams)
        entrants = {name: _enter(name, player, venue, match, engine, trust) for name, player in named.items()}
        standings = Tournament(worlds, sides, entrants, match.opening).play(match.games, seed)
    for_nothing = standings.games - round(standings.evidence.sum() / 2)
    if for_nothing > standings.games / 4:
        warnings.warn(
            f"{for_nothing:,} of {standings.games:,} games repeated another move for move, and add nothing to the "
            "ratings. For narrower intervals, vary the games with --opening or --sample.",
            stacklevel=2,
        )
    return standings


class ArenaCallback(Callback):
    """Rates a run's policies against fixed players, in the same games each time, and reports under `arena/`."""

    state_key = "ArenaCallback"

    def __init__(self, **options: Any) -> None:
        self.settings = ArenaCallbackSettings(**options)
        self.every = self.settings.every
        self._tournament: Tournament | None = None

    def on_start(self, trainer: "Trainer") -> None:
        run, match, engine = trainer.config.run, self.settings, Engine(trainer.config.run.engine)
        worlds = make_worlds(run, worlds_seed(), count=1, evaluation=True, first_index=run.n_envs)
        try:
            venue = Venue.of(worlds, run.env_kwargs)
            sides = _sides(venue, run.teams)
            policies = {seat: player.policy for player in trainer.roster.players.values() for seat in player.seats}
            explore = not match.deterministic
            own: list[Actor | None] = [
                None if (policy := policies[index]) is None else NetworkActor(LEARNER, policy, seat, engine, explore)
                for index, seat in enumerate(worlds.seats)
            ]
            others = {name: _enter(name, each, venue, match, engine) for name, each in _named(match.players).items()}
            self._tournament = Tournament(worlds, sides, {LEARNER: own, **others}, match.opening)
        except BaseException:
            worlds.close()
            raise

    def on_interval(self, trainer: "Trainer") -> None:
        assert self._tournament is not None
        standings = self._tournament.play(self.settings.games, USUAL_SEED)
        own = standings.to_data()["players"][LEARNER]
        metrics = {name: own[name] for name in ("elo", "elo_low", "elo_high")}
        metrics |= {f"score/{name}": record["score"] for name, record in own["against"].items()}
        trainer.log({f"arena/{name}": value for name, value in metrics.items()})

    def on_close(self, trainer: "Trainer") -> None:
        if self._tournament is not None:
            self._tournament.worlds.close()
            self._tournament = None


def _named(players: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(players, Mapping):
        return dict(players)
    players = [players] if isinstance(players, str | Part) else players
    labels = [label(player) for player in players]
    return {
        name if labels.count(name) == 1 else f"{name} #{labels[: index + 1].count(name)}": player
        for index, (name, player) in enumerate(zip(labels, players, strict=True))
    }


def _sides(venue: Venue, teams: Sequence[Sequence[str]]) -> list[list[int]]:
    sides = find_sides(teams, list(venue.seats), alike(venue.seats))
    if len(sides) < 2:
        raise UsageError(f"An arena needs two sides or more, and {venue.name} has one. Use `rollick evaluate`.")
    return sides


def _enter(
    name: str, player: Any, venue: Venue, match: MatchSettings, engine: Engine, trust: bool = False
) -> list[Actor | None]:
    """A player's actor for each seat that it fits."""
    actors: list[Actor | None] = []
    for seat in range(len(venue.seats)):
        try:
            explore = not match.deterministic
            actors.append(make_actor(player, venue, seat, name=name, explore=explore, engine=engine, trust=trust))
        except MisfitError:
            if seat == len(venue.seats) - 1 and not any(actors):
                raise
            actors.append(None)
    return actors
