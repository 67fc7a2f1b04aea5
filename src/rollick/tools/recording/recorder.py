"""Records episodes as a collector plays them: one for each seat, written when its game ends."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollick.collector.collector import Collector, StepObserver
from rollick.datasets import Episode, Labels, MinariWriter
from rollick.envs import Worlds
from rollick.errors import UsageError
from rollick.experience.columns import COMMAND, REWARD
from rollick.players.assignment import alike
from rollick.runs.disk import slug
from rollick.spaces import MASK, TERMINATED, Columns, Seat
from rollick.spaces.layout import MASK_KEY

#: The rows of one seat's episode so far, by column.
Track = dict[str, list[Any]]


@dataclass
class _Game:
    number: int
    began: int  # the collector's tick count
    players: list[str]
    #: What each seat was paid while it had no decision to credit it to.
    unclaimed: list[float]
    tracks: dict[int, Track] = field(default_factory=dict)
    #: How the episodes among `tracks` ended that are not written yet, since a seat may be paid after it has left.
    endings: dict[int, int] = field(default_factory=dict)


class Recorder(StepObserver):
    """One game in `every` is written to `folder`.

    Seats with equal spaces share a Minari data set. If there are several kinds, each has a subfolder.
    """

    def __init__(self, collector: Collector, folder: Path, every: int = 1, state: dict[str, Any] | None = None) -> None:
        self._collector, self._worlds, self._every = collector, collector.worlds, every
        self._seats = [_without_state(seat) for seat in self._worlds.seats]
        self._keys = [list(seat.columns(0)) for seat in self._seats]
        names = self._worlds.seat_names
        groups = alike(dict(zip(names, self._seats, strict=True)))
        self._writers = [
            MinariWriter(
                folder / slug(names[group[0]]) if len(groups) > 1 else folder,
                self._seats[group[0]],
                _recorded_space(self._seats[group[0]]),
                f"Recorded by Rollick in {self._worlds.name}.",
                state["writers"][index] if state else None,
            )
            for index, group in enumerate(groups)
        ]
        self._writer_of = {seat: writer for writer, group in zip(self._writers, groups, strict=True) for seat in group}
        self._count = state["count"] if state else 0
        self._games = {saved["world"]: _restored(saved) for saved in state["games"]} if state else {}

    @property
    def steps(self) -> int:
        """The decisions that have been written."""
        return sum(writer.state_dict()["total_steps"] for writer in self._writers)

    def before_tick(self, collector: Collector) -> None:
        worlds = self._worlds
        for world, seat in acting(worlds):
            game = self._game_in(world)
            if seat in game.endings:
                self._write(game, seat)
            if game.number % self._every == 0:
                track = game.tracks.setdefault(seat, {key: [] for key in (*self._keys[seat], COMMAND, REWARD)})
                self._add(track, seat, worlds.observation[seat], world)
                track[COMMAND].append(worlds.commands[seat][world].copy())
                track[REWARD].append(0.0)

    def after_tick(self, collector: Collector) -> None:
        worlds = self._worlds
        rewards, endings, over = worlds.reward.tolist(), worlds.ending.tolist(), worlds.over.tolist()
        for world, game in list(self._games.items()):
            for seat, (reward, ending) in enumerate(zip(rewards[world], endings[world], strict=True)):
                if seat not in game.tracks:
                    game.unclaimed[seat] += reward
                    continue
                game.tracks[seat][REWARD][-1] += reward
                if ending and seat not in game.endings:
                    self._add(game.tracks[seat], seat, worlds.final_observation[seat], world)
                    game.endings[seat] = ending
            for seat in list(game.endings) if over[world] or not worlds.pays_late else ():
                self._write(game, seat)
            if over[world]:
                del self._games[world]

    def cut(self) -> None:
        """Write the games under way as truncated. A last move whose outcome its seat has not seen is left out."""
        worlds = self._worlds
        for world, game in self._games.items():
            for seat in list(game.endings):
                self._write(game, seat)
            for seat, track in list(game.tracks.items()):
                if worlds.acting[world, seat]:
                    self._add(track, seat, worlds.observation[seat], world)
                else:
                    del track[COMMAND][-1], track[REWARD][-1]
                if track[REWARD]:
                    self._write(game, seat)
        self._games = {}

    def state_dict(self) -> dict[str, Any]:
        games = [_saved(world, game) for world, game in self._games.items()]
        return {"count": self._count, "writers": [writer.state_dict() for writer in self._writers], "games": games}

    def _game_in(self, world: int) -> _Game:
        collector, game = self._collector, self._games.get(world)
        # The collector began anew if a resume could not bring the world back.
        if game is None or game.began != collector.began[world]:
            players = [collector.actors[actor].name for actor in collector.seated[world]]
            game = self._games[world] = _Game(self._count, int(collector.began[world]), players, [0.0] * len(players))
            self._count += 1
        return game

    def _add(self, track: Track, seat: int, columns: Columns, world: int) -> None:
        for key in self._keys[seat]:
            track[key].append(columns[key][world].copy())

    def _write(self, game: _Game, index: int) -> None:
        terminated = game.endings.pop(index, None) == TERMINATED
        seat, rows = self._seats[index], {key: np.array(values) for key, values in game.tracks.pop(index).items()}
        for leaf in seat.observation.leaves:
            if leaf.dtype.kind in "iu" and leaf.dtype.itemsize == 8 and np.abs(rows[leaf.key]).max() >= 2**53:
                raise UsageError(
                    f"{leaf.name} holds a whole number beyond 2**53, which cannot be recorded exactly. "
                    "Subtract an offset in the environment, or split it into two numbers."
                )
        observations, masks = (
            seat.observation.unpack(rows, decode=False),
            rows[MASK].view(np.int8) if seat.masked else None,
        )
        if masks is not None and _shows_mask(seat):
            space: Any = seat.observation.space
            observations[MASK_KEY] = masks.astype(space[MASK_KEY].dtype).reshape(-1, *space[MASK_KEY].shape)
            observations = {key: observations[key] for key in space.spaces}
        others = sorted({player for other, player in enumerate(game.players) if other != index})
        labels = Labels(self._worlds.seat_names[index], game.players[index], "+".join(others) or None, game.number)
        episode = Episode(observations, seat.action.unpack(rows[COMMAND]), rows[REWARD], terminated, masks)
        self._writer_of[index].add(episode, labels, reward_before=game.unclaimed[index])
        game.unclaimed[index] = 0.0


def acting(worlds: Worlds) -> list[tuple[int, int]]:
    """The world and seat of each decision in this tick."""
    return [(world, seat) for world, row in enumerate(worlds.acting.tolist()) for seat, acts in enumerate(row) if acts]


def _without_state(seat: Seat) -> Seat:
    keys = {leaf.key for leaf in seat.observation.leaves}
    return replace(
        seat, state=None, costs=(), pictures={key: axes for key, axes in seat.pictures.items() if key in keys}
    )


def _shows_mask(seat: Seat) -> bool:
    """Whether the environment's observation has an entry that the seat's mask is an exact copy of."""
    space: Any = seat.observation.space
    return MASK_KEY in seat.observation.skip and seat.action.table is None and space[MASK_KEY].shape is not None


def _recorded_space(seat: Seat) -> Space[Any]:
    space = seat.observation.space
    if isinstance(space, spaces.Dict) and not _shows_mask(seat):
        return spaces.Dict([(key, child) for key, child in space.spaces.items() if key not in seat.observation.skip])
    return space


def _saved(world: int, game: _Game) -> dict[str, Any]:
    tracks = {str(seat): {key: np.array(rows) for key, rows in track.items()} for seat, track in game.tracks.items()}
    endings = [list(pair) for pair in game.endings.items()]
    return vars(game) | {"world": world, "unclaimed": list(game.unclaimed), "tracks": tracks, "endings": endings}


def _restored(saved: dict[str, Any]) -> _Game:
    tracks = {int(seat): {key: list(rows) for key, rows in track.items()} for seat, track in saved["tracks"].items()}
    endings = dict(saved.get("endings", ()))
    return _Game(saved["number"], saved["began"], saved["players"], list(saved["unclaimed"]), tracks, endings)
