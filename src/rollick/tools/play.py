"""A game in the terminal: a person against a run's agent, or two agents move by move."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any

import numpy as np

from rollick.collector.actor import Actor
from rollick.collector.collector import Collector
from rollick.engine import Engine
from rollick.envs.base import Worlds
from rollick.errors import RollickError, UsageError
from rollick.loading.run import PathLike
from rollick.players.assignment import assign_seats
from rollick.players.make import GameSpec, make_actor
from rollick.players.network import NetworkActor
from rollick.runs import Which
from rollick.search.lookahead import with_search
from rollick.seeds import derive
from rollick.tools.moves import Moves, guest_seat, open_game
from rollick.tools.sources import open_source

_QUIT = ("q", "quit", "exit")
_MOST_SHOWN = 12


class _QuitError(Exception):
    pass


def play(
    run: PathLike,
    *,
    seat: str | None = None,
    opponent: Any = None,
    checkpoint: Which | None = None,
    simulations: int = 0,
    move_time: float | str | None = None,
    deterministic: bool | None = None,
    seed: int = 0,
    trust: bool = False,
    ask: Callable[[str], str] = input,
    say: Callable[[str], None] = print,
    step_by_step: bool = False,
) -> dict[str, float] | None:
    """Play one game, and return each seat's return, or None if it was left.

    A person takes `seat`, a name or a number from 1, unless the player `opponent` does. With `step_by_step`, two
    agents wait for Enter between moves.
    """
    config, policies = open_source(run, checkpoint, trust, {"workers": 0, "restarts": 0})
    for policy in policies.values():
        with_search(policy, simulations, move_time)
    with closing(open_game(config, seed, frames=str)) as worlds:
        game_spec, game = GameSpec.of(worlds, config.run.env_kwargs), _Game(worlds, ask, say)
        make = partial(make_actor, where=game_spec, deterministic=deterministic, engine=Engine(), trust=trust)
        with config.guard():
            assigned = assign_seats(config, game_spec.seats)
            guest = guest_seat(seat, worlds, assigned)
            actors = {
                index: make(
                    policies.get(name, player.settings.scripted), seat=index, name=name, seed=derive(seed, index)
                )
                for name, (player, seats) in assigned.items()
                for index in seats
                if index != guest
            }
        actors[guest] = game.seat_person(guest) if opponent is None else make(opponent, seat=guest, seed=seed)
        with suppress(_QuitError, EOFError):
            return game.play([actors[index] for index in range(len(actors))], step_by_step and opponent is not None)
    return None


class _Game:
    def __init__(self, worlds: Worlds, ask: Callable[[str], str], say: Callable[[str], None]) -> None:
        self._worlds, self._ask, self._say = worlds, ask, say
        self._moves = Moves(worlds)
        self._board = self._moves.board if self._moves.board and self._moves.board.text else None
        self._person: int | None = None
        self._typed: Any = None

    def seat_person(self, seat: int) -> Actor:
        self._moves.require_choice(seat)
        self._person = seat
        self._say(f"You are {self._worlds.seat_names[seat]}. Type a move, or q to leave.")
        return make_actor(lambda observation: self._typed, self._worlds, seat, name="you")

    def play(self, actors: list[Actor], wait: bool) -> dict[str, float]:
        worlds = self._worlds
        collector = Collector(worlds, actors, [range(len(actors))])
        names = [f"{actor.name} ({seat})" for actor, seat in zip(actors, worlds.seat_names, strict=True)]
        collector.reset()
        while (ended := collector.take_episodes()) is None:
            movers = np.flatnonzero(worlds.acting[0]).tolist()
            viewer = self._person if self._person in movers else movers[0]
            if self._person in (None, viewer):  # what the agent sees may be its secret
                self._say(f"\n{self._picture(viewer)}\n")
            if wait and self._ask("Enter for the next move: ").strip().lower() in _QUIT:
                raise _QuitError
            if viewer == self._person:
                self._typed = self._read_move(viewer)
            thoughts = {seat: self._thoughts(actors[seat], seat) for seat in movers if seat != self._person}
            collector.collect(max_ticks=1)
            for seat, thought in thoughts.items():
                self._say(f"{names[seat]} plays {self._moves.name(seat, worlds.commands[seat][0])}{thought}")
        if self._board is not None:
            self._say(f"\n{self._board.describe(self._moves.position(0, ended=True))}\n")
        elif isinstance(ending := worlds.render_ending(), str):
            self._say(f"\n{ending}\n")
        returns = ended.returns[0]
        best = np.flatnonzero(returns == returns.max())
        winners = " and ".join(names[seat] for seat in best)
        self._say("A draw." if len(best) == len(names) else f"{'Winner' if len(best) == 1 else 'Winners'}: {winners}.")
        return dict(zip(worlds.seat_names, returns.tolist(), strict=True))

    def _read_move(self, seat: int) -> Any:
        moves, mask = self._moves.of(seat), self._moves.mask(seat)
        legal = [name for index, name in enumerate(moves) if mask is None or mask[index]]
        while True:
            typed = " ".join(self._ask("Your move: ").split())
            name = next((name for name in moves if name.lower() == typed.lower()), None)
            if name in legal:
                return moves[name]
            if name is None and typed.lower() in _QUIT:
                raise _QuitError
            problem = f"{typed!r} is not a move" if name is None else f"{name} is not legal now"
            self._say(f"{problem}. Choose from: {', '.join(legal)}.")

    def _thoughts(self, actor: Actor, seat: int) -> str:
        """The likeliest moves of a policy that has probabilities."""
        moves = list(self._moves.of(seat))
        if not isinstance(actor, NetworkActor) or not moves:
            return ""
        observation, mask = self._moves.observation(seat), self._moves.mask(seat)
        try:
            chances = actor.policy.probabilities(observation, mask)
        except UsageError:
            return ""
        # The collector keeps the memory that the policy plays by. This keeps the one that it is asked by in step.
        if actor.policy.search is None:
            actor.policy.act(observation, mask)
        shown = sorted(np.argsort(-chances, kind="stable")[:_MOST_SHOWN])
        return "   " + "  ".join(f"{moves[move]}: {chances[move]:.0%}" for move in shown if mask is None or mask[move])

    def _picture(self, seat: int) -> str:
        worlds = self._worlds
        if self._board is not None:
            return self._board.describe(self._moves.position(seat, ended=False))
        with suppress(RollickError):
            picture = worlds.render()
            if isinstance(picture, str):
                return picture
        return f"{worlds.seat_names[seat]} sees {self._moves.observation(seat)}"
