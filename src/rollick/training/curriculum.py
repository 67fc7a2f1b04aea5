"""Curricula: the environment changes as the learner improves."""

from rollick.settings import Settings
from rollick.training.callbacks import Callback


class CurriculumSettings(Settings):
    """How the environment changes during a run."""


def curriculum_callbacks(settings: CurriculumSettings) -> list[Callback]:
    return []
