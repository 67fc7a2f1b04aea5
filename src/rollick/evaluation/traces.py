"""What policies did in an evaluation, decision by decision."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from rollick.collector.collector import Collector, StepObserver
from rollick.envs.base import Worlds
from rollick.evaluation.histograms import Histograms, element_name, element_names, histograms
from rollick.runs import atomic_write, strict_json
from rollick.runs.tables import csv_rows
from rollick.spaces import TERMINATED, TRUNCATED, ActionLayout, Leaf, Seat
from rollick.spaces.order import command_order
from rollick.text import suffix_of

_LARGEST_TRACED = 1024  # numbers in one leaf of an observation


class ActionCounts(StepObserver):
    def __init__(self) -> None:
        self._taken: dict[str, tuple[ActionLayout, list[np.ndarray]]] = {}

    def before_tick(self, collector: Collector) -> None:
        worlds = collector.worlds
        for seat in np.flatnonzero(worlds.acting[0]):
            name, own = collector.actors[collector.seated[0, seat]].name, worlds.seats[seat].action
            layout, commands = self._taken.setdefault(name, (own, []))
            order = None if layout is own else command_order(layout, own)
            commands.append(worlds.commands[seat][0].copy() if order is None else worlds.commands[seat][0][order])

    def histograms(self) -> dict[str, Histograms]:
        """Those of each policy."""
        return {name: histograms(layout, np.stack(commands)) for name, (layout, commands) in self._taken.items()}


class Trace(StepObserver):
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
                **{leaf.key: worlds.observation[index][leaf.key][0].astype(leaf.dtype) for leaf in _traced(seat)},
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
        element_name(key, index): array[index] for key, array in arrays.items() for index in np.ndindex(array.shape)
    }
    return {**row, **elements}
