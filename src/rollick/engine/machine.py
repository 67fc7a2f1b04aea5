"""The process's threads and compiled kernels."""

from collections.abc import Callable

import threadpoolctl
import torch


def compile_kernels(announce: Callable[[str], None] | None = None) -> None:
    """Load the kernels, compiling them if this machine has not done so before. Only then is `announce` called."""


def set_threads(count: int) -> None:
    """How many threads torch and BLAS may use."""
    torch.set_num_threads(count)
    threadpoolctl.threadpool_limits(count, "blas")
