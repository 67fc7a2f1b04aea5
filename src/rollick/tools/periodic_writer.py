"""Callbacks that write a file into a run's folder at intervals."""

import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

from rollick.errors import RollickError, UsageError
from rollick.runs.disk import inside
from rollick.settings import Count, Field, Settings
from rollick.training.callbacks import Callback, TrainerView


class PeriodicWriterSettings(Settings):
    every: Count = Field(100_000, gt=0, description="Steps between files.")
    format: str


class PeriodicWriter(Callback, ABC):
    """Writes FOLDER/STEPS.FORMAT. A file that cannot be made is worth a warning, but not the end of the run."""

    folder: ClassVar[str]

    def __init__(self, settings: PeriodicWriterSettings) -> None:
        self.every, self.suffix = settings.every, f".{settings.format}"

    @abstractmethod
    def write(self, trainer: TrainerView, path: Path) -> None: ...

    def on_start(self, trainer: TrainerView) -> None:
        if trainer.path is None:
            raise UsageError(f"Writing {self.folder} needs a run folder. Give the Trainer one with out=...")

    def on_interval(self, trainer: TrainerView) -> None:
        assert trainer.path is not None
        path = Path(self.folder, f"{trainer.steps}{self.suffix}")
        try:
            self.write(trainer, inside(trainer.path, *path.parts))
        except RollickError as error:
            warnings.warn(f"{path} was not written. {error}", stacklevel=2)

    def describe(self) -> list[str]:
        return [f"writes {self.folder}/STEPS{self.suffix} every {self.every:,} steps"]
