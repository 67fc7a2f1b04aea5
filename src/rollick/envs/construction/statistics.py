"""Wrappers that keep running statistics. Each copy would keep its own, and none would go with the policy."""

import copy
from collections.abc import Callable
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import vector

from rollick.envs.construction.chance import Generators
from rollick.envs.construction.copies import Copy
from rollick.envs.construction.global_random import GlobalRandom
from rollick.envs.layers import core_of, is_familiar, layers
from rollick.errors import UsageError

_OF_OBSERVATIONS = (wrappers.NormalizeObservation, vector.NormalizeObservation)
_OF_REWARDS = (wrappers.NormalizeReward, vector.NormalizeReward)
_ACTIONS = (gymnasium.ActionWrapper, gymnasium.vector.VectorActionWrapper)
_OBSERVATIONS = (gymnasium.ObservationWrapper, gymnasium.vector.VectorObservationWrapper)
_REWARDS = (gymnasium.RewardWrapper, gymnasium.vector.VectorRewardWrapper)
# Of Gymnasium's own wrappers, only these act on the size of the values that they pass on.
_SCALE_MATTERS = ("TransformObservation", "TransformReward", "ClipReward", "DtypeObservation")
_ADVICE = "Rollick normalises observations and rewards itself, and saves the statistics with the policy."
_STEPS = 16

_Shown = list[tuple[type, list[Any]]]  # each layer and its observations, outermost first


def freeze(env: Any, name: str) -> list[str]:
    """Stop Gymnasium's normalisers where they are, which leaves new ones without effect. Returns notes on it."""
    outside: list[Any] = []
    running = []
    for layer in layers(env):
        if isinstance(layer, _OF_OBSERVATIONS + _OF_REWARDS) and layer.update_running_mean:
            running.append(layer)
            _refuse_dependants(layer, outside, name)
        outside.append(layer)
    for layer in running:
        layer.update_running_mean = False
    return [
        f"{type(layer).__name__} of {name} is frozen, so give the policy values without it. {_ADVICE}"
        for layer in running
    ]


def _refuse_dependants(normaliser: Any, outside: list[Any], name: str) -> None:
    of_rewards = isinstance(normaliser, _OF_REWARDS)
    if (normaliser.return_rms if of_rewards else normaliser.obs_rms).count >= 1:
        return
    for layer in outside:
        if isinstance(layer, _ACTIONS + (_OBSERVATIONS if of_rewards else _REWARDS)):
            continue
        own_transform = isinstance(layer, _OBSERVATIONS + _REWARDS) and not is_familiar(layer)
        if own_transform or type(layer).__name__ in _SCALE_MATTERS:
            raise UsageError(
                f"{type(normaliser).__name__} of {name} keeps running statistics, which evaluation and a saved policy "
                f"would not have, and {type(layer).__name__} builds on its values. Remove both. {_ADVICE}"
            )


def may_keep_statistics(env: Any) -> bool:
    """Whether this is a single-agent environment in a wrapper of the user's own."""
    *outer, _ = layers(env)
    return isinstance(env, gymnasium.Env) and not all(map(is_familiar, outer))


def refuse_own_statistics(make: Callable[[], Copy], name: str) -> None:
    """Refuse a wrapper that shows one episode differently after it was fed other observations in the one before."""

    def replayed(misled: bool) -> _Shown:
        with closing(make()) as made:
            return _replayed(made.env, misled)

    try:
        usual = replayed(False)
        cause = _first_difference(usual, replayed(True))
        # A wrapper may steer the environment itself, or add noise that no seed reaches.
        if cause is None or cause is usual[-1][0] or _first_difference(usual, replayed(False)):
            return
    except Exception:
        return  # the real copies report it better
    raise UsageError(
        f"The wrapper {cause.__name__} of {name} changes observations by what it saw in earlier episodes. Its "
        f"running statistics would not reach evaluation or a saved policy. Remove it, or freeze them. {_ADVICE}"
    )


def _first_difference(one: _Shown, other: _Shown) -> type | None:
    """The innermost layer that showed something else."""
    pairs = zip(reversed(one), reversed(other), strict=True)
    return next((kind for (kind, first), (_, second) in pairs if not data_equivalence(first, second)), None)


def _replayed(env: Any, misled: bool) -> _Shown:
    """What each layer shows in a seeded episode that follows another."""
    streams, generators = GlobalRandom(always=True), Generators(env, by_chance=True)
    actions, core = copy.deepcopy(env.action_space), core_of(env)

    def play(seed: int) -> None:
        for each in (streams, generators, actions):
            each.seed(seed)
        env.reset(seed=seed)
        for _ in range(_STEPS):
            if any(env.step(actions.sample())[2:4]):
                break

    step = core.step
    if misled:
        core.step = lambda action: (_shifted((result := step(action))[0]), *result[1:])
    streams.call(play, 1)
    core.step = step
    shown = [(type(layer), _overhear(layer)) for layer in layers(env)]
    streams.call(play, 0)
    return shown


def _shifted(observation: Any) -> Any:
    if isinstance(observation, dict):
        return {key: _shifted(part) for key, part in observation.items()}
    return (observation / 2 + 1).astype(observation.dtype) if isinstance(observation, np.ndarray) else observation


def _overhear(layer: Any) -> list[Any]:
    observations: list[Any] = []
    step = layer.step

    def noting(action: Any) -> Any:
        result = step(action)
        observations.append(copy.deepcopy(result[0]))
        return result

    layer.step = noting
    return observations
