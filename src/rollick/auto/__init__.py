"""Settings that fit a task: a probe describes it, and one pure function chooses."""

from rollick.auto.choice import Choice, choose
from rollick.auto.probe import probe, unplayed
from rollick.auto.task import Task

__all__ = ["Choice", "Task", "choose", "probe", "unplayed"]
