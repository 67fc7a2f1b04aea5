"""What an environment leaves to chance: the same in every copy while it is made, and each episode's own after."""

import copy
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import gymnasium
import numpy as np

from rollick.envs.construction.global_random import GlobalRandom
from rollick.envs.construction.snapshot import GLOBAL_GENERATORS
from rollick.envs.layers import held_by, layers
from rollick.seeds import derive

Result = TypeVar("Result")

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def construct(make: Callable[[], Result]) -> tuple[Result, bool]:
    """Make something with the same draws for every copy, process and run. Also returns whether it drew at all."""
    streams = GlobalRandom()

    def seeded() -> Result:
        streams.seed(0)
        with _python_entropy(streams), _fixed_torch():
            return make()

    return streams.call(seeded), streams.drawn_from


def load(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call what imports an environment, whose module may draw its problem too."""
    streams = GlobalRandom()
    streams.call(streams.seed, 0)
    # A module's own generator is out of an episode's reach, so it must not be the same in every process.
    return streams.call(function, *arguments, entropy=False)


def holds_generator(value: Any) -> bool:
    return any(isinstance(each, _GENERATORS) for each in held_by(value))


class Generators:
    """The generators that an environment, its wrappers and its spaces hold, apart from those that its author seeded.

    If it is `by_chance`, any of them may have its seed from a draw that was the same in every copy.
    """

    def __init__(self, env: Any, by_chance: bool) -> None:
        for layer in layers(env):
            _own_spaces(layer)
        self._unmade: list[Any] = []
        self._made: list[Any] = []
        for each in held_by(env):
            if isinstance(each, gymnasium.Space | gymnasium.Env) and getattr(each, "_np_random", 0) is None:
                self._unmade.append(each)
            elif isinstance(each, _GENERATORS) and each not in GLOBAL_GENERATORS and (by_chance or _unseeded(each)):
                self._made.append(each)

    def fingerprint(self) -> bytes:
        """It changes with any draw from those that are made."""
        return pickle.dumps(self._made)

    def seed(self, seed: int) -> None:
        """Those that Gymnasium makes at their first use are dropped, and get a seed from `GlobalRandom` then."""
        for owner in self._unmade:
            owner._np_random = None
        for number, generator in enumerate(self._made):
            own = derive(seed, "generator", number)
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(own).state
            else:
                generator.seed(own % 2**32)


def _unseeded(generator: Any) -> bool:
    bits = getattr(generator, "_bit_generator", None)
    entropy = getattr(getattr(bits, "seed_seq", None), "entropy", None)
    return isinstance(entropy, int) and entropy.bit_length() > 64


def _own_spaces(layer: Any) -> None:
    """A space on the class would have one generator for all copies."""
    on_class = {name: value for kind in reversed(type(layer).__mro__) for name, value in vars(kind).items()}
    for name, value in on_class.items():
        if isinstance(value, gymnasium.Space) and name not in getattr(layer, "__dict__", on_class):
            vars(layer)[name] = copy.deepcopy(value)


@contextmanager
def _python_entropy(streams: GlobalRandom) -> Iterator[None]:
    method, function, unseeded = random.Random.seed, random.seed, []

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None:
            unseeded.append(self)
        method(self, streams.entropy() if a is None else a, version)

    random.Random.seed, random.seed = seed, seed.__get__(GLOBAL_GENERATORS[0])  # type: ignore[method-assign]
    try:
        yield
    finally:
        random.Random.seed, random.seed = method, function  # type: ignore[method-assign]
        for generator in unseeded:
            generator.seed()  # it may be a library's, such as the one that names temporary files


@contextmanager
def _fixed_torch() -> Iterator[None]:
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(0)
        yield
