"""What policies did in an evaluation, decision by decision."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from rollick.envs.worlds import Worlds
from rollick.runs import atomic_write, strict_json
from rollick.spaces import TERMINATED, TRUNCATED, ActionLayout, Leaf, Seat
from rollick.tools.text import csv_rows, span, suffix_of
from rollick.training.collector import Collector
from rollick.training.evaluation.evaluator import Onlooker

_BINS = 10
_LARGEST_TRACED = 1024  # numbers in one leaf of an observation


def element_names(leaf: Leaf) -> list[str]:
    """A name for each number of a leaf, such as "action" or "observation.arm[2]"."""
    return [_element(leaf.key, index) for index in np.ndindex(leaf.shape)]


class ActionCounts(Onlooker):
    def __init__(self) -> None:
        self._taken: dict[str, tuple[ActionLayout, list[np.ndarray]]] = {}

    def before_tick(self, collector: Collector) -> None:
        worlds = collector.worlds
        for seat in np.flatnonzero(worlds.acting[0]):
            name = collector.actors[collector.seated[0, seat]].name
            self._taken.setdefault(name, (worlds.seats[seat].action, []))[1].append(worlds.commands[seat][0].copy())

    def histograms(self) -> dict[str, dict[str, dict[str, int]]]:
        """For each policy and each element of its action, how often it chose each category or range of values."""
        histograms: dict[str, dict[str, dict[str, int]]] = {}
        for policy, (layout, commands) in self._taken.items():
            columns = iter(np.stack(commands).T)
            histograms[policy] = {
                name: _histogram(next(columns), leaf.kind == "box", low, high)
                for leaf in layout.commands.leaves
                for name, low, high in zip(element_names(leaf), leaf.low.ravel(), leaf.high.ravel(), strict=True)
            }
        return histograms


def _histogram(values: np.ndarray, continuous: bool, low: float, high: float) -> dict[str, int]:
    if not continuous:
        counts = Counter(values.astype(np.int64).tolist())
        unused = range(int(low), int(high) + 1) if high - low < 2 * _BINS else ()
        return {str(category): counts[category] for category in sorted({*counts, *unused})}
    if not high - low < 1e18:
        low, high = values.min(), values.max()
    in_bins, edges = np.histogram(values.astype(np.float64).clip(low, high), _BINS, (float(low), float(high)))
    histogram = Counter[str]()
    for count, start, end in zip(in_bins.tolist(), edges.round(9), edges[1:].round(9), strict=False):
        histogram[span(start, end)] += count
    return dict(histogram)


class Trace(Onlooker):
    """One row for each decision. Its reward is all that the seat earned until its next decision or its end."""

    def __init__(self, write: Callable[[Mapping[str, Any]], None]) -> None:
        self._write = write
        self._open: dict[int, dict[str, Any]] = {}
        self._episode = self._step = 0

    def before_tick(self, collector: Collector) -> None:
        worlds = collector.worlds
        for index in np.flatnonzero(worlds.acting[0]).tolist():
            self._close(index)
            seat = worlds.seats[index]
            self._open[index] = {
                "episode": self._episode,
                "step": self._step,
                "seat": worlds.seat_names[index],
                "policy": collector.actors[collector.seated[0, index]].name,
                **{leaf.key: worlds.seen[index][leaf.key][0].astype(leaf.dtype) for leaf in _traced(seat)},
                **_action(seat.action, worlds.commands[index][0]),
                "reward": 0.0,
                "terminated": False,
                "truncated": False,
            }
        self._step += bool(worlds.acting[0].any())

    def after_tick(self, collector: Collector) -> None:
        for index, row in self._open.items():
            ending = int(collector.worlds.ending[0, index])
            row["reward"] += float(collector.worlds.reward[0, index])
            row["terminated"] |= ending == TERMINATED
            row["truncated"] |= ending == TRUNCATED

    def after_episode(self) -> None:
        for index, row in list(self._open.items()):
            row["truncated"] = not row["terminated"]
            self._close(index)
        self._episode, self._step = self._episode + 1, 0

    def _close(self, index: int) -> None:
        if index in self._open:
            self._write(self._open.pop(index))


def _traced(seat: Seat) -> list[Leaf]:
    return [leaf for leaf in seat.observation.leaves if leaf.size <= _LARGEST_TRACED]


def _action(layout: ActionLayout, command: np.ndarray) -> dict[str, Any]:
    action = layout.unpack(command)
    return {leaf.key: np.asarray(leaf.pick(action)) for leaf in layout.commands.leaves}


@contextmanager
def tracing(path: str | os.PathLike[str], worlds: Worlds) -> Iterator[Trace]:
    """A trace that is written to a .csv or .jsonl file as it grows."""
    if suffix_of(path, "a trace", (".csv", ".jsonl")) == ".jsonl":
        with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8") as file:
            yield Trace(lambda row: print(strict_json(row), file=file))
        return
    leaves = [leaf for seat in worlds.seats for leaf in _traced(seat)]
    leaves += [leaf for seat in worlds.seats for leaf in seat.action.commands.leaves]
    numbers = dict.fromkeys(name for leaf in leaves for name in element_names(leaf))
    with csv_rows(path, ["episode", "step", "seat", "policy", *numbers, "reward", "terminated", "truncated"]) as add:
        yield Trace(lambda row: add(_flat(row)))


def _flat(row: Mapping[str, Any]) -> dict[str, Any]:
    arrays = {key: np.asarray(value) for key, value in row.items() if isinstance(value, np.ndarray | np.generic)}
    elements = {
        _element(key, index): array[index] for key, array in arrays.items() for index in np.ndindex(array.shape)
    }
    return {**row, **elements}


def _element(key: str, index: tuple[int, ...]) -> str:
    return key + "".join(f"[{each}]" for each in index)
