"""A stage on which nothing is played: experience comes from data sets."""

import fnmatch
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from gymnasium import spaces

from rollick.activity import working
from rollick.algorithms.offline import OfflineLearner
from rollick.config.config import Config
from rollick.config.environments import open_worlds
from rollick.config.offline import Supplied, as_sources
from rollick.datasets import Dataset, DatasetLoader, Entry, Labels, Selection, open_sources
from rollick.datasets.guessing import guess_spaces
from rollick.datasets.loader import checksum
from rollick.envs.adapters.masks import MaskPlace
from rollick.envs.adapters.seat_spec import describe_seat
from rollick.envs.base import SOLO_SEAT
from rollick.envs.settings import ADAPTING, in_use
from rollick.errors import UsageError
from rollick.seeds import derive, generator
from rollick.settings.data import is_marker, pass_again
from rollick.spaces import Seat
from rollick.spaces.masks import MASK_NAMES
from rollick.training.roster import Player, Roster
from rollick.training.stages.stage import Stage

_MOST_HELD_OUT = 5_000  # steps, since they are all judged at every report


def open_dataset(dataset: Any, columns: Any = None) -> list[Dataset]:
    """The sources in anything that the setting `dataset` takes."""
    given, sources = as_sources(dataset), []
    for index, each in enumerate(given):
        if isinstance(each, str) and is_marker(each):
            raise pass_again("dataset", each)
        name = "dataset" if len(given) == 1 else f"dataset[{index}]"
        with working(f"Reading {each if isinstance(each, str) else name}"):
            sources += open_sources(each.data if isinstance(each, Supplied) else each, columns, name)
    return sources


def select(sources: Sequence[Dataset], players: Sequence[str] = ()) -> dict[Entry, Labels]:
    """The episodes that have any steps, of all players or of those that match some patterns."""
    found = {
        Entry(number, index): labels
        for number, source in enumerate(sources)
        for index, labels in enumerate(source.labels)
        if source.lengths[index]
    }
    if not found:
        raise UsageError(f"{', '.join(source.name for source in sources)} holds no finished episode.")
    known = sorted({labels.player for labels in found.values() if labels.player})
    wanted = {pattern: {pattern} & set(known) or set(fnmatch.filter(known, pattern)) for pattern in players}
    for pattern in (pattern for pattern, names in wanted.items() if not names):
        raise UsageError(f"No episode was played by {pattern!r}. The players are: {', '.join(known) or 'not named'}.")
    names = set().union(*wanted.values())
    return {entry: labels for entry, labels in found.items() if not players or labels.player in names}


