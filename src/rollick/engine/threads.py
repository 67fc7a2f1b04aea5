"""How much of the processor the engine uses."""

import ctypes
import functools
from typing import NamedTuple

import threadpoolctl
import torch

from rollick.engine.kernels.library import address_of


class Team(NamedTuple):
    """For the `parallel` kernel: the function that starts a team, the one that each thread runs, and how many."""

    start: int
    worker: int
    size: int


def set_threads(count: int) -> None:
    """How many threads torch and BLAS may use. Programs recorded from now on share their large products among them."""
    torch.set_num_threads(count)
    threadpoolctl.threadpool_limits(count, "blas")


def team() -> Team | None:
    """Torch's own OpenMP threads, so that two pools never fight over the cores."""
    if torch.get_num_threads() == 1 or not _start_team():
        return None
    return Team(_start_team(), address_of("worker"), torch.get_num_threads())


@functools.cache
def _start_team() -> int:
    for library in threadpoolctl.ThreadpoolController().select(user_api="openmp").lib_controllers:
        if (function := getattr(library.dynlib, "GOMP_parallel", None)) is not None:
            return ctypes.cast(function, ctypes.c_void_p).value or 0
    return 0
