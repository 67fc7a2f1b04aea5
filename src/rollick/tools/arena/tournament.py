"""A round robin: every two players meet, on each side in turn."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rollick.activity import working
from rollick.collector.actor import Actor
from rollick.collector.collector import Collector
from rollick.collector.episodes import outcomes
from rollick.config.evaluation import LONGEST_EPISODE
from rollick.envs.base import Worlds
from rollick.errors import UsageError
from rollick.evaluation import histograms
from rollick.evaluation.play import begin_episode, own_randomness, play_on
from rollick.players.make import make_actor
from rollick.tools.arena.standings import Standings

_TRIES = 50  # to get an opening that does not end the game


class _Game(NamedTuple):
    """The player `first` takes one side, and `second` all the others."""

    first: int
    second: int
    side: int


class _Played(NamedTuple):
    game: _Game
    episode: int
    returns: np.ndarray
    #: The commands of each seat after the opening.
    moves: list[list[np.ndarray]]
    #: Digests of all that was seen and done up to the players' first decision, and up to the end.
    start: bytes
    course: bytes


class Tournament:
    """`entrants` has each player's actor for each seat, or None where it does not fit.

    Every pair plays the same episodes and openings from each side, as in duplicate bridge.
    """

    def __init__(
        self, worlds: Worlds, sides: list[list[int]], entrants: Mapping[str, Sequence[Actor | None]], opening: int
    ) -> None:
        self.worlds, self.sides, self.names, self.opening = worlds, sides, list(entrants), opening
        self._seats = seats = range(len(worlds.seats))
        self._openers = np.arange(len(seats))
        self._collector = Collector(worlds, [make_actor("random", worlds, seat) for seat in seats], [self._openers])
        self._indices = np.array(
            [[-1 if actor is None else self._collector.add(actor) for actor in row] for row in entrants.values()]
        )
        self._fixtures = [self._meetings(*pair) for pair in itertools.combinations(range(len(entrants)), 2)]
        for player, name in enumerate(self.names):
            if not any(player in game[:2] for games in self._fixtures for game in games):
                raise UsageError(f"{name} has nobody to play: no other player fits the seats that it leaves.")

    def play(self, games: int, seed: int) -> Standings:
        """Each pair plays this many games, rounded up so that it has as many on each side."""
        plan = {game: -(-games // len(each)) for each in self._fixtures for game in each}
        played: list[_Played] = []
        status = working(lambda: f"Played {len(played):,} of {sum(plan.values()):,} games.")
        with own_randomness(self._collector.actors), status:
            for game, count in plan.items():
                for each in itertools.islice(self._series(game, seed), count):
                    played.append(each)
        return self._standings(played)

    def _meetings(self, one: int, other: int) -> list[_Game]:
        # With two sides, the one who is not on the first is on the second.
        orders = [(one, other), (other, one)][: 1 + (len(self.sides) > 2)]
        games = [_Game(*order, side) for order in orders for side in range(len(self.sides))]
        return [game for game in games if (self._lineup(game) >= 0).all()]

    def _players(self, game: _Game) -> list[int]:
        return [game.first if seat in self.sides[game.side] else game.second for seat in self._seats]

    def _lineup(self, game: _Game) -> np.ndarray:
        return self._indices[self._players(game), self._seats]

    def _series(self, game: _Game, seed: int) -> Iterator[_Played]:
        """The seed's episodes in order, without those that end within the opening."""
        spoilt = 0
        for episode in itertools.count():
            begin_episode(self._collector, seed, episode)
            if (played := self._play_one(game, episode)) is not None:
                yield played
            elif (spoilt := spoilt + 1) > _TRIES * (episode + 2 - spoilt):
                raise UsageError(f"Games end within the {self.opening} random opening moves. Ask for fewer.")

    def _play_one(self, game: _Game, episode: int) -> _Played | None:
        collector, worlds = self._collector, self.worlds
        moves: list[list[np.ndarray]] = [[] for _ in self._seats]
        course, start = hashlib.blake2b(), b""
        for tick in range(LONGEST_EPISODE):
            movers = np.flatnonzero(worlds.acting[0]).tolist()
            for seat in movers:
                for column in worlds.observation[seat].values():
                    course.update(column[0].tobytes())
            if tick == self.opening:
                collector.seated[0], start = self._lineup(game), course.digest()
            ended = play_on(collector, 1)
            for seat in movers:
                course.update(worlds.commands[seat][0].tobytes())
                if start:
                    moves[seat].append(worlds.commands[seat][0].copy())
            if ended is not None:
                course.update(ended.returns.tobytes())
                return _Played(game, episode, ended.returns[0], moves, start, course.digest()) if start else None
        raise UsageError(f"A game has not ended after {LONGEST_EPISODE:,} moves. Set max_episode_steps.")

    def _standings(self, played: list[_Played]) -> Standings:
        count = len(self.names)
        first, second, side = np.array([each.game for each in played]).T
        own = np.array([self._players(each.game) for each in played]) == first[:, None]
        column = 1 - outcomes(np.stack([each.returns for each in played]), self.sides, own).astype(np.int64)
        by_side = np.zeros((count, count, len(self.sides), 3), np.int64)
        np.add.at(by_side, (first, second, side, column), 1)
        alone = by_side.sum(2)
        if len(self.sides) == 2:
            np.add.at(by_side, (second, first, 1 - side, 2 - column), 1)
        episodes = np.unique([each.episode for each in played], return_inverse=True)[1]
        evidence, weights = np.zeros((episodes.max() + 1, count, count, 3)), _weights(played)
        np.add.at(evidence, (episodes, first, second, column), weights)
        np.add.at(evidence, (episodes, second, first, 2 - column), weights)
        commands: list[dict[int, list[np.ndarray]]] = [defaultdict(list) for _ in self.names]
        for each in played:
            for seat, player in enumerate(self._players(each.game)):
                commands[player][seat] += each.moves[seat]
        return Standings(
            self.names,
            ["+".join(self.worlds.seat_names[seat] for seat in each) for each in self.sides],
            by_side,
            alone + alone.transpose(1, 0, 2)[..., ::-1],
            {name: histograms.of_player(self.worlds, own) for name, own in zip(self.names, commands, strict=True)},
            len({(each.game, each.course) for each in played}),
            evidence,
        )


def _weights(played: list[_Played]) -> list[float]:
    """What each game is worth as evidence.

    If a pair's games from one start always went the same way, together they are worth only as many as were distinct.
    If not, chance has a hand in them, and a game that happens to come up again is a new draw.
    """
    by_pair: dict[frozenset[int], list[_Played]] = defaultdict(list)
    for each in played:
        by_pair[frozenset(each.game[:2])].append(each)
    worth = {}
    for pair, games in by_pair.items():
        starts, courses = {(each.game, each.start) for each in games}, {(each.game, each.course) for each in games}
        worth[pair] = len(courses) / len(games) if len(courses) == len(starts) else 1.0
    return [worth[frozenset(each.game[:2])] for each in played]
