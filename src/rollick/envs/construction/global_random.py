"""Private streams behind `np.random`, `random` and unseeded generators, for environments that draw from those."""

import os
import random
import secrets
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from rollick.seeds import derive

Result = TypeVar("Result")

_TRIAL = 128  # calls
_SEEDING: Any = np.random.bit_generator  # a generator that is given no seed asks this module's `randbits` for one


class GlobalRandom:
    """Gives one environment global generators of its own, so that it neither disturbs nor depends on anything else.

    Swapping them costs more than a cheap environment's step. So each is swapped only during a trial, and from then on
    if the environment has drawn from it. NumPy's, which costs far less, can also be swapped `always`.
    """

    def __init__(self, always: bool = False) -> None:
        self._numpy = np.random.MT19937(0)
        self._python = random.Random(0).getstate()
        self._uses_numpy, self._uses_python = always, False
        self._seed, self._seeds_given, self._process = 0, 0, os.getpid()
        self._trial = _TRIAL
        self._numpy_at_seed = self._numpy_place()

    @property
    def needed(self) -> bool:
        return bool(self._trial or self._uses_numpy or self._uses_python)

    @property
    def drawn_from(self) -> bool:
        self._notice_numpy()
        return self._uses_numpy or self._uses_python

    def entropy(self, bits: int = 128) -> int:
        """The next seed for a generator that was given none."""
        if os.getpid() != self._process:
            return secrets.randbits(bits)  # or the processes that a vector environment forks would all draw alike
        self._uses_numpy, self._seeds_given = True, self._seeds_given + 1
        return 1 << (bits - 1) | derive(self._seed, "entropy", self._seeds_given)

    def seed(self, seed: int) -> None:
        """Inside `call`, start the streams anew."""
        self._seed, self._seeds_given = seed, 0
        if self._trial or self._uses_numpy:
            self._notice_numpy()
            np.random.seed(seed)
            if not self._uses_numpy:
                self._numpy_at_seed = self._numpy_place()
        if self._trial or self._uses_python:
            self._uses_python = self._uses_python or self._python != random.getstate()
            random.seed(seed)
            self._python = random.getstate()

    def call(self, function: Callable[..., Result], *arguments: Any, entropy: bool = True) -> Result:
        numpy, python = self._trial or self._uses_numpy, self._trial or self._uses_python
        if numpy:
            outer_numpy, outer_entropy = get_bit_generator(), _SEEDING.randbits
            set_bit_generator(self._numpy)
            _SEEDING.randbits = self.entropy if entropy else outer_entropy
        if python:
            outer_python = random.getstate()
            random.setstate(self._python)
        try:
            return function(*arguments)
        finally:
            if python:
                before, self._python = self._python, random.getstate()
                self._uses_python = self._uses_python or before != self._python
                random.setstate(outer_python)
            if numpy:
                set_bit_generator(outer_numpy)
                _SEEDING.randbits = outer_entropy
            if self._trial == 1:
                self._notice_numpy()
            self._trial = max(self._trial - 1, 0)

    def _notice_numpy(self) -> None:
        """Reading NumPy's state is slow, so it is done only before the evidence is lost."""
        if self._trial and not self._uses_numpy:
            self._uses_numpy = self._numpy_place() != self._numpy_at_seed

    def _numpy_place(self) -> tuple[int, int]:
        state = self._numpy.state["state"]
        return state["pos"], int(state["key"][0])

    def state_dict(self) -> dict[str, Any]:
        self._notice_numpy()
        return {"trial": self._trial, "numpy": self._uses_numpy, "python": self._uses_python}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._trial, self._uses_numpy, self._uses_python = state["trial"], state["numpy"], state["python"]
