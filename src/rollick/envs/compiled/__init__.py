"""Environments written as two Numba functions: the built-in `rollick/...` ids, and the means to write more."""

import importlib
from typing import TYPE_CHECKING, Any

from rollick.envs.compiled.registry import IDS, definition, register

if TYPE_CHECKING:
    from rollick.envs.compiled.batch import CompiledWorlds
    from rollick.envs.compiled.canvas import Canvas
    from rollick.envs.compiled.draws import integer, normal, uniform
    from rollick.envs.compiled.env import CompiledEnv, Parameter, World
    from rollick.envs.compiled.python import as_python

# Imported on first use, so that registering the ids does not load Numba.
_MODULES = {
    "Canvas": "canvas",
    "CompiledEnv": "env",
    "CompiledWorlds": "batch",
    "Parameter": "env",
    "World": "env",
    "as_python": "python",
    "integer": "draws",
    "normal": "draws",
    "uniform": "draws",
}

__all__ = [
    "IDS",
    "Canvas",
    "CompiledEnv",
    "CompiledWorlds",
    "Parameter",
    "World",
    "as_python",
    "definition",
    "integer",
    "normal",
    "register",
    "uniform",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
