"""Does a Discrete action pick one of a set's items? The spaces cannot say, so the environment is played to find out."""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from rollick.envs.base import Worlds
from rollick.envs.random_play import play_at_random
from rollick.errors import EnvError, UsageError
from rollick.spaces import MASK, Seat
from rollick.spaces.sets import Graph, Things

_TICKS = 64
_MOST_MOVES = 9  # so few actions are as likely to be the directions of a move as to be items


@dataclass
class _Evidence:
    """What has been seen of one set beside a seat's Discrete action."""

    name: str
    is_graph: bool
    too_many: bool = False  # items for the action to name
    too_few: bool = False
    strays: bool = False  # the mask has allowed an action that names no item


def may_pick(seat: Seat) -> bool:
    has_choice = any(isinstance(leaf.space, spaces.Discrete) for leaf in seat.action.leaves)
    return has_choice and seat.action.table is None and any(isinstance(leaf.space, Things) for leaf in seat.raw.leaves)


def find_picks(worlds: Worlds) -> str | bool:
    """The value of `picks` for these worlds, which are of no more use afterwards. Where it is unclear, it raises."""
    seats = {index: seat for index, seat in enumerate(worlds.seats) if may_pick(seat)}
    evidence = {
        (index, leaf.key): _Evidence(leaf.key.removeprefix("observation."), isinstance(leaf.space, Graph))
        for index, seat in seats.items()
        for leaf in seat.observation.leaves
        if isinstance(leaf.space, Things)
    }
    answers: set[str | bool | None] = {None}
    if all(isinstance(seat.action.space, spaces.Discrete) for seat in seats.values()):
        random = np.random.default_rng(0)
        worlds.reseed(0)
        worlds.reset()
        for _ in range(_TICKS):
            play_at_random(worlds, random)
            for (index, key), seen in evidence.items():
                _note(worlds, index, key, seen, random)
            worlds.step()
        fails = any(seen.too_few and not seen.too_many for seen in evidence.values()) and _fails(worlds, random)
        answers = {
            _answer(seat, [seen for (own, _), seen in evidence.items() if own == index], fails)
            for index, seat in seats.items()
        }
    answer = answers.pop()
    if answers or answer is None:
        name, action = next(iter(evidence.values())).name, next(iter(seats.values())).action
        part = next(leaf.key for leaf in action.leaves if isinstance(leaf.space, spaces.Discrete))
        example = name if part == "action" else f"{{{part.removeprefix('action.')}: {name}}}"
        raise UsageError(
            f"It is unclear whether an action of {worlds.name} picks an item of a set by its place. "
            f"If it does, say which, as in picks={example}. If not, set picks=false."
        )
    return answer


def _note(worlds: Worlds, index: int, key: str, seen: _Evidence, random: np.random.Generator) -> None:
    """Take note of a set, and keep the random actions to its items for as long as they may be picks."""
    seat, columns = worlds.seats[index], worlds.observation[index]
    count, first = seat.action.mask_size, seat.action.leaves[0].low
    for world in np.flatnonzero(worlds.acting[:, index]):
        items = np.flatnonzero(columns[key][world, :, 0])
        legal = np.flatnonzero(columns[MASK][world]) if seat.masked else np.arange(count)
        seen.too_many |= bool((items >= count).any())
        seen.too_few |= len(items) < count
        seen.strays |= seat.masked and not np.isin(legal, items).all()
        named = np.intersect1d(legal, items)
        if not seen.too_many and len(named) and worlds.commands[index][world, 0] - first not in named:
            worlds.commands[index][world] = first + random.choice(named)


def _fails(worlds: Worlds, random: np.random.Generator) -> bool:
    """Whether the environment, which has taken actions that name items, fails on those that may not."""
    try:
        for _ in range(_TICKS):
            play_at_random(worlds, random)
            worlds.step()
    except EnvError:
        return True
    return False


def _answer(seat: Seat, sets: list[_Evidence], fails: bool) -> str | bool | None:
    few_actions = seat.action.mask_size <= _MOST_MOVES
    fitting = [seen for seen in sets if not seen.too_many and not (seen.strays and few_actions and not fails)]
    if len(fitting) != 1:
        return None if fitting else False
    (seen,) = fitting
    matches = not seen.strays if seat.masked else not few_actions or (seen.is_graph and not seen.too_few)
    return seen.name if fails or matches else None
