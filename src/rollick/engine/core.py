"""The engine: where programs are recorded, and kept true to their functions."""

import copy
from collections.abc import Mapping

import numpy as np
import torch

from rollick.engine.devices import DeviceProgram
from rollick.engine.dropout import drawing_from
from rollick.engine.noise import Noise
from rollick.engine.onednn import guard_convolutions
from rollick.engine.program import Program
from rollick.engine.recording.guards import Fingerprint
from rollick.engine.recording.trial import Function

BACKENDS = ("auto", "tape", "eager")


class Engine:
    """With "auto", a function that the tape refuses runs eagerly. With "tape", it raises `RecordingRefused`."""

    def __init__(self, backend: str = "auto", seed: int | None = None) -> None:
        if backend not in BACKENDS:
            raise ValueError(f"There is no back end {backend!r}. Choose from {', '.join(BACKENDS)}.")
        guard_convolutions()
        self.backend = backend
        self.device = torch.device("cpu")
        #: What dropout draws from on the CPU. Without a `seed`, it starts from the one that torch was given.
        self.dropout = Noise(torch.initial_seed() if seed is None else seed)
        self.programs: list[Program] = []
        #: The programs' fingerprints at the last `check`, and all their places in one. Most are common to several.
        self._checked: list[Fingerprint] = []
        self._together = Fingerprint([])

    def on(self, device: torch.device) -> "Engine":
        """This engine, for functions whose tensors live on a device. The two share their list of programs."""
        placed = copy.copy(self)
        placed.device = device
        return placed

    def record(self, function: Function, example: Mapping[str, np.ndarray], name: str = "program") -> Program:
        """A program for inputs of the example's shapes and types. Recording leaves all state as it found it."""
        if self.device.type == "cpu":
            program = Program(drawing_from(self.dropout, function), example, name, self.backend)
        else:
            capture = self.device.type == "cuda" and self.backend != "eager"
            program = DeviceProgram(function, example, name, self.device, capture)
        self.programs.append(program)
        return program

    def check(self) -> None:
        """Record again, in place, each program whose function reads Python state that has changed. It is cheap."""
        if self._may_have_changed():
            for program in self.programs:
                program.prepare()
            self._checked = [each for each in self._fingerprints() if not each.has_changed()]
            self._together = Fingerprint(place for each in self._checked for place in each.places)

    def confirm(self) -> bool:
        """False if a recording has been outdated by Python state that changed since `check`. It is as cheap."""
        return not self._may_have_changed() or False not in [program.confirm() for program in self.programs]

    def verify(self) -> bool:
        """Run each function once more, and return whether every recording matched. It costs half a recording."""
        return False not in [program.verify() for program in self.programs]

    def _fingerprints(self) -> list[Fingerprint]:
        return [program.fingerprint for program in self.programs if program.is_replayed]

    def _may_have_changed(self) -> bool:
        return self._fingerprints() != self._checked or self._together.has_changed()
