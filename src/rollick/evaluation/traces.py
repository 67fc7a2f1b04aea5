"""What policies did in an evaluation, decision by decision."""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from rollick.collector.collector import Collector, StepObserver
from rollick.envs.base import Worlds
from rollick.envs.values import flat_info
from rollick.evaluation.histograms import Histograms, histograms
from rollick.runs import atomic_write, check_output, strict_json
from rollick.runs.tables import csv_rows
from rollick.spaces import TERMINATED, TRUNCATED, ActionLayout, Leaf, Seat
from rollick.spaces.names import Names
from rollick.spaces.order import command_order
from rollick.text import suffix_of

_LARGEST_TRACED = 1024  # numbers in one leaf of an observation


class ActionCounts(StepObserver):
    def __init__(self) -> None:
        self._taken: dict[str, tuple[ActionLayout, list[np.ndarray]]] = {}
        self._names = Names()

    def before_tick(self, collector: Collector) -> None:
        worlds, self._names = collector.worlds, collector.worlds.names
        for seat in np.flatnonzero(worlds.acting[0]):
            name, own = collector.actors[collector.seated[0, seat]].name, worlds.seats[seat].action
            layout, commands = self._taken.setdefault(name, (own, []))
            order = None if layout is own else command_order(layout, own)
            commands.append(worlds.commands[seat][0].copy() if order is None else worlds.commands[seat][0][order])

    def histograms(self) -> dict[str, Histograms]:
        """Those of each policy."""
        return {
            name: histograms(layout, np.stack(commands), self._names)
            for name, (layout, commands) in self._taken.items()
        }


class LastInfos(StepObserver):
    """The `info` at the end of each episode. In a game, each seat's entries are under its name."""

    def __init__(self, worlds: Worlds) -> None:
        self._worlds = worlds
        self.infos: list[dict[str, Any]] = []

    def after_episode(self) -> None:
        infos, names = self._worlds.latest_infos(), self._worlds.seat_names
        self.infos.append(
            infos.get(0, {}) if len(names) == 1 else flat_info({names[seat]: infos[seat] for seat in infos})
        )


class Trace(StepObserver):
    """One row for each decision. Its reward is all that the seat earned until its next decision or its end.

    Its `info` is the last that the seat was given in that time.
    """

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
                **{leaf.key: worlds.observation[index][leaf.key][0].astype(leaf.dtype) for leaf in traced_leaves(seat)},
                **_action(seat.action, worlds.commands[index][0]),
                "reward": 0.0,
                "terminated": False,
                "truncated": False,
            }
        self._step += bool(worlds.acting[0].any())

    def after_tick(self, collector: Collector) -> None:
        infos = collector.worlds.latest_infos()
        for index, row in self._open.items():
            ending = int(collector.worlds.ending[0, index])
            if infos.get(index) and not (row["terminated"] or row["truncated"]):
                row["info"] = infos[index]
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


def traced_leaves(seat: Seat) -> list[Leaf]:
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
    # Which entries `info` has is known only at the end, so the rows wait on disk for their heading.
    with tempfile.TemporaryFile() as waiting:
        columns, count = dict.fromkeys(_columns(worlds)), 0

        def keep(row: Mapping[str, Any]) -> None:
            nonlocal count
            columns.update(dict.fromkeys(flat := flat_row(row, worlds)))
            pickle.dump(flat, waiting)
            count += 1

        check_output(path)
        yield Trace(keep)
        waiting.seek(0)
        with csv_rows(path, list(columns)) as add:
            for _ in range(count):
                add(pickle.load(waiting))


def flat_row(row: Mapping[str, Any], worlds: Worlds) -> dict[str, Any]:
    """A row of a trace with a single value under each name."""
    seat, flat = worlds.seats[worlds.seat_names.index(row["seat"])], dict(row)
    for leaf in (*traced_leaves(seat), *seat.action.commands.leaves):
        flat |= zip(worlds.names.columns(leaf), np.ravel(flat.pop(leaf.key)), strict=True)
        if choices := worlds.names.choices(leaf):
            flat[f"{leaf.key}.name"] = choices[int(flat[leaf.key])]
    info = flat.pop("info", {})
    return flat | {f"info.{key}": value for key, value in info.items()}


def _columns(worlds: Worlds) -> list[str]:
    leaves = [leaf for seat in worlds.seats for leaf in traced_leaves(seat)]
    leaves += [leaf for seat in worlds.seats for leaf in seat.action.commands.leaves]
    numbers = [name for leaf in leaves for name in worlds.names.columns(leaf)]
    return ["episode", "step", "seat", "policy", *numbers, "reward", "terminated", "truncated"]
