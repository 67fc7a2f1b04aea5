"""Random numbers for `reset` and `step`, from the world's own stream, which is seeded and saved with it."""

import math

from numba import int64
from numba.extending import intrinsic

from rollick.envs.compiled.env import World
from rollick.native import next_below, next_uniform


@intrinsic
def _stream(_: object, world: World) -> object:
    """The address of a world's stream, which is its record's first field."""
    return int64(world), lambda context, builder, _, args: builder.ptrtoint(args[0], context.get_value_type(int64))


def uniform(world: World, low: float, high: float) -> float:
    """A draw from [low, high)."""
    return low + (high - low) * next_uniform(_stream(world))


def integer(world: World, count: int) -> int:
    """A draw from 0, 1, ..., count - 1."""
    return next_below(_stream(world), count)


def normal(world: World) -> float:
    """A draw with mean 0 and standard deviation 1 (Box and Muller 1958)."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(world, 0.0, 1.0)))
    return radius * math.cos(uniform(world, 0.0, 2.0 * math.pi))
