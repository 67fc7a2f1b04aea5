"""What a game declares about itself, which search and self-play can use."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rollick.envs.base import Symmetry
from rollick.envs.layers import core_of, find_attribute, layers
from rollick.errors import UsageError
from rollick.spaces import Seat

_PETTINGZOO = {
    **dict.fromkeys(("chess", "connect_four", "go", "tictactoe"), True),
    **dict.fromkeys(("hanabi", "rlcard_envs", "rps"), False),
}


def hides_nothing(env: Any) -> bool | None:
    """Whether every player knows the whole position, or None if that is not known."""
    package, _, inside = type(core_of(env)).__module__.partition(".classic.")
    if package == "pettingzoo":
        return _PETTINGZOO.get(inside.partition(".")[0])
    declared = find_attribute(env, "perfect_information")
    return None if declared is None else bool(declared)


def declared_symmetries(env: Any) -> Sequence[Any]:
    """None hold through a wrapper that may change what is seen or done."""
    *outer, _ = layers(env)
    plain = all(type(layer).__module__.startswith("pettingzoo.utils") for layer in outer)
    return list(find_attribute(env, "symmetries") or ()) if plain else []


def checked_symmetries(declared: Sequence[Any], seat: Seat, name: str) -> list[Symmetry]:
    if seat.preprocessing or seat.action.table is not None:
        return []
    symmetries = [(np.asarray(seen, np.int64).ravel(), np.asarray(moves, np.int64).ravel()) for seen, moves in declared]
    sizes = sum(leaf.size for leaf in seat.observation.leaves), seat.action.mask_size
    for pair in symmetries:
        is_order = [np.array_equal(np.sort(each), np.arange(size)) for each, size in zip(pair, sizes, strict=True)]
        if len(seat.observation.leaves) != 1 or not all(is_order):
            raise UsageError(
                f"A symmetry of {name} must be a pair of permutations: of the {sizes[0]} numbers of its one "
                f"observation array, and of its {sizes[1]} moves."
            )
    return symmetries
