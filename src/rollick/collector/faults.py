"""Finds and words what the collector refused to take in."""

import numpy as np

from rollick.envs.base import Worlds
from rollick.errors import EnvError
from rollick.spaces import MASK, TERMINATED, Columns, Seat
from rollick.spaces.strays import find_stray, in_words

_LARGEST_REWARD = 1e30


def explain_bad_input(worlds: Worlds, steps: int) -> EnvError:
    """The error for the first value that cannot be read, or the first mask that allows nothing."""
    for world in range(worlds.count):
        for index, seat in enumerate(worlds.seats):
            reward, problem = worlds.reward[world, index], None
            if not abs(reward) < _LARGEST_REWARD:
                problem = f"{in_words(reward)} as the reward"
            if ending := worlds.ending[world, index]:
                problem = problem or find_stray(
                    seat, worlds.final_observation[index], world, categories=ending != TERMINATED
                )
            if worlds.acting[world, index]:
                seen = worlds.observation[index]
                problem = problem or find_stray(seat, seen, world) or _empty_mask(seat, seen, world)
            if problem:
                whose = f" for {worlds.seat_names[index]}" if len(worlds.seats) > 1 else ""
                return EnvError(
                    f"{worlds.name} (copy {world}) returned {problem}{whose} at step {steps:,}. "
                    "Nothing was learned from it."
                )
    raise AssertionError("The collector refused a tick that is sound.")


def _empty_mask(seat: Seat, columns: Columns, world: int) -> str | None:
    if not seat.masked:
        return None
    choices = np.split(columns[MASK][world], np.cumsum(seat.action.categories)[:-1])
    return None if all(choice.any() for choice in choices) else "a mask with no legal action"
