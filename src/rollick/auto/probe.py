"""Describes a task by playing it at random for a moment."""

import math
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rollick.auto.task import Task
from rollick.envs import EnvSettings, Worlds, make_worlds
from rollick.envs.random_play import play_at_random
from rollick.errors import EnvError, RollickError
from rollick.spaces import MASK, TERMINATED, Seat

_ENOUGH_STEPS, _MOST_STEPS = 1000, 10_000
_ENOUGH_SECONDS, _MOST_SECONDS = 0.5, 20.0
_SHARE_OF_STEPS, _SHARE_OF_TIME = 0.04, 0.15
_SLOW = 5e-3  # seconds per step
_ASSUMED_COST = 1e-3  # seconds per step
_HOLD = 4  # ticks between new actions, on average; a fixed number could make every episode as long as the last
_RARE = 0.01  # events per step
_FEW_OUTCOMES = 3
_LARGEST_BOARD = 1024  # cells


@dataclass
class _Play:
    """What random play has shown."""

    steps: int = 0
    seconds: list[float] = field(default_factory=list)  # of each tick, per world
    lengths: list[int] = field(default_factory=list)  # of finished episodes, in decisions of their busiest seat
    true_endings: list[int] = field(default_factory=list)  # the lengths of those that were not cut off
    payments: list[tuple[float, float]] = field(default_factory=list)  # before an episode's last step, and in it
    repeats: int = 0  # steps with the action of the step before
    changes: int = 0  # those of them that had another reward
    most_acting: int = 0
    paid: bool = False
    varies: bool = False  # what the first seat observes
    zero_sum: bool = True


def probe(
    settings: EnvSettings,
    steps: int | None = None,
    seconds: float | None = None,
    *,
    timed: bool = True,
    announce: Callable[[str], None] | None = None,
) -> Task:
    """The task of an environment, for a small share of a budget. Unless it is `timed`, the clock plays no part.

    Its seed is its own, so all of a task's runs get the same description.
    """
    play = _Play()
    most_steps = _MOST_STEPS if steps is None else min(_MOST_STEPS, int(_SHARE_OF_STEPS * steps))
    most_seconds = min(_MOST_SECONDS, _SHARE_OF_TIME * (seconds or math.inf)) if timed else math.inf
    with closing(make_worlds(settings, 0, count=1, evaluation=True, lends=False)) as worlds:
        goals = worlds.has_goals()
        try:
            _play(worlds, play, most_steps, most_seconds)
        except EnvError as error:
            # Training meets it again where it can save the run, or where `restarts` deals with it.
            if announce is not None:
                announce(f"The probe of the task ended early. {error}")
    seat, compiled = worlds.seats[0], worlds.routine is not None
    cost = 0.0 if compiled or not (timed and play.seconds) else float(f"{statistics.median(play.seconds):.2g}")
    # Trying two copies takes some hundred steps, and only a quick simulator gains from them.
    multiplies = worlds.count == 1 and cost < _SLOW and most_steps >= _ENOUGH_STEPS and _has_twin(settings)
    ends = len(set(play.true_endings)) > 1 or any(each < (worlds.time_limit or 0) for each in play.true_endings)
    ends_matter = ends and play.paid
    return Task(
        seats=len(worlds.seats),
        turns=len(worlds.seats) > 1 and play.most_acting == 1,
        rivals=len(worlds.seats) == 2 and play.paid and play.zero_sum and seat.to_data() == worlds.seats[1].to_data(),
        open_board=bool(worlds.perfect_information)
        and play.most_acting == seat.action.width == len(seat.action.ends) == 1,
        zero_sum=len(worlds.seats) > 1 and play.paid and play.zero_sum,
        perfect_information=worlds.perfect_information,
        **_of_spaces(worlds),
        limit=worlds.time_limit,
        length=max(play.lengths, default=None),
        ending="early" if ends else "fixed" if play.true_endings else "cut",
        blind=play.steps > 1 and not play.varies,
        sparse=play.repeats > 100 and play.changes + len(play.true_endings) * ends_matter < _RARE * play.repeats,
        paid_at_end=_is_paid_at_end(play),
        goals=goals,
        copies=None if multiplies else worlds.count,
        compiled=compiled,
        cost=cost if timed else None,
    )


def unplayed(worlds: Worlds) -> Task:
    """The task of worlds that only their caller can play. Such loops are mostly slow, so it is taken to be."""
    return Task(**_of_spaces(worlds), cost=_ASSUMED_COST)


