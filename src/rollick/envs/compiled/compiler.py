"""Turns a definition's `reset` and `step` into one C function, kept on disk under a hash of all that they use.

Numba's own cache sees only the file of the function that it compiles, so it would miss an edit to a helper or to a
constant elsewhere. Here the functions are followed through the names that they use, and private copies are compiled.
"""

import hashlib
import random
import re
import sys
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from gymnasium import spaces
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import is_jitted

from rollick import native
from rollick.envs.compiled.draws import integer
from rollick.envs.compiled.env import CompiledEnv
from rollick.errors import EnvError, UsageError, unknown
from rollick.native import record_at

# Inlining everything is quicker, and leaves no symbol that another cached world with other sizes could also define.
_OPTIONS = {
    "boundscheck": True,
    "error_model": "numpy",
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": True,
}
_LIBRARIES = {"numpy", "numba", "scipy", *sys.stdlib_module_names}
_compiled: dict[str, Any] = {}

# Each copy of `_play` has its own values for these. Numba drops the branches that they rule out.
_reset: Any = None
_step: Any = None
_seed: Any = None
_WORLD: Any = None
_SOLO = _TURN_BASED = _DISCRETE = _SEEDS_NUMBA = False


def _seed_numba(world: Any) -> None:
    """Numba has one generator behind `np.random` and one behind `random`, for all worlds, and neither is saved."""
    np.random.seed(integer(world, 2**31))
    random.seed(integer(world, 2**31))


def _play(address: int) -> int:
    world = record_at(address, _WORLD, 0)
    if _SEEDS_NUMBA:
        _seed(world)
    if world._fresh:
        _reset(world)
        world._fresh = 0
        return 1
    for seat in range(len(world.reward)):
        world.reward[seat] = 0.0
        if _DISCRETE:
            world._choices[seat] = world._commands[seat, 0]
    actions = world._choices if _DISCRETE else world._commands
    if _SOLO:
        world.reward[0], world._terminated = _step(world, actions[0])
    elif _TURN_BASED:
        if not (0 <= world.turn < len(world.alive) and world.alive[world.turn]):
            raise ValueError("world.turn must be the number of a seat that is alive.")
        world._terminated = _step(world, actions[world.turn])
    else:
        world._terminated = _step(world, actions)
    world.elapsed += 1
    return 1


def compile_env(env: CompiledEnv) -> Any:
    """A C function that takes a world's address, and resets it if it is fresh or else steps it.

    It returns 1. If the definition's code raises, Numba prints the exception and it returns 0.
    """
    copier = _Copier()
    names = {
        "_reset": copier.copy(env.reset),
        "_step": copier.copy(env.step),
        "_WORLD": env.dtype,
        "_SOLO": not env.seats,
        "_TURN_BASED": env.turn_based,
        "_DISCRETE": isinstance(env.action_space, spaces.Discrete),
    }
    if copier.draws_from_numba:
        names |= {"_SEEDS_NUMBA": True, "_seed": copier.copy(_seed_numba)}
    copier.note(env.dtype.descr, names["_SOLO"], names["_TURN_BASED"], names["_DISCRETE"])
    digest = copier.hash.hexdigest()[:20]
    if digest not in _compiled:
        play = FunctionType(_play.__code__, globals() | names)
        play.__qualname__ = f"play_{digest}"
        try:
            _compiled[digest] = native.Kernel(play).compiled
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise UsageError(_explain(env, error)) from None
        except KeyError as error:  # how Numba reports a field that the record lacks
            fields = [name for name in env.dtype.names or () if not name.startswith("_")]
            raise unknown(f"field of {env.name}'s world", str(error.args[0]), fields) from None
    return _compiled[digest]


def failure(name: str) -> EnvError:
    """The error for a world whose compiled function returned 0."""
    return EnvError(
        f"{name} raised the exception printed above in its compiled `reset` or `step`. "
        "An IndexError there means an index outside one of the world's arrays."
    )


