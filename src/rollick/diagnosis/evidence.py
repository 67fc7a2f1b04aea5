"""What a few episodes of an agent, and of other players in its place, show about a task with one seat."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rollick.collector.collector import Collector, StepObserver
from rollick.spaces import TERMINATED, Seat
from rollick.spaces.layout import bounds_of

AGENT, RANDOM, BASELINE = "agent", "random", "baseline"
UNINFORMATIVE = 0.02  # the `predictability` up to which observations seem to be of no use

_MOST_STEPS = 50_000  # that are kept of one player
_MOST_INPUTS = 256
_FEWEST_ROWS, _MOST_ROWS = 400, 1200
_LOOKAHEADS = (1, 10, 50)
_STUCK = 0.98  # of the steps


@dataclass
class Trajectory:
    checksums: list[int] = field(default_factory=list)  # of each observation
    inputs: list[np.ndarray] = field(default_factory=list)  # each as a row of numbers, if they are few
    commands: list[np.ndarray] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    terminated: bool = False


class Trajectories(StepObserver):
    """Keeps the episodes of the first world, if it has only one seat."""

    seat: Seat

    def __init__(self) -> None:
        self.episodes: list[Trajectory] = []
        self._open, self._room = Trajectory(), _MOST_STEPS

    def before_tick(self, collector: Collector) -> None:
        worlds = collector.worlds
        if self._room > 0 and len(worlds.seats) == 1 and worlds.acting[0, 0]:
            self.seat = worlds.seats[0]
            rows = [column[0].ravel() for column in worlds.observation[0].values()]
            self._open.checksums.append(zlib.crc32(b"".join(row.tobytes() for row in rows)))
            if sum(map(len, rows)) <= _MOST_INPUTS:
                self._open.inputs.append(np.concatenate(rows, dtype=np.float64))
            self._open.commands.append(worlds.commands[0][0].copy())
            self._open.rewards.append(0.0)

    def after_tick(self, collector: Collector) -> None:
        if self._open.rewards:
            self._open.rewards[-1] += float(collector.worlds.reward[0, 0])
            self._open.terminated = bool(collector.worlds.ending[0, 0] == TERMINATED)

    def after_episode(self) -> None:
        if self._open.rewards:
            self.episodes.append(self._open)
        self._open, self._room = Trajectory(), self._room - len(self._open.rewards)


def weigh(seat: Seat, played: Mapping[str, list[Trajectory]]) -> dict[str, Any]:
    """The findings, as JSON values. `played` holds the same episodes for AGENT, RANDOM and any BASELINE."""
    every = played[AGENT] + played[RANDOM]
    rewards = np.concatenate([episode.rewards for episode in every])
    same_reward = bool((rewards == rewards[0]).all())
    return {
        "constant_observation": len({checksum for episode in every for checksum in episode.checksums}) == 1,
        # The same reward at every step still says something if the episodes differ in length.
        "constant_reward": same_reward and (not rewards[0] or len({len(each.rewards) for each in every}) == 1),
        "inert_actions": _are_inert(played[AGENT], played[RANDOM]),
        "stuck_actions": _stuck(seat, np.concatenate([episode.commands for episode in played[AGENT]])),
        "predictability": predictability(played[RANDOM]),
        "wait": _wait(every),
        "early": {name: [sum(_fifth(each.rewards)) for each in episodes] for name, episodes in played.items()},
        "late": {name: [sum(_fifth(each.rewards[::-1])) for each in episodes] for name, episodes in played.items()},
    }


def predictability(episodes: list[Trajectory]) -> float | None:
    """The share of the coming rewards' variance that observations explain beyond actions, on episodes held out.

    It is the highest over several lookaheads, or None if the episodes are too few or their rewards too even to tell.
    """
    gains = []
    for lookahead in _LOOKAHEADS if len(episodes) > 1 and episodes[0].inputs else ():
        sums = [_sums_ahead(episode, lookahead) for episode in episodes]
        rows = [(each, step) for each, own in zip(episodes, sums, strict=True) for step in range(len(own))]
        chosen = np.unique(np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS)).astype(int))
        targets = np.concatenate(sums)[chosen]
        halves = np.repeat(np.arange(len(sums)) % 2, [len(own) for own in sums])[chosen] == 0
        if len(targets) >= _FEWEST_ROWS and all(_varies(targets[half]) for half in (halves, ~halves)):
            acted = _similarity(np.array([rows[index][0].commands[rows[index][1]] for index in chosen]))
            observed = _similarity(np.array([rows[index][0].inputs[rows[index][1]] for index in chosen]))
            errors = [_error(kernel, targets, halves) for kernel in (acted, acted + observed * (1 + acted))]
            gains.append((errors[0] - errors[1]) / targets.var())
    return float(max(gains)) if gains else None


def _sums_ahead(episode: Trajectory, lookahead: int) -> np.ndarray:
    """For each step that has them, the next rewards' sum. A true ending is followed by zeros."""
    totals = np.cumsum([0.0, *episode.rewards, *[0.0] * ((lookahead - 1) * episode.terminated)])
    return totals[lookahead:] - totals[:-lookahead]


