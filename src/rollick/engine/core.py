"""The engine: where programs are recorded, and kept true to their functions."""

from collections.abc import Mapping

import numpy as np

from rollick.engine.program import Function, Program


class Engine:
    def __init__(self, backend: str = "auto") -> None:
        self.backend = backend
        self.programs: list[Program] = []

    def record(self, function: Function, example: Mapping[str, np.ndarray], name: str = "program") -> Program:
        self.programs.append(Program(function, example, name))
        return self.programs[-1]

    def check(self) -> None:
        pass

    def verify(self) -> None:
        pass
