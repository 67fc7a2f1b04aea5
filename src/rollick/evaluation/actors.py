"""Who plays when a run is evaluated."""

from collections.abc import Mapping
from typing import Any

from rollick.collector.actor import Actor
from rollick.config.config import Config
from rollick.engine import Engine
from rollick.envs import Worlds
from rollick.errors import UsageError
from rollick.players.assignment import assign_seats, by_seat
from rollick.players.make import GameSpec, check_fit, make_actor
from rollick.players.network import NetworkActor
from rollick.policies import Policy
from rollick.selfplay.matchup import Matchup
from rollick.settings import Part


def evaluation_actors(
    config: Config,
    worlds: Worlds,
    policies: Mapping[str, Policy],
    engine: Engine,
    deterministic: bool | None,
    stand_in: Any = None,
) -> tuple[list[Actor], list[list[int]]]:
    """Actors and line-ups in which a run's policies play without learning. Each episode seeds them anew.

    Any player can be a `stand_in` for the first learner. After self-play or a ladder, the learners take each side in
    turn against each of some fixed opponents.
    """
    run, game_spec = config.run, GameSpec.of(worlds, config.run.env_kwargs)
    assigned = assign_seats(config, game_spec.seats)
    actors: list[Actor] = []
    for name, (player, (seat, *_)) in assigned.items():
        if stand_in is not None and not actors:
            actors.append(make_actor(stand_in, game_spec, seat, name=name, deterministic=deterministic, engine=engine))
        elif name in policies:
            check_fit(name, policies[name], worlds.seats[seat], f"{worlds.seat_names[seat]} of {worlds.name}")
            sample = policies[name].samples(deterministic) and not player.settings.deterministic
            actors.append(NetworkActor(name, policies[name], worlds.seats[seat], engine, sample))
        elif player.settings.scripted is not None:
            actors.append(make_actor(player.settings.scripted, game_spec, seat, name=name))
        else:
            raise UsageError(f"The run has no policy for {worlds.seat_names[seat]}, only {', '.join(policies)}.")
    if not (run.self_play or run.ladder):
        return actors, [by_seat(seats for _, seats in assigned.values())]

    def add(actor: Actor) -> int:
        actors.append(actor)
        return len(actors) - 1

    named = run.self_play and (run.self_play.eval_opponents or run.self_play.opponents)
    matchup, lineups = Matchup(config, game_spec, engine), []
    for opponent in matchup.make_opponents(named or (run.ladder.rungs if run.ladder else [Part("random")]), 0, "eval"):
        opponent.join(add)
        lineups += matchup.lineups(opponent)
    # The first learner's score is the run's, so it plays even in an evaluation of one episode.
    return actors, sorted(lineups, key=lambda lineup: 0 not in lineup)
