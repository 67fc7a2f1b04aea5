"""Private streams behind `np.random` and `random`, for environments that draw from those."""

import random
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

Result = TypeVar("Result")

_TRIAL = 128  # calls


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
        self._numpy_at_seed = self._numpy_place()

    @property
    def needed(self) -> bool:
        return bool(self._trial or self._uses_numpy or self._uses_python)

    def seed(self, seed: int) -> None:
        """Inside `call`, start the streams anew."""
        if self._trial or self._uses_numpy:
            self._notice_numpy()
            np.random.seed(seed)
            if not self._uses_numpy:
                self._numpy_at_seed = self._numpy_place()
        if self._trial or self._uses_python:
            self._uses_python = self._uses_python or self._python != random.getstate()
            random.seed(seed)
            self._python = random.getstate()

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        numpy, python = self._trial or self._uses_numpy, self._trial or self._uses_python
        if numpy:
            outer_numpy = get_bit_generator()
            set_bit_generator(self._numpy)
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
