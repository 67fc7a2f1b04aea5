"""A recorded episode, and the base class of data sets."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from rollick.spaces import Seat

#: About how many numbers are parsed or checked in one go.
NUMBERS_AT_ONCE = 2**19


class Labels(NamedTuple):
    """Whose episode it is. The episodes of one `game` were played together, each in a seat of its own."""

    seat: str | None = None
    player: str | None = None
    #: The players of the game's other seats, joined by "+" if they differ.
    opponent: str | None = None
    game: int | None = None


@dataclass(frozen=True)
class Flat:
    """Rows of a table [N, columns], which become the leaves of a space only once that is known."""

    values: np.ndarray
    names: tuple[str, ...]


@dataclass(frozen=True)
class Episode:
    """The T decisions of one seat. Observations and actions are nested as their spaces are, with time first."""

    observations: Any  # T + 1
    actions: Any  # T
    rewards: np.ndarray | None = None  # T
    #: Whether it truly ended. If not it was cut off, and what would have followed is estimated.
    terminated: bool = False
    masks: np.ndarray | None = None  # T or T + 1
    #: For errors: the file and the episode, and in a text file the line of each decision.
    where: str = "episode"
    lines: np.ndarray | None = None


class Joined(NamedTuple):
    """Episodes end to end, so that many short ones cost no more to check than one long one."""

    indices: Sequence[int]
    #: Their arrays, as if they were one episode's.
    steps: Episode
    terminated: np.ndarray


class Dataset(ABC):
    """Episodes that are read only when they are asked for."""

    name: str
    #: The number of decisions in each episode.
    lengths: list[int]
    labels: list[Labels]
    #: The observation and action space, where it states them.
    spaces: tuple[Space[Any], Space[Any]] | None = None
    #: The action space whose order of keys its flat masks follow, where that is known.
    mask_space: Space[Any] | None = None
    #: The seat that a recording of ours was made in, which also knows how observations were preprocessed.
    seat: Seat | None = None
    #: Why it is not known which of its endings are true ones. That matters to a learner that values what follows.
    unclear: str | None = None

    @abstractmethod
    def read(self, indices: Iterable[int]) -> Iterator[Episode]: ...

    def read_joined(self, indices: Sequence[int]) -> Iterator[Joined]:
        held: dict[int, Episode] = {}
        last, size = None, 0
        for index, episode in zip(indices, self.read(indices), strict=True):
            form = _form(episode, self.lengths[index])
            if held and (form != last or size > NUMBERS_AT_ONCE):
                yield _joined(held)
                held, size = {}, 0
            held[index], last = episode, form
            size += row_size(episode.observations) * (self.lengths[index] + 1)
        if held:
            yield _joined(held)

    def describe(self) -> list[str]:
        """Short lines about how it is read, for a run's header."""
        return []


def mapped(function: Callable[..., Any], value: Any, *others: Any) -> Any:
    """`function` of each array in nested dicts and tuples, and of those at the same place in `others`."""
    if isinstance(value, Mapping):
        return {key: mapped(function, value[key], *(other[key] for other in others)) for key in value}
    if isinstance(value, tuple):
        return tuple(mapped(function, *parts) for parts in zip(value, *others, strict=True))
    if isinstance(value, Flat):
        return Flat(function(value.values, *(other.values for other in others)), value.names)
    return function(value, *others)


def arrays_in(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, value)
    return found


def row_size(value: Any) -> int:
    return max(sum(math.prod(array.shape[1:]) for array in arrays_in(value)), 1)


def _form(episode: Episode, steps: int) -> Any:
    """What episodes must share to be joined, so that no fault of one is made up for by another."""
    return mapped(
        lambda array: array if array is None else (array.dtype, sum(array.shape[:1]) - steps, array.shape[1:]),
        (episode.observations, episode.actions, episode.rewards, episode.masks),
    )


def _joined(episodes: dict[int, Episode]) -> Joined:
    first, *others = episodes.values()
    if others:
        observations, actions, rewards, masks = mapped(
            lambda *arrays: None if arrays[0] is None else np.concatenate(arrays),
            *((each.observations, each.actions, each.rewards, each.masks) for each in episodes.values()),
        )
        first = Episode(observations, actions, rewards, masks=masks, where=first.where)
    return Joined(list(episodes), first, np.array([each.terminated for each in episodes.values()]))
