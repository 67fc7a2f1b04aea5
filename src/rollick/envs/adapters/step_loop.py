"""The inner loop of Python worlds: a run of ticks in which nothing is asked of them but to step."""

import mmap
from collections.abc import Generator, Sequence
from typing import TypeAlias, cast

import numpy as np

from rollick.envs.adapters.base import EnvAdapter
from rollick.envs.adapters.gymnasium import GymnasiumAdapter
from rollick.envs.adapters.seat_io import action_readers
from rollick.envs.base import Worlds

StepLoop: TypeAlias = Generator[None, None, None]

_LAP = 128  # ticks between two rounds of housekeeping
_PLAIN_NUMBERS = frozenset((float, int, np.float64, np.float32, np.int64))


def step_loop(worlds: Sequence[EnvAdapter], arrays: Worlds) -> StepLoop:
    """Plays a tick in all worlds for each `next`. Close it before they are reset, saved or restored."""
    while not all(isinstance(world, GymnasiumAdapter) and world.is_plain for world in worlds):
        for _ in range(_LAP):
            for world in worlds:
                try:
                    world.step()
                except Exception as error:
                    raise world.failure(error) from error
            yield
        for world in worlds:
            world.trim()
    yield from _plain_loop(cast(Sequence[GymnasiumAdapter], worlds), arrays)


def _plain_loop(worlds: Sequence[GymnasiumAdapter], arrays: Worlds) -> StepLoop:
    """The same results, with a short cut for the commonest step: one small array, a plain reward, and no ending."""
    (observations,) = arrays.observation[0].values()
    shape, array = observations.shape[1:], np.ndarray
    # A column of bytes would wrap or truncate any other type in silence.
    dtype, takes_any = observations.dtype, observations.dtype.kind == "f"
    numbers, scalars = _PLAIN_NUMBERS, _PLAIN_NUMBERS if takes_any and not shape else ()
    read, commands = action_readers(arrays.seats[0].action, arrays.commands[0])
    rewards, ending, over = arrays.reward[:, 0].data, arrays.ending[:, 0].data, arrays.over.data
    backlog = _Backlog(worlds, arrays)
    (log_commands, all_commands), (log_observations, all_observations), (log_rewards, all_rewards) = backlog.writers
    unusual = list(range(len(worlds)))  # the rows that may show an ending
    while True:
        plans, played = [(row, world.env.step, world.steps_left, world.infos) for row, world in enumerate(worlds)], 0
        try:
            for tick in range(1, _LAP + 1):
                while unusual:
                    row = unusual.pop()
                    ending[row] = over[row] = 0
                for row, step, limit, infos in plans:
                    result = step(read(commands[row]))
                    try:
                        value, reward, terminated, truncated, infos[0] = result
                        if type(value) is array:
                            fits = value.shape == shape and (takes_any or value.dtype == dtype)
                        else:
                            fits = type(value) in scalars
                        if fits and type(reward) in numbers and not (terminated or truncated or tick >= limit):
                            observations[row] = value
                            rewards[row] = reward
                            continue
                    except (TypeError, ValueError):
                        pass  # `record` says what is wrong
                    world = backlog.hand_over(row, tick)
                    world.record(result)
                    plans[row] = row, world.env.step, tick + world.steps_left, infos
                    unusual.append(row)
                log_commands(all_commands)
                log_observations(all_observations)
                log_rewards(all_rewards)
                played = tick
                yield
        except Exception as error:
            raise backlog.hand_over(row, tick).failure(error) from error
        finally:
            backlog.clear(played)


class _Backlog:
    """The plain steps of a lap that worlds have not been told of.

    Keeping each world's journal and checksum at every step would add a sixth to the cost of a cheap environment.
    """

    def __init__(self, worlds: Sequence[GymnasiumAdapter], arrays: Worlds) -> None:
        self._worlds = worlds
        self._told = [0] * len(worlds)  # ticks
        sources = (arrays.commands[0], *arrays.observation[0].values(), arrays.reward)
        # Appending to a map is much quicker than assigning to an array's row.
        self._maps = [mmap.mmap(-1, _LAP * source.nbytes or 1, access=mmap.ACCESS_COPY) for source in sources]
        pairs = list(zip(self._maps, sources, strict=True))
        self._logs = [np.ndarray((_LAP, *source.shape), source.dtype, memory) for memory, source in pairs]
        #: For commands, observations and rewards: a function, and the argument with which it logs a tick.
        self.writers = [(memory.write, source.data) for memory, source in pairs]

    def hand_over(self, row: int, tick: int) -> GymnasiumAdapter:
        """A world as it would be if it had played this tick itself, as far as the environment's `step`."""
        if self._told[row] < tick:
            self._tell(row, tick - 1)
            self._told[row] = tick
            self._worlds[row].note_command()
        return self._worlds[row]

    def clear(self, ticks: int) -> None:
        """Tell all worlds of the lap's first `ticks`, and begin another."""
        for row, world in enumerate(self._worlds):
            self._tell(row, ticks)
            self._told[row] = 0
            world.trim()
        for memory in self._maps:
            memory.seek(0)

    def _tell(self, row: int, ticks: int) -> None:
        if self._told[row] < ticks:
            commands, observations, rewards = self._logs
            missed = slice(self._told[row], ticks), row
            self._worlds[row].catch_up(commands[missed], observations[missed], rewards[missed])
