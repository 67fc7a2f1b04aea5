"""Rating players against each other, on their own or during a run."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from rollick.collector.actor import Actor
from rollick.config.players import Patterns, Players
from rollick.engine import Engine
from rollick.envs import EnvSettings, make_worlds
from rollick.errors import UsageError
from rollick.evaluation.play import USUAL_SEED, worlds_seed
from rollick.players.assignment import alike, find_sides
from rollick.players.make import GameSpec, MisfitError, label, make_actor
from rollick.players.network import NetworkActor
from rollick.search.lookahead import SearchBudget, with_search
from rollick.settings import Count, Field, Part, Settings
from rollick.tools.arena.standings import Standings
from rollick.tools.arena.tournament import Tournament
from rollick.training.callbacks import Callback, TrainerView

LEARNER = "learner"


class MatchSettings(Settings):
    games: Count = Field(100, gt=0, description="Games for each pair of players.")
    opening: Count = Field(0, description="Random moves at the start of each game.")
    deterministic: bool | None = Field(
        None, description="Whether networks take their best action. By default only those that play by chance do not."
    )


class ArenaSettings(MatchSettings, SearchBudget, EnvSettings):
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
    deterministic: bool | None = None,
    seed: int = USUAL_SEED,
    trust: bool = False,
    **settings: Any,
) -> Standings:
    """Let every two of the players meet in `games` games, taking each side in turn.

    A player is "random", "minimax:4", a function or class, a run or checkpoint folder, or a `Policy`; a mapping gives
    them names. Each game begins with `opening` random moves. `settings` are `teams`, the `simulations` or
    `move_time` of every network's search, and those of the environment, such as `env_kwargs`.
    """
    match = ArenaSettings(**settings, env=env, games=games, opening=opening, deterministic=deterministic)
    named = _named(players)
    if len(named) < 2:
        raise UsageError("An arena needs two players or more, such as: random minimax:2")
    with closing(make_worlds(match, worlds_seed(seed), count=1, evaluation=True)) as worlds:
        game_spec = GameSpec.of(worlds, match.env_kwargs)
        sides, entrants = _sides(game_spec, match.teams), _entrants(named, game_spec, match, Engine(), trust)
        for actor in itertools.chain(*entrants.values()):
            if isinstance(actor, NetworkActor):
                with_search(actor.policy, match.simulations, match.move_time)
        standings = Tournament(worlds, sides, entrants, match.opening).play(match.games, seed)
    repeats = standings.games - round(standings.evidence.sum() / 2)
    if repeats > standings.games / 4:
        warnings.warn(
            f"{repeats:,} of {standings.games:,} games repeated another move for move, and add nothing to the "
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

    def on_start(self, trainer: TrainerView) -> None:
        run, match, engine = trainer.config.run, self.settings, Engine(trainer.config.run.engine)
        worlds = make_worlds(run, worlds_seed(), count=1, evaluation=True, first_index=run.n_envs)
        try:
            game_spec = GameSpec.of(worlds, run.env_kwargs)
            sides = _sides(game_spec, run.teams)
            policies = {seat: player.policy for player in trainer.roster.players.values() for seat in player.seats}
            own: list[Actor | None] = [
                None
                if policy is None
                else NetworkActor(LEARNER, policy, seat, engine, policy.samples(match.deterministic))
                for policy, seat in zip(map(policies.get, range(len(policies))), worlds.seats, strict=True)
            ]
            others = _entrants(_named(match.players), game_spec, match, engine)
            self._tournament = Tournament(worlds, sides, {LEARNER: own, **others}, match.opening)
        except BaseException:
            worlds.close()
            raise

    def on_interval(self, trainer: TrainerView) -> None:
        assert self._tournament is not None
        standings = self._tournament.play(self.settings.games, USUAL_SEED)
        own = standings.to_data()["players"][LEARNER]
        metrics = {name: own[name] for name in ("elo", "elo_low", "elo_high")}
        metrics |= {f"score/{name}": record["score"] for name, record in own["against"].items()}
        trainer.log({f"arena/{name}": value for name, value in metrics.items()})

    def on_close(self, trainer: TrainerView) -> None:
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


def _sides(game_spec: GameSpec, teams: Sequence[Sequence[str]]) -> list[list[int]]:
    sides = find_sides(teams, list(game_spec.seats), alike(game_spec.seats))
    if len(sides) < 2:
        raise UsageError(f"An arena needs two sides or more, and {game_spec.name} has one. Use `rollick evaluate`.")
    return sides


def _entrants(
    players: Mapping[str, Any], game_spec: GameSpec, match: MatchSettings, engine: Engine, trust: bool = False
) -> dict[str, list[Actor | None]]:
    """Each player's actor for each seat that it fits. One that fits none is refused."""
    entrants: dict[str, list[Actor | None]] = {name: [] for name in players}
    make = partial(make_actor, deterministic=match.deterministic, engine=engine, trust=trust)
    for name, actors in entrants.items():
        for seat in range(len(game_spec.seats)):
            try:
                actors.append(make(players[name], game_spec, seat, name=name))
            except MisfitError:
                if seat == len(game_spec.seats) - 1 and not any(actors):
                    raise
                actors.append(None)
    return entrants
