"""Private streams behind `np.random` and `random`, for environments that draw from those."""

import random
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")

_TRIAL = 256  # calls


class GlobalRandom:
    """Gives one environment global generators of its own, so that it neither disturbs nor depends on anything else.

    Swapping them costs more than a cheap environment's step. So each is swapped only during a trial, and from then on
    if the environment has drawn from it.
    """

    def __init__(self) -> None:
        self._numpy = np.random.MT19937(0)
        self._python = random.Random(0).getstate()
        self._uses_numpy = self._uses_python = False
        self._trial = _TRIAL

    @property
    def needed(self) -> bool:
        return bool(self._trial or self._uses_numpy or self._uses_python)

    def seed(self, seed: int) -> None:
        """Inside `call`, start the streams anew."""
        if self._trial or self._uses_numpy:
            np.random.seed(seed)
            self._numpy_before = self._numpy_place()
        if self._trial or self._uses_python:
            random.seed(seed)
            self._python = random.getstate()

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        numpy, python = self._trial or self._uses_numpy, self._trial or self._uses_python
        if numpy:
            outer_numpy = np.random.get_bit_generator()
            np.random.set_bit_generator(self._numpy)
        if python:
            outer_python = random.getstate()
            random.setstate(self._python)
        if self._trial:
            self._numpy_before = self._numpy_place()
        try:
            return function(*arguments)
        finally:
            if python:
                before, self._python = self._python, random.getstate()
                self._uses_python = self._uses_python or before != self._python
                random.setstate(outer_python)
            if numpy:
                np.random.set_bit_generator(outer_numpy)
            if self._trial:
                self._uses_numpy = self._uses_numpy or self._numpy_before != self._numpy_place()
                self._trial -= 1

    def _numpy_place(self) -> tuple[int, int]:
        state = self._numpy.state["state"]
        return state["pos"], state["key"][0]

    def state_dict(self) -> dict[str, Any]:
        return {"trial": self._trial, "numpy": bool(self._uses_numpy), "python": self._uses_python}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._trial, self._uses_numpy, self._uses_python = state["trial"], state["numpy"], state["python"]
