"""What kind of game an environment is, and what it declares that search and self-play can use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Wrapper, spaces

from rollick.envs.base import Symmetry
from rollick.envs.construction.global_random import GlobalRandom
from rollick.envs.construction.snapshot import Snapshot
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


def is_dict_game(env: Any) -> bool:
    """Whether an environment that is not PettingZoo's follows RLlib's `MultiAgentEnv`."""
    env = env.unwrapped if isinstance(env, Wrapper) else env
    by_agent = isinstance(getattr(env, "action_spaces", None), Mapping) and getattr(env, "action_space", None) is None
    return by_agent or is_multi_agent_class(type(env))


def is_multi_agent_class(maker: Any) -> bool:
    return any(base.__name__ == "MultiAgentEnv" for base in getattr(maker, "__mro__", ())[1:])


def is_tuple_game(env: Any) -> bool:
    """Whether a Gymnasium environment has a space and a reward for each of several agents."""
    both = env.observation_space, env.action_space
    if not all(isinstance(space, spaces.Tuple) for space in both) or not len(both[0]) == len(both[1]) > 1:
        return False

    def count_rewards() -> int:
        trial = Snapshot(env).copy()
        trial.reset(seed=0)
        return int(np.size(trial.step(trial.action_space.sample())[1]))

    try:
        return GlobalRandom().call(count_rewards) == len(both[1])
    except Exception:
        return len(both[1]) in (find_attribute(env, "n_agents"), find_attribute(env, "num_agents"))
