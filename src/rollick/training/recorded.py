"""The recorded episodes of a run: which there are, whose they are, and whether a policy can learn from them."""

import fnmatch
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from rollick.activity import working
from rollick.config.config import Config
from rollick.config.offline import Supplied, as_sources
from rollick.datasets import Dataset, Entry, Labels, Selection, open_sources
from rollick.datasets.checks import Rows
from rollick.errors import UsageError
from rollick.policies import Policy
from rollick.settings.data import is_marker, pass_again

_MOST_DESCRIBED = 5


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


class RecordedEpisodes:
    """The data sets that a config names."""

    def __init__(self, config: Config) -> None:
        run = config.run
        if (stranger := config.untrusted_source) and any(isinstance(each, str) for each in as_sources(run.dataset)):
            raise UsageError(f"{stranger} reads a data set outside its folder. If you trust it, pass --trust.")
        self.sources = open_dataset(run.dataset, run.dataset_columns)
        self.labels = select(self.sources, run.dataset_players)

    def of_seats(self, own: Collection[str | None], known: Collection[str | None]) -> list[Entry]:
        """The episodes of some seats, and those that name none of the `known` ones."""
        entries = [entry for entry, labels in self.labels.items() if labels.seat in own or labels.seat not in known]
        if not entries:
            raise UsageError(
                f"The data set has no episode of {', '.join(sorted(map(str, own)))} to learn from. "
                "Record some, or give those seats a scripted policy."
            )
        return entries

    def listed(self, entries: Sequence[Entry]) -> np.ndarray:
        """The source, the number and the steps of each. [episodes, 3]"""
        rows = [(source, episode, self.sources[source].lengths[episode]) for source, episode in entries]
        return np.array(rows, np.int64).reshape(-1, 3)

    def selection(self, entries: Sequence[Entry], policy: Policy) -> Selection:
        return Selection(self.sources, entries, policy.seat, policy.commands.inverse)

    def checked(self, selection: Selection, policy: Policy, needs_rewards: bool) -> Iterator[Rows]:
        """The selection's rows, if they can serve the policy."""
        for source in self.sources:
            if source.unclear and needs_rewards:
                raise UsageError(source.unclear)
            if (hold := source.seat and source.seat.hold) and hold != (policy.seat.hold or 1):
                raise UsageError(f"{source.name} holds each action for {hold} steps. Set frame_skip={hold}.")
        for where, rows in selection.read():
            if rows.rewards is None and needs_rewards:
                raise UsageError(
                    f"{where} has no rewards. Add them, name them with dataset_columns.reward=NAME, "
                    "or use --algo bc, which needs none."
                )
            yield rows

    def describe(self) -> list[str]:
        lines, more = [], len(self.sources) - _MOST_DESCRIBED
        for source in self.sources[:_MOST_DESCRIBED]:
            lines += [f"{source.name}: {len(source.lengths):,} episodes, {sum(source.lengths):,} steps"]
            lines += source.describe()
        return lines + [f"and {more} more"] * (more > 0)


def refuse_changed(saved: dict[str, int], checksums: dict[str, int]) -> None:
    if saved != checksums:
        raise UsageError(
            "The data set is not what it was when the run began. "
            "To learn from other data, start a new run with init_from."
        )
