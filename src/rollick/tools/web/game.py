"""The game behind the page."""

import base64
import copy
import io
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from rollick.collector.collector import Collector, StepObserver
from rollick.collector.episodes import Episodes
from rollick.config.config import Config
from rollick.engine import Engine
from rollick.envs.base import Worlds
from rollick.errors import RollickError, UsageError, require
from rollick.evaluation.play import begin_episode
from rollick.players.assignment import assign_seats
from rollick.players.make import GameSpec, make_actor
from rollick.policies import Policy
from rollick.search.lookahead import require_searchable, with_search
from rollick.spaces.layout import MASK_KEY
from rollick.tools.moves import Moves, guest_seat
from rollick.tools.web.boards import Board

#: As a strength, drawing moves from the policy. 0 is its best guess, and more are simulations of a search.
SAMPLING = -1
_SIMULATIONS = (16, 64, 256, 1024, 4096)
_ALTERNATIVES = 4


@dataclass(frozen=True)
class _Tick:
    #: Of what the acting seats saw, to notice a game that does not repeat.
    checksum: int
    commands: dict[int, np.ndarray]
    #: What the page lists about each seat's move.
    notes: list[dict[str, Any]]


class WebGame(StepObserver):
    """The run's players decide for every seat, and the person's move then replaces one decision.

    So recurrent states stay right when sides are swapped. A move is taken back by playing the others again.
    """

    def __init__(
        self, config: Config, policies: Mapping[str, Policy], worlds: Worlds, seat: str | None, seed: int, strength: int
    ) -> None:
        self._config, self._worlds, self._seed = config, worlds, seed
        self._spec, self._engine = GameSpec.of(worlds, config.run.env_kwargs), Engine()
        self._moves = Moves(worlds, long_names=True)
        with config.guard():
            assigned = assign_seats(config, self._spec.seats)
        owners = {index: (name, player) for name, (player, seats) in assigned.items() for index in seats}
        self._players = [policies.get(name, player.settings.scripted) for _, (name, player) in sorted(owners.items())]
        # Copies that are asked what they think, each with the recurrent state of its seat.
        self._judges = {index: copy.deepcopy(policies[name]) for index, (name, _) in owners.items() if name in policies}
        self._person = guest_seat(seat, worlds, assigned)
        self._moves.require_choice(self._person)
        self._lineups: dict[int, list[int]] = {}
        self._forced: Mapping[int, np.ndarray] = {}
        self._played: dict[int, np.ndarray] = {}
        self._collector = Collector(worlds, [make_actor("random", worlds)], [[0] * len(worlds.seats)])
        self._collector.observers = [self]
        self._replay([])
        self._board = Board(worlds, self._moves)
        self._strengths = sorted({SAMPLING, 0, strength, *(_SIMULATIONS if self._can_search() else ())})
        self.set_strength(strength)

    def move(self, index: int) -> None:
        """Play the person's move that has this place in the mask."""
        if not any(move["index"] == index for move in self._legal_moves()):
            raise UsageError("That move is not legal now.")
        action = list(self._moves.of(self._person).values())[index]
        self._tick({self._person: self._worlds.seats[self._person].action.pack(action)})

    def reply(self) -> None:
        """Let the agent move, if the person is not to."""
        if self._turn() == "agent":
            self._tick({})

    def undo(self) -> None:
        """Go back to the person's latest decision."""
        if own := [number for number, tick in enumerate(self._ticks) if self._person in tick.commands]:
            self._replay(self._ticks[: own[-1]])

    def swap(self) -> None:
        """Take the next seat, in the position as it stands."""
        following = (self._person + 1) % len(self._players)
        self._moves.require_choice(following)
        self._person = following

    def restart(self) -> None:
        self._seed += 1
        self._replay([])

    def set_strength(self, strength: int) -> None:
        if strength not in self._strengths:
            raise UsageError(f"The strength is one of {self._strengths}, not {strength!r}.")
        self._lineup(strength)
        self._strength = strength

    def view(self) -> dict[str, Any]:
        """All that the page shows. What the agent makes of its own secrets is kept back until the end."""
        worlds, moves = self._worlds, self._legal_moves()
        is_over = self._ended is not None
        board = self._board.view(0 if is_over else self._acting()[0], is_over, [move["index"] for move in moves])
        is_open = bool(worlds.perfect_information or board or self._ended)
        notes = [note for tick in self._ticks for note in tick.notes]
        return {
            "game": worlds.name,
            "seats": worlds.seat_names,
            "person": self._person,
            "turn": self._turn(),
            "returns": None if self._ended is None else self._ended.returns[0].tolist(),
            "board": board,
            "drawing": None if board and not self._board.is_inferred else self._drawing(board is None),
            "moves": moves,
            "estimate": self._estimate(self._person) if moves else None,
            "log": notes if is_open else [{"seat": note["seat"], "name": note["name"]} for note in notes],
            "strength": self._strength,
            "strengths": self._strengths,
            "can_undo": any(self._person in tick.commands for tick in self._ticks),
        }

    def before_tick(self, collector: Collector) -> None:
        for seat, command in self._forced.items():
            self._worlds.commands[seat][0] = command
        self._played = {seat: self._worlds.commands[seat][0].copy() for seat in self._acting()}

    def _acting(self) -> list[int]:
        return np.flatnonzero(self._worlds.acting[0]).tolist()

    def _turn(self) -> str:
        return "over" if self._ended is not None else "person" if self._person in self._acting() else "agent"

    def _can_search(self) -> bool:
        with suppress(RollickError):
            for policy in self._judges.values():
                require_searchable(policy)
            self._worlds.simulator(1, 2)
            return True
        return False

    def _lineup(self, strength: int) -> list[int]:
        """The actor of each seat at a strength. They are made when it is first chosen."""
        if strength not in self._lineups:
            actors = []
            for seat, player in enumerate(self._players):
                if isinstance(player, Policy):
                    player = with_search(copy.deepcopy(player), max(strength, 0))
                options: dict[str, Any] = {
                    "seed": self._seed + seat,
                    "deterministic": False if strength == SAMPLING else None,
                }
                with self._config.guard():
                    actors.append(make_actor(player, self._spec, seat, engine=self._engine, **options))
            self._lineups[strength] = [self._collector.add(actor) for actor in actors]
        return self._lineups[strength]

    def _replay(self, ticks: list[_Tick]) -> None:
        self._ticks: list[_Tick] = []
        self._ended: Episodes | None = None
        begin_episode(self._collector, self._seed, 0)
        for judge in self._judges.values():
            judge.reset()
        for tick in ticks:
            if self._checksum() != tick.checksum:
                self._replay([])
                raise UsageError("This game does not repeat with its seed, so it has begun again.")
            self._tick(tick.commands)

    def _checksum(self) -> int:
        seen = [column[0] for seat in self._acting() for column in self._worlds.observation[seat].values()]
        return zlib.crc32(b"".join(values.tobytes() for values in seen))

    def _tick(self, forced: Mapping[int, np.ndarray]) -> None:
        checksum, acting = self._checksum(), self._acting()
        choices = {seat: (self._moves.of(seat), self._chances(seat)) for seat in acting}
        for seat in self._judges.keys() & acting:
            if self._judges[seat].memory_size:
                self._judges[seat].act(self._moves.observation(seat), self._moves.mask(seat))
        # No search is spent on a move that is known already.
        plain, chosen = self._lineup(0), self._lineup(self._strength if forced.keys() != {*acting} else 0)
        self._collector.seated[0] = [(plain if seat in forced else chosen)[seat] for seat in range(len(plain))]
        self._forced = forced
        self._collector.collect(max_ticks=1)
        self._ended = self._collector.take_episodes()
        notes = [self._note(seat, command, *choices[seat]) for seat, command in self._played.items()]
        self._ticks.append(_Tick(checksum, self._played, notes))

    def _note(
        self, seat: int, command: np.ndarray, moves: dict[str, Any], chances: np.ndarray | None
    ) -> dict[str, Any]:
        pack, names = self._worlds.seats[seat].action.pack, list(moves)
        index = next((index for index, action in enumerate(moves.values()) if (pack(action) == command).all()), None)
        pairs = [] if chances is None else zip(names, chances.tolist(), strict=True)
        favourites = sorted((pair for pair in pairs if pair[1]), key=lambda pair: -pair[1])[:_ALTERNATIVES]
        return {
            "seat": seat,
            "name": self._moves.name(seat, command) if index is None else names[index],
            "index": index,
            "favourites": favourites,
        }

    def _legal_moves(self) -> list[dict[str, Any]]:
        if self._turn() != "person":
            return []
        mask, chances = self._moves.mask(self._person), self._chances(self._person)
        return [
            {"index": index, "name": name, "chance": None if chances is None else float(chances[index])}
            for index, name in enumerate(self._moves.of(self._person))
            if mask is None or mask[index]
        ]

    def _chances(self, seat: int) -> np.ndarray | None:
        """The network's probability of each of the seat's moves, if it has any."""
        if seat in self._judges and self._moves.of(seat):
            with suppress(UsageError):
                return self._judges[seat].probabilities(self._moves.observation(seat), self._moves.mask(seat))
        return None

    def _estimate(self, seat: int) -> float | None:
        """What the network expects the seat to earn from here on, in the game's own rewards."""
        if seat in self._judges:
            judge, observation, mask = self._judges[seat], self._moves.observation(seat), self._moves.mask(seat)
            with suppress(UsageError):
                if mask is not None and isinstance(observation, dict):
                    observation[MASK_KEY] = mask
                value = float(judge.value(observation) / judge.value_scale.item())
                return value if np.isfinite(value) else None
        return None

    def _drawing(self, is_alone: bool) -> dict[str, str] | None:
        """The game's own picture or text, or else what the person observes. None while that may be the agent's view."""
        if self._turn() == "agent" and not self._worlds.perfect_information:
            return None
        frame: np.ndarray | str | None = None
        with suppress(RollickError):
            frame = self._worlds.render() if self._ended is None else self._worlds.render_ending()
        if not isinstance(frame, np.ndarray):
            return {
                "text": frame
                or (f"You see {self._moves.observation(self._person)}" if is_alone and not self._ended else "")
            }
        file = io.BytesIO()
        require("PIL.Image", extra="media", purpose="A game's picture").fromarray(frame).save(file, "PNG")
        return {"image": f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"}