class DatasetStage(Stage):
    """Each learner gets the episodes of its own seats, and those that name no seat. A step is a row learned from."""

    count = 1

    def __init__(self, config: Config, announce: Callable[[str], None] | None = None) -> None:
        self._config, run = config, config.run
        if config.untrusted_source and any(isinstance(each, str) for each in as_sources(run.dataset)):
            raise UsageError(
                f"{config.untrusted_source} reads a data set outside its folder. If you trust it, pass --trust."
            )
        self._sources = open_dataset(run.dataset, run.dataset_columns)
        self._episodes = select(self._sources, run.dataset_players)
        self._feeds: dict[str, DatasetLoader] = {}
        self._checksums: dict[str, int] = {}
        self._lines: list[str] = []
        self._interrupted = False
        if run.env is None:
            self.name, self.seats = self._sources[0].name, self._own_seats()
        else:
            with closing(open_worlds(config, derive(run.seed, "worlds"), count=1, announce=announce)) as worlds:
                self.name, self.seats = worlds.name, dict(zip(worlds.seat_names, worlds.seats, strict=True))

    @property
    def steps(self) -> int:
        return sum(feed.steps for feed in self._feeds.values())

    @property
    def episodes(self) -> int:
        return sum(feed.finished for feed in self._feeds.values())

    def seat(self, roster: Roster, prompt: bool) -> None:
        for player in roster.learning:
            with working("Checking the recorded steps"):
                self._supply(player, fresh=not roster.resumed)

    def begin(self, state: dict[str, Any] | None) -> list[int]:
        return []

    def collect(self) -> bool:
        if self._interrupted:
            return False
        for feed in self._feeds.values():
            feed.advance()
        return True

    def interrupt(self, wanted: bool = True) -> None:
        self._interrupted = wanted

    def metrics(self) -> dict[str, float]:
        return {"epochs": next(iter(self._feeds.values())).epochs}

    def describe(self) -> list[str]:
        lines = [] if self._config.run.env is None else [f"{self.name}, for evaluation only"]
        for source in self._sources[:5]:
            lines += [f"{source.name}: {len(source.lengths):,} episodes, {sum(source.lengths):,} steps"]
            lines += source.describe()
        lines += [f"and {len(self._sources) - 5} more"] if len(self._sources) > 5 else []
        if self._config.run.env is None:
            lines += dict.fromkeys(f"actions in {seat.action.space}" for seat in self.seats.values())
        return lines + self._lines

    def state_dict(self, failed: bool = False) -> dict[str, Any]:
        feeds = {name: feed.state_dict() for name, feed in self._feeds.items()}
        return {"checksums": dict(self._checksums), "feeds": feeds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["checksums"] != self._checksums:
            raise UsageError(
                "The data set is not what it was when the run began. "
                "To learn from other data, start a new run with init_from."
            )
        for name, feed in self._feeds.items():
            feed.load_state_dict(state["feeds"][name])

    def _own_seats(self) -> dict[str, Seat]:
        """With no environment: a seat for each that the data names, with the spaces of its first source."""
        homes: dict[str, int] = {}
        for entry, labels in self._episodes.items():
            if labels.seat is not None:
                homes.setdefault(labels.seat, entry.source)
        if not homes:
            stating = (number for number, source in enumerate(self._sources) if source.spaces)
            homes = {SOLO_SEAT: next(stating, next(iter(self._episodes)).source)}
        seats = {number: self._seat_of(number) for number in set(homes.values())}
        return {name: seats[homes[name]] for name in sorted(homes)}

    def _seat_of(self, number: int) -> Seat:
        run, source = self._config.run, self._sources[number]
        adapted = in_use(
            run, tuple(name for name in ADAPTING if name not in ("atari_preprocessing", "running_statistics"))
        )
        if source.seat is not None and not adapted:
            return source.seat
        unstated = [each for each in self._sources if each.spaces is None]
        observations, actions = source.spaces or guess_spaces(unstated, run.dataset_actions)
        mask, shown = None, observations.spaces if isinstance(observations, spaces.Dict) else {}
        if key := next((name for name in MASK_NAMES if name in shown), None):
            mask = MaskPlace("observation", key)
        elif any(episode.masks is not None for episode in source.read(range(min(len(source.lengths), 1)))):
            mask = MaskPlace("info", MASK_NAMES[0])
        return describe_seat(run, observations, actions, mask)

    def _supply(self, player: Player, fresh: bool) -> None:
        """Check every episode of a learner, fit its normaliser to them, and give it a feed."""
        run, learner = self._config.run, player.learner
        if not isinstance(learner, OfflineLearner):
            raise UsageError(f"The learner of {player.name} cannot take a data set. Make it an OfflineLearner.")
        for source in self._sources:
            if source.unclear and learner.settings.needs_rewards:
                raise UsageError(source.unclear)
            if (hold := source.seat and source.seat.hold) and hold != (learner.policy.seat.hold or 1):
                raise UsageError(f"{source.name} holds each action for {hold} steps. Set frame_skip={hold}.")
        policy, rows = learner.policy, max(run.dataset_megabytes * 2**20 // learner.lanes.row_bytes, 1)
        sides = self._split(player, min(rows, _MOST_HELD_OUT))
        learned, held_out = (Selection(self._sources, side, policy.seat, policy.commands.inverse) for side in sides)
        inherited = self._config.players.get(player.name, self._config.default_player).settings.init_from
        total = 0
        for selection in (learned, held_out):
            for where, some in selection.read():
                if some.rewards is None and learner.settings.needs_rewards:
                    raise UsageError(
                        f"{where} has no rewards. Add them, name them with dataset_columns.reward=NAME, "
                        "or use --algo bc, which needs none."
                    )
                if fresh and not inherited and selection is learned:
                    policy.inputs.update({key: values[some.decisions] for key, values in some.columns.items()})
                total = checksum(some, total)
        if len(held_out):
            held_out.load(learner.held_out, list(range(len(held_out))))
        self._checksums[player.name] = total
        self._feeds[player.name] = feed = DatasetLoader(
            learned, learner.lanes, rows, derive(run.seed, "feed", player.name)
        )
        line = f"{player.name} learns from {len(learned):,} episodes"
        line += f", streamed in {feed.windows:,} parts" if feed.windows > 1 else ""
        self._lines.append(line + (f"; {len(held_out):,} held out" if len(held_out) else ""))

    def _split(self, player: Player, most: int) -> tuple[list[Entry], list[Entry]]:
        """The learner's episodes to learn from and to hold out. The seats of one game stay on one side."""
        run, names = self._config.run, list(self.seats)
        own = {names[seat] for seat in player.seats}
        games: dict[Any, list[Entry]] = {}
        for entry, labels in self._episodes.items():
            if labels.seat in own or labels.seat not in self.seats:
                games.setdefault((entry.source, labels.game, labels.game is None and entry), []).append(entry)
        if not games:
            raise UsageError(
                f"The data set has no episode of {', '.join(sorted(own))} for {player.name} to learn from. "
                "Record some, or give those seats a scripted policy."
            )
        share = run.holdout if run.holdout is not None else 0.1 if run.env is None else 0.0
        count = min(max(round(share * len(games)), share > 0), len(games) - 1)
        listed, steps = list(games.values()), 0
        held: set[Entry] = set()
        for game in generator(run.seed, "holdout").permutation(len(listed))[:count]:
            steps += sum(self._sources[source].lengths[episode] for source, episode in listed[game])
            if held and steps > most:
                break
            held.update(listed[game])
        return sorted({entry for game in listed for entry in game} - held), sorted(held)
