"""How much of the processor the engine uses."""

import threadpoolctl
import torch


def set_threads(count: int) -> None:
    """How many threads torch and BLAS may use. Programs recorded from now on share their large products among them."""
    torch.set_num_threads(count)
    threadpoolctl.threadpool_limits(count, "blas")