def _explain(env: CompiledEnv, error: Exception) -> str:
    returns = "terminated" if env.seats else "reward, terminated"
    # Numba spells out the whole record at every mention, and ends with the calls that led there, which are ours.
    reason = re.sub(r"Record\(.*?;\d+;(True|False)\)", "world", re.sub(r"\x1b\[\d+m", "", str(error)))
    reason = re.sub(r"Failed in \w+ mode pipeline.*\n", "", reason).split("During: resolving callee type")[0]
    reason = re.sub(r"During: Pass .*", "", reason).split(f'File "{__file__}"')[0]
    return (
        f"Numba cannot compile {env.name}. It needs `reset(world)`, and `step(world, action)` returning `{returns}`, "
        f"written with numbers, arrays, `math` and NumPy. Numba says:\n\n{reason.strip()}"
    )


class _Copier:
    """Makes compilable copies of functions and of those that they call, and hashes whatever decides their meaning."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.draws_from_numba = False
        self._copies: dict[FunctionType, Any] = {}

    def note(self, *facts: Any) -> None:
        self.hash.update(repr(facts).encode())

    def copy(self, value: Any, attributes: tuple[str, ...] = ()) -> Any:
        """What compiled code uses in place of a value. Of a module, it can reach only the given attributes."""
        function = value.py_func if is_jitted(value) else value
        if isinstance(function, FunctionType) and not _is_library(function.__module__):
            return self._function(function, getattr(value, "targetoptions", {}).get("fastmath", False))
        if isinstance(value, ModuleType) and not _is_library(value.__name__):
            module = ModuleType(value.__name__)
            for name in attributes:
                if name in vars(value):
                    self.note(name)
                    setattr(module, name, self.copy(vars(value)[name], tuple(a for a in attributes if a != name)))
            return module
        self.note(_describe(value))
        self.draws_from_numba |= _is_random(value) or (value is np and "random" in attributes)
        return value

    def _function(self, function: FunctionType, fastmath: Any) -> Any:
        if function in self._copies:
            self.note(list(self._copies).index(function))
            return self._copies[function]
        # Numba imports a cached function's module as it loads it, and the user's may have another name by then.
        code, scope = function.__code__, function.__globals__ | {"__name__": __name__}
        cells = tuple(CellType() for _ in code.co_freevars)
        copy = FunctionType(code, scope, function.__name__, function.__defaults__, cells)
        self._copies[function] = numba.jit(nopython=True, fastmath=fastmath, **_OPTIONS)(copy)
        self.note(_describe(code), _describe(function.__defaults__), fastmath)
        names = tuple(_names(code))
        for name in dict.fromkeys(names):
            if name in scope:
                self.note(name)
                scope[name] = self.copy(scope[name], names)
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self.copy(original.cell_contents, names)
        return self._copies[function]


def _is_random(value: Any) -> bool:
    """Whether this is `random` or `np.random`, or a function imported from either."""
    owner = getattr(value, "__self__", None)
    return value is random or value is np.random or isinstance(owner, random.Random | np.random.RandomState)


def _is_library(module: str | None) -> bool:
    """Whether Numba knows a module's functions already. Edits to `native` change every cache key by themselves."""
    return module == native.__name__ or (module or "").partition(".")[0] in _LIBRARIES


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that a function names, in its inner functions too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _describe(value: Any) -> Any:
    """A value in a form whose `repr` is complete, and the same in every process."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames, _describe(value.co_consts)
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.descr, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, tuple):
        return getattr(value, "_fields", ()), [_describe(item) for item in value]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, type) and hasattr(value, "__members__"):  # an Enum
        return repr(value.__members__)
    if isinstance(value, type | ModuleType | FunctionType) or is_jitted(value):
        return getattr(value, "__module__", None), value.__name__, getattr(value, "_fields", ())
    return repr(value)
