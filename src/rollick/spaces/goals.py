"""The two entries of a Dict observation that make it a goal task's."""

from collections.abc import Callable

import numpy as np

from rollick.spaces.layout import Layout, Leaf

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"

#: For each pair of an achieved and a desired goal: its reward, and whether it ends the episode, if that is known.
Judgement = tuple[np.ndarray, np.ndarray | None]
Judge = Callable[[np.ndarray, np.ndarray], Judgement]


def goal_leaves(layout: Layout) -> tuple[Leaf, Leaf] | None:
    """The achieved and the desired goal, if each is one array and either can stand for the other."""
    leaves = {leaf.path: leaf for leaf in layout.leaves}
    achieved, desired = leaves.get((ACHIEVED,)), leaves.get((DESIRED,))
    if achieved and desired and all(getattr(achieved, key) == getattr(desired, key) for key in ("shape", "stored")):
        return achieved, desired
    return None
