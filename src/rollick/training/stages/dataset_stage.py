"""A stage on which nothing is played: experience comes from data sets."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium import spaces

from rollick.activity import working
from rollick.algorithms.offline import OfflineLearner
from rollick.config.config import Config
from rollick.config.environments import open_worlds
from rollick.datasets import DatasetLoader, Entry
from rollick.datasets.guessing import guess_spaces
from rollick.datasets.loader import checksum
from rollick.envs.adapters.masks import MaskPlace
from rollick.envs.adapters.seat_spec import describe_seat
from rollick.envs.base import SOLO_SEAT
from rollick.envs.settings import ADAPTING, in_use
from rollick.errors import UsageError
from rollick.seeds import derive, generator
from rollick.spaces import Seat
from rollick.spaces.masks import MASK_NAMES
from rollick.training.recorded import RecordedEpisodes, refuse_changed
from rollick.training.roster import Player, Roster
from rollick.training.stages.stage import Stage

_MOST_JUDGED = 5_000  # of the steps that are held out, since they are judged at every report


class DatasetStage(Stage):
    """Each learner gets the episodes of its own seats, and those that name no seat. A step is a row learned from."""

    count = 1

    def __init__(self, config: Config, announce: Callable[[str], None] | None = None) -> None:
        self._config, run = config, config.run
        self._recorded = RecordedEpisodes(config)
        self._sources, self._held_out = self._recorded.sources, dict[str, np.ndarray]()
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
        lines += self._recorded.describe()
        if self._config.run.env is None:
            lines += dict.fromkeys(f"actions in {seat.action.space}" for seat in self.seats.values())
        return lines + self._lines

    def state_dict(self, failed: bool = False) -> dict[str, Any]:
        feeds = {name: feed.state_dict() for name, feed in self._feeds.items()}
        return {"checksums": dict(self._checksums), "feeds": feeds, "held_out": dict(self._held_out)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        refuse_changed(state["checksums"], self._checksums)
        for name, feed in self._feeds.items():
            feed.load_state_dict(state["feeds"][name])

    def _own_seats(self) -> dict[str, Seat]:
        """With no environment: a seat for each that the data names, with the spaces of its first source."""
        homes: dict[str, int] = {}
        for entry, labels in self._recorded.labels.items():
            if labels.seat is not None:
                homes.setdefault(labels.seat, entry.source)
        if not homes:
            stating = (number for number, source in enumerate(self._sources) if source.spaces)
            homes = {SOLO_SEAT: next(stating, next(iter(self._recorded.labels)).source)}
        seats = {number: self._seat_of(number) for number in set(homes.values())}
        return {name: seats[homes[name]] for name in sorted(homes)}

    def _seat_of(self, number: int) -> Seat:
        run, source = self._config.run, self._sources[number]
        # A recording's sets are packed already, and its seat says which action picks.
        idle = ("atari_preprocessing", "running_statistics", "sets", "max_items", "picks")
        adapted = in_use(run, tuple(name for name in ADAPTING if name not in idle))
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
        policy, rows = learner.policy, max(run.dataset_megabytes * 2**20 // learner.lanes.row_bytes, 1)
        sides = self._split(player, min(rows, run.holdout_steps))
        learned, held_out = (self._recorded.selection(side, policy) for side in sides)
        inherited = self._config.players.get(player.name, self._config.default_player).settings.init_from
        total, returns = 0, []
        for selection in (learned, held_out):
            for some in self._recorded.checked(selection, policy, learner.settings.needs_rewards):
                if fresh and not inherited and selection is learned:
                    policy.inputs.update({key: values[some.decisions] for key, values in some.columns.items()})
                total = checksum(some, total)
                if some.rewards is not None and not learner.settings.needs_rewards:
                    returns.append(np.add.reduceat(some.rewards.astype(float), some.lengths.cumsum() - some.lengths))
        if returns and (low := min(map(np.min, returns))) < (high := max(map(np.max, returns))):
            self._lines.append(f"bc clones returns of {low:.4g} and {high:.4g} alike; --algo iql prefers the better")
        if len(held_out):
            judged = np.flatnonzero(held_out.lengths.cumsum() - held_out.lengths < _MOST_JUDGED)
            held_out.load(learner.held_out, judged.tolist())
        self._checksums[player.name], self._held_out[player.name] = total, self._recorded.listed(held_out.entries)
        self._feeds[player.name] = feed = DatasetLoader(
            learned, learner.lanes, rows, derive(run.seed, "feed", player.name)
        )
        line = f"{player.name} learns from {len(learned):,} episodes"
        line += f", streamed in {feed.windows:,} parts" if feed.windows > 1 else ""
        self._lines.append(line + (f"; {len(held_out):,} held out" if len(held_out) else ""))

    def _split(self, player: Player, most: int) -> tuple[list[Entry], list[Entry]]:
        """The learner's episodes to learn from and to hold out. The seats of one game stay on one side."""
        run, names = self._config.run, list(self.seats)
        games: dict[Any, list[Entry]] = {}
        for entry in self._recorded.of_seats({names[seat] for seat in player.seats}, self.seats):
            game = self._recorded.labels[entry].game
            games.setdefault((entry.source, game, game is None and entry), []).append(entry)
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
