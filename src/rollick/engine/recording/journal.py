"""Undoes what a trial run does to memory and to random generators."""

import random
from typing import Any, Self

import numpy as np
import torch


class Journal:
    """On leaving it, whatever it was told to keep is as it was, and so are the global generators."""

    def __init__(self) -> None:
        self._storages: dict[Any, Any] = {}
        generators = torch.default_generator, *torch.cuda.default_generators
        self._generators = [(generator, generator.get_state()) for generator in generators]
        self._python = random.getstate()
        self._numpy: Any = np.random.get_state()

    def keep(self, storage: Any) -> None:
        if storage not in self._storages:
            self._storages[storage] = storage.clone()

    def keep_generator(self, generator: torch.Generator) -> None:
        self._generators.append((generator, generator.get_state()))

    def drawn_from(self) -> str | None:
        """The global generator, other than torch's, that has moved."""
        now: Any = np.random.get_state()
        if now[2:] != self._numpy[2:] or not np.array_equal(now[1], self._numpy[1]):
            return "numpy.random"
        return None if random.getstate() == self._python else "random"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for storage, before in reversed(self._storages.items()):
            if storage.nbytes() == before.nbytes():
                storage.copy_(before)
        for generator, state in reversed(self._generators):
            generator.set_state(state)
        random.setstate(self._python)
        np.random.set_state(self._numpy)
