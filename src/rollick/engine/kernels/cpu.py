"""The processor that kernels are compiled for."""

import functools
import os
from typing import NamedTuple

import llvmlite.binding as llvm


class Cpu(NamedTuple):
    name: str
    features: str
    #: Floats in a vector register.
    lanes: int
    registers: int

    @property
    def multiplies_pairs(self) -> bool:
        """Whether one instruction multiplies two pairs of bfloat16 numbers in each lane."""
        return "+avx512bf16" in self.features.split(",")

    @property
    def has_matrix_unit(self) -> bool:
        """Intel's AMX, which torch uses for bfloat16 and the kernels do not."""
        return "+amx-bf16" in self.features.split(",")


@functools.cache
def cpu() -> Cpu:
    """This machine's, unless the variables that aim Numba at another are set."""
    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name == "generic" else _host_features())
    present = features.split(",")
    if "+avx512f" in present:
        return Cpu(name, features, 16, 32)
    if "+avx" in present or "+avx2" in present:
        return Cpu(name, features, 8, 16)
    return Cpu(name, features, 4, 16 if llvm.get_process_triple().startswith("x86") else 32)


def _host_features() -> str:
    try:
        return llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot ask every kind of processor, and then goes by its name.
        return ""