def _varies(values: np.ndarray) -> bool:
    """By more than a few rare events, from which nothing could be fitted."""
    return len(values) > 0 and np.mean(~np.isclose(values, np.median(values), atol=0)) > 0.05


def _similarity(rows: np.ndarray) -> np.ndarray:
    """A linear kernel plus a Gaussian one, over standardised columns. [N, columns] in, [N, N] out."""
    rows = rows[:, rows.std(0) > 0]
    rows = (rows - rows.mean(0)) / rows.std(0)
    products = rows @ rows.T / max(rows.shape[1], 1)
    squares = products.diagonal()
    return products + np.exp(2 * products - squares[:, None] - squares)


def _error(kernel: np.ndarray, targets: np.ndarray, halves: np.ndarray) -> float:
    """The mean squared error of kernel ridge regression from each half to the other, at the best of three ridges."""
    errors = np.zeros(3)
    for known in (halves, ~halves):
        centred = targets - targets[known].mean()
        for index, ridge in enumerate((1, 30, 1000)):
            weights = np.linalg.solve(kernel[known][:, known] + ridge * np.eye(known.sum()), centred[known])
            errors[index] += np.square(kernel[~known][:, known] @ weights - centred[~known]).sum()
    return float(errors.min()) / len(targets)


def _are_inert(ours: list[Trajectory], theirs: list[Trajectory]) -> bool:
    """Whether other actions led to the very same observations and rewards."""
    pairs = list(zip(ours, theirs, strict=False))
    alike = all((one.checksums, one.rewards) == (other.checksums, other.rewards) for one, other in pairs)
    return alike and sum(int(np.not_equal(one.commands, other.commands).any(1).sum()) for one, other in pairs) >= 5


def _stuck(seat: Seat, commands: np.ndarray) -> list[list[Any]]:
    """The name and value of each continuous action that stays at one of its bounds. Moving between them is fine."""
    leaves = seat.action.leaves if seat.action.table is None else []
    names = [
        leaf.kind == "box" and (leaf.name if leaf.size == 1 else f"{leaf.name}[{index}]")
        for leaf in leaves
        for index in range(leaf.size)
    ]
    return [
        [name, float(bound)]
        for name, values, low, high in zip(names, commands.T, *bounds_of(seat.action.leaves), strict=False)
        for bound in (low, high)
        if name and 0 < high - low < np.inf and np.mean(abs(values - bound) < 0.01 * (high - low)) >= _STUCK
    ]


def _wait(episodes: list[Trajectory]) -> float | None:
    """The median of the steps from a decision to the next reward that is not the usual one."""
    values, counts = np.unique(np.concatenate([each.rewards for each in episodes]), return_counts=True)
    waits = []
    for episode in episodes:
        events = np.flatnonzero(np.not_equal(episode.rewards, values[counts.argmax()]))
        steps = np.arange(events[-1] + 1 if len(events) else 0)
        waits += (events[np.searchsorted(events, steps)] - steps).tolist()
    return float(np.median(waits)) if waits else None


def _fifth(rewards: list[float]) -> list[float]:
    return rewards[: max(len(rewards) // 5, 1)]