def _of_spaces(worlds: Worlds) -> dict[str, Any]:
    seat = worlds.seats[0]
    return {
        "inputs": sum(leaf.size for leaf in seat.observation.leaves),
        "unit_range": all(leaf.low.min() >= 0 and leaf.high.max() <= 1 for leaf in seat.observation.leaves),
        "pictures": _pictures(seat),
        "items": _has_items(seat) and not seat.picks,
        "sets": bool(seat.capacities),
        "categories": seat.action.mask_size,
        "continuous": seat.action.continuous_size,
        "bounded": all(_is_bounded(each) for each in worlds.seats),
    }


def _play(worlds: Worlds, play: _Play, most_steps: int, most_seconds: float) -> None:
    """Play until enough has been seen, which includes an episode's end unless the time limit is known."""
    random, started = np.random.default_rng(0), time.monotonic()
    decisions, totals = np.zeros(worlds.acting.shape, np.int64), np.zeros(worlds.count)
    last_reward, last_command = worlds.reward[0, 0], worlds.commands[0][0].copy()
    holds = len(worlds.seats) == 1 and worlds.count == 1
    worlds.reset()
    first = _observed(worlds)
    while play.steps < most_steps and (elapsed := time.monotonic() - started) < most_seconds:
        hurried = most_seconds < math.inf and elapsed > _ENOUGH_SECONDS
        enough = hurried or play.steps >= min(_ENOUGH_STEPS, most_steps // 2)
        if enough and (play.lengths or worlds.time_limit):
            return
        if not (holds and decisions[0, 0] and random.integers(_HOLD) and _is_legal_still(worlds)):
            play_at_random(worlds, random)
        decisions += worlds.acting
        play.steps += worlds.count
        play.varies = play.varies or _observed(worlds) != first
        play.most_acting = max(play.most_acting, int(worlds.acting[0].sum()))
        before = time.perf_counter()
        worlds.step()
        play.seconds.append((time.perf_counter() - before) / worlds.count)
        if decisions[0, 0] > 1 and (worlds.commands[0][0] == last_command).all():
            play.repeats += 1
            play.changes += bool(worlds.reward[0, 0] != last_reward)
        last_reward, last_command[:] = worlds.reward[0, 0], worlds.commands[0][0]
        totals += worlds.reward.sum(1)
        play.paid |= bool(worlds.reward.any())
        for world in np.flatnonzero(worlds.over):
            play.lengths.append(max(int(decisions[world].max()), 1))
            if (worlds.ending[world] == TERMINATED).any():
                play.true_endings.append(play.lengths[-1])
            play.payments.append((totals[world] - (last := worlds.reward[world].sum()), last))
            play.zero_sum &= bool(abs(totals[world]) < 1e-9)
            decisions[world] = totals[world] = 0


def _is_paid_at_end(play: _Play) -> bool:
    """By an amount, as opposed to a win or a loss, for which only a discount makes an agent hurry."""
    amounts = {last for _, last in play.payments}
    return len(amounts) > _FEW_OUTCOMES and bool(np.less(*np.var(play.payments, 0)))


def _observed(worlds: Worlds) -> list[bytes]:
    return [column.tobytes() for key, column in worlds.observation[0].items() if key != MASK]


def _is_legal_still(worlds: Worlds) -> bool:
    """Whether the command of the only seat may be given again."""
    return not worlds.seats[0].masked or bool(worlds.observation[0][MASK].all())


def _has_twin(settings: EnvSettings) -> bool:
    """Whether two copies can be made, and leave each other alone."""
    try:
        with closing(make_worlds(settings, 0, count=2, evaluation=True, lends=False)) as worlds:
            return bool(settings.workers or settings.restarts or not worlds.isolated)
    except RollickError:
        return False


def _pictures(seat: Seat) -> str:
    shapes = {leaf.key: leaf.shape for leaf in seat.observation.leaves}
    cells = [
        shapes[key][axes.index("H")] * shapes[key][axes.index("W")]
        for key, axes in seat.pictures.items()
        if key in shapes
    ]
    return "none" if not cells or _has_items(seat) else "screen" if max(cells) > _LARGEST_BOARD else "board"


def _has_items(seat: Seat) -> bool:
    count = seat.action.mask_size
    tables = [leaf for leaf in seat.observation.leaves if leaf.kind == "box" and leaf.shape[:-1] == (count,)]
    tables = [leaf for leaf in tables if leaf.key not in seat.capacities]
    return seat.masked and seat.action.width == 1 and len(tables) == 1 and tables[0].dtype.kind == "f"


def _is_bounded(seat: Seat) -> bool:
    boxes = [leaf for leaf in seat.action.leaves if leaf.kind == "box"]
    return all(max(np.abs(leaf.low).max(), np.abs(leaf.high).max()) < 1e18 for leaf in boxes)
