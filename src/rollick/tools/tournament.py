"""A round robin: every two players meet, on each side in turn."""

import itertools
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rollick.envs.worlds import Worlds
from rollick.errors import UsageError
from rollick.seeds import derive
from rollick.tools import histograms
from rollick.tools.standings import Standings
from rollick.training.actors import Actor, NetworkActor
from rollick.training.collector import Collector
from rollick.training.evaluation.evaluator import own_randomness
from rollick.training.games.ratings import outcomes
from rollick.training.players import make_actor
from rollick.training.settings.evaluation import LONGEST_EPISODE

_TRIES = 50  # to get an opening that does not end the game


class _Game(NamedTuple):
    """The player `first` takes one side, and `second` all the others."""

    first: int
    second: int
    side: int


class Tournament:
    """`entrants` has each player's actor for each seat, or None where it does not fit.

    Every game that is begun is played out, so short games are not favoured.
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
        waiting = deque(game for each in self._fixtures if each for game in each * -(-games // len(each)))
        collector = self._collector
        self.worlds.reseed(derive(seed, "worlds"))
        for index, actor in enumerate(collector.actors):
            actor.prepare()
            actor.reseed(derive(seed, "actor", index))
        with own_randomness([actor.policy for actor in collector.actors if isinstance(actor, NetworkActor)], seed):
            collector.reset()
            return self._standings(self._play_all(waiting))

    def _meetings(self, one: int, other: int) -> list[_Game]:
        # With two sides, the one who is not on the first is on the second.
        orders = [(one, other), (other, one)][: 1 + (len(self.sides) > 2)]
        games = [_Game(*order, side) for order in orders for side in range(len(self.sides))]
        return [game for game in games if (self._lineup(game) >= 0).all()]

    def _players(self, game: _Game) -> list[int]:
        return [game.first if seat in self.sides[game.side] else game.second for seat in self._seats]

    def _lineup(self, game: _Game) -> np.ndarray:
        return self._indices[self._players(game), self._seats]

    def _play_all(self, waiting: deque[_Game]) -> list[tuple[_Game, np.ndarray, list[list[np.ndarray]]]]:
        """Each game with its returns, and the commands of each seat, those of the opening first."""
        collector, worlds = self._collector, self.worlds
        lineups = np.tile(self._openers, (worlds.count, 1))
        playing: dict[int, tuple[_Game, list[list[np.ndarray]]]] = {}
        played, spoilt = [], 0

        def begin(world: int) -> None:
            lineups[world] = self._lineup(waiting[0]) if waiting else self._openers
            if waiting:
                playing[world] = waiting.popleft(), [[] for _ in range(len(self._seats) + 1)]

        for world in range(worlds.count):
            begin(world)
        while playing:
            ages = collector.ticks - collector.began
            if ages.max() >= LONGEST_EPISODE:
                raise UsageError(f"A game has not ended after {LONGEST_EPISODE:,} moves. Set max_episode_steps.")
            collector.seated[:] = np.where(ages[:, None] < self.opening, self._openers, lineups)
            movers = np.argwhere(worlds.acting).tolist()
            collector.collect(max_ticks=1)
            for world, seat in movers:
                if world in playing:
                    playing[world][1][0 if ages[world] < self.opening else seat + 1].append(
                        worlds.commands[seat][world].copy()
                    )
            ended = collector.take_episodes()
            for world, returns in zip(ended.worlds.tolist(), ended.returns, strict=True) if ended else ():
                if world in playing:
                    game, moves = playing.pop(world)
                    if ages[world] >= self.opening:
                        played.append((game, returns, moves))
                    else:
                        waiting.append(game)
                        spoilt += 1
                begin(world)
            if spoilt > _TRIES * (len(played) + 1):
                raise UsageError(f"Games end within the {self.opening} random opening moves. Ask for fewer.")
        return played

    def _standings(self, played: list[tuple[_Game, np.ndarray, list[list[np.ndarray]]]]) -> Standings:
        first, second, side = np.array([game for game, _, _ in played]).T
        column = 1 - outcomes(np.stack([returns for _, returns, _ in played]), self.sides, side)
        by_side = np.zeros((len(self.names), len(self.names), len(self.sides), 3), np.int64)
        np.add.at(by_side, (first, second, side, column), 1)
        alone = by_side.sum(2)
        if len(self.sides) == 2:
            np.add.at(by_side, (second, first, 1 - side, 2 - column), 1)
        commands: list[dict[int, list[np.ndarray]]] = [defaultdict(list) for _ in self.names]
        courses = set()
        for game, returns, moves in played:
            courses.add((game, returns.tobytes(), b"".join(move.tobytes() for each in moves for move in each)))
            for seat, player in enumerate(self._players(game)):
                commands[player][seat] += moves[seat + 1]
        return Standings(
            self.names,
            ["+".join(self.worlds.seat_names[seat] for seat in each) for each in self.sides],
            by_side,
            alone + alone.transpose(1, 0, 2)[..., ::-1],
            {name: histograms.of_player(self.worlds, own) for name, own in zip(self.names, commands, strict=True)},
            len(courses),
        )
