"""Finds and words what the collector refused to take in."""

from rollick.collector.loop import LARGEST_REWARD
from rollick.envs.base import Worlds
from rollick.errors import EnvError
from rollick.spaces import MASK, TERMINATED
from rollick.spaces.strays import find_stray, in_words


def explain_bad_input(worlds: Worlds, steps: int) -> EnvError:
    """The error for the first value that cannot be read, or the first mask that allows nothing."""
    for world in range(worlds.count):
        for index, seat in enumerate(worlds.seats):
            reward, problem = worlds.reward[world, index], None
            if not abs(reward) < LARGEST_REWARD:
                problem = f"{in_words(reward)} as the reward"
            if ending := worlds.ending[world, index]:
                problem = problem or find_stray(
                    seat, worlds.final_observation[index], world, categories=ending != TERMINATED
                )
            if worlds.acting[world, index]:
                observation = worlds.observation[index]
                problem = problem or find_stray(seat, observation, world)
                if seat.masked and not seat.action.allows_any(observation[MASK][world]):
                    problem = problem or "a mask with no legal action"
            if problem:
                whose = f" for {worlds.seat_names[index]}" if len(worlds.seats) > 1 else ""
                return EnvError(
                    f"{worlds.name} (copy {world}) returned {problem}{whose} at step {steps:,}. "
                    "Nothing was learned from it."
                )
    raise AssertionError("The collector refused a tick that is sound.")
