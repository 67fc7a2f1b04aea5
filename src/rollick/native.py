"""Compiled code outside the engine: a cache that is never stale, raw memory, and one calling convention.

A routine is a C function `int64 f(int64 context)`, where the context is the address of a record of addresses and
sizes. Routines call each other by address, so one argument crosses from Python and no caller's cache holds a copy
of its callee. The engine's programs follow the same convention.
"""

import ast
import ctypes
import functools
import hashlib
import importlib
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.ccallback import CFunc
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.extending import intrinsic

_PACKAGE = Path(__file__).parent
_DEFINITION = re.compile(r"\n(@\w|(def|class) \w+[(:])")
# PYFUNCTYPE keeps the interpreter lock, which is quicker and lets a routine call back into Python.
_C_FUNCTION = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_OPTIONS: dict[str, Any] = {"error_model": "numpy"}


class Callee(Protocol):
    """Anything that compiled code can call: a routine, or one of the engine's programs."""

    @property
    def address(self) -> int: ...

    @property
    def context(self) -> int: ...


@functools.cache
def _read(source: Path) -> tuple[str, list[Path]]:
    """A file's text, and the files of ours that it imports as it loads, which are all that compiled code can use."""
    text = source.read_text(encoding="utf-8")
    waiting: list[ast.AST] = [_head(text)]
    stems: list[Path] = []
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import):
            stems += [_PACKAGE.parent.joinpath(*each.name.split(".")) for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            root = source.parents[node.level - 1] if node.level else _PACKAGE.parent
            module = root.joinpath(*(node.module or "").split("."))
            stems += [module / each.name for each in node.names]
        elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            waiting += node.orelse
        elif not isinstance(node, ast.FunctionDef | ast.expr):
            waiting += ast.iter_child_nodes(node)
    return text, [_file_of(stem) for stem in stems if stem.is_relative_to(_PACKAGE)]


def _head(text: str) -> ast.Module:
    """As much of a module as holds its imports. Parsing all of each would add a fifth of a second to every start."""
    last_import = max(text.rfind("\nimport "), text.rfind("\nfrom "), 0)
    if definition := _DEFINITION.search(text, last_import):
        with suppress(SyntaxError):  # the cut fell within a string
            return ast.parse(text[: definition.start()])
    return ast.parse(text)


@functools.cache
def _file_of(stem: Path) -> Path:
    """The module of this name, or else the one that the name is taken from."""
    files = stem / "__init__.py", stem.with_suffix(".py")
    return next((path for path in files if path.is_file()), None) or _file_of(stem.parent)


@functools.cache
def _digest(source: Path) -> str:
    """A hash of a file and of every file of ours that it imports. Numba's own key covers only the first."""
    texts: dict[Path, str] = {}
    waiting = [source] if source.is_file() else []
    while waiting:
        if (path := waiting.pop()) not in texts:
            texts[path], imported = _read(path)
            waiting += imported
    return hashlib.sha256("".join(sorted(texts.values())).encode()).hexdigest()[:12]


class _CacheFiles(IndexDataCacheFile):
    """Numba trusts its files. Here one that is damaged counts as missing, so it is compiled and written again."""

    def save(self, key: Any, data: Any) -> None:
        content = dumps((key, data))
        with suppress(OSError):
            super().save(key, (hashlib.sha256(content).digest(), content))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # damaged bytes can make pickle raise anything
            checksum, content = super().load(key)
            if checksum == hashlib.sha256(content).digest():
                saved_key, data = pickle.loads(content)
                return data if saved_key == key else None
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return dict(super()._load_index())
        return {}


class _Cache(FunctionCache):
    """Numba would first load all that it can compile, which takes 0.6 s. Machine code needs only the symbols."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        importlib.import_module("numba.cpython.hashing")
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _cached(compiler: Any, function: Callable[..., Any]) -> Any:
    function.__qualname__ += "_" + _digest(Path(sys.modules[function.__module__].__file__ or ""))
    with suppress(RuntimeError):  # Numba found no folder that it can write to.
        compiler.enable_caching()
        compiler._cache.__class__, compiler._cache._cache_file.__class__ = _Cache, _CacheFiles
    return compiler


def jit(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on its first call, and keep the result on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)

    def compile_first(signature: Any) -> Any:
        """The cache's key takes the reading of many files, which a function that is never called is spared."""
        del dispatcher.compile
        return _cached(dispatcher, function).compile(signature)

    dispatcher.compile = compile_first
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls. It cannot allocate arrays."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, **_OPTIONS)(function)


class Kernel:
    """Decorates the compiled body of a routine. It is compiled, or read from disk, when first bound."""

    def __init__(self, function: Callable[[int], int]) -> None:
        self._function = function

    @functools.cached_property
    def compiled(self) -> Any:
        # `numba.cfunc` would read the cache before it could be guarded.
        compiler = CFunc(self._function, ((numba.int64,), numba.int64), {}, _OPTIONS | {"_nrt": False})
        _cached(compiler, self._function).compile()
        return compiler

    def bind(self, context: "Records") -> "Routine":
        return Routine(self.compiled.address, context)


class Records:
    """An array of C records for compiled code to read. It keeps alive whatever its addresses point to.

    A field is given as a number, or as an array or other records, which stand for their address. Fields left out are 0.
    """

    def __init__(self, dtype: np.dtype[Any], rows: Sequence[Mapping[str, Any]]) -> None:
        self.array = np.zeros(len(rows), dtype)
        self._owners: dict[tuple[int, str], object] = {}
        for index, row in enumerate(rows):
            self.set(index, **row)

    def set(self, index: int, /, **fields: Any) -> None:
        for name, value in fields.items():
            self._owners[index, name] = value
            if isinstance(value, Records):
                value = value.array
            if isinstance(value, np.ndarray):
                if not value.flags.c_contiguous:
                    raise ValueError(f"Compiled code needs a contiguous array for {name!r}.")
                value = value.ctypes.data
            self.array[name][index] = value

    def fields(self) -> dict[str, Any]:
        """Each field as a sequence with a number per record, which Python reads and writes faster than an array."""
        return {name: self.array[name].data for name in self.array.dtype.names or ()}

    def __len__(self) -> int:
        return len(self.array)


def addresses(arrays: Mapping[str, np.ndarray], names: Iterable[str]) -> np.ndarray:
    """Where the named arrays lie, with 0 for one that is absent. It does not keep them alive."""
    return np.array([arrays[name].ctypes.data if name in arrays else 0 for name in names], np.int64)


def run_callee(callee: Any) -> None:
    """Call from Python what compiled code would call, and raise its failure."""
    if _C_FUNCTION(callee.address)(callee.context) < 0:
        callee.raise_failure()


class Routine:
    """A kernel bound to its context. Python calls it with no arguments, compiled code through `call`."""

    def __init__(self, address: int, records: Records) -> None:
        self.address = address
        self.context: int = records.array.ctypes.data
        self.records = records
        # In `kernel.bind(records).run()` the routine is gone before the call, so the argument holds the records too.
        argument: Any = ctypes.c_int64(self.context)
        argument.records = records
        self.run: Callable[[], int] = functools.partial(_C_FUNCTION(address), argument)


def record(integers: str, floats: str = "") -> np.dtype[Any]:
    """The type of a record with the named int64 fields (addresses too) and float64 fields."""
    return np.dtype([(name, np.int64) for name in integers.split()] + [(name, np.float64) for name in floats.split()])


@intrinsic
def at(_: Any, address: Any, dtype: Any) -> Any:
    """`at(address, np.float32)[i]`: memory as a flat sequence of numbers, with no bounds."""
    pointer = numba.types.CPointer(dtype.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(numba.int64, dtype), emit


@intrinsic
def record_at(_: Any, address: Any, dtype: Any, index: Any) -> Any:
    """Record number `index` of the `Records` at an address. Writing to its fields writes to that memory."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        offset = builder.mul(args[2], args[2].type(dtype.dtype.size))
        return builder.inttoptr(builder.add(args[0], offset), context.get_value_type(dtype.dtype))

    return dtype.dtype(numba.int64, dtype, numba.int64), emit


@intrinsic
def call(_: Any, address: Any, argument: Any) -> Any:
    """Run the routine with this address and context."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        signature = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(builder.inttoptr(args[0], signature.as_pointer()), [args[1]])

    return numba.int64(numba.int64, numba.int64), emit


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, size: Any) -> Any:
    """Copy `size` bytes between two addresses whose ranges do not overlap.

    Most rows are a few numbers, for which two moves that overlap are far quicker than a call of the C library.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def move(skip: Any, count: Any) -> None:
            to, origin = (builder.inttoptr(builder.add(address, skip), cgutils.voidptr_t) for address in args[:2])
            cgutils.raw_memcpy(builder, to, origin, count, 1)

        whole, size, done = args[2].type, args[2], builder.append_basic_block()
        for piece in (4, 8, 16):
            with builder.if_then(builder.icmp_unsigned("<=", builder.sub(size, whole(piece)), whole(piece))):
                move(whole(0), whole(piece))
                move(builder.sub(size, whole(piece)), whole(piece))
                builder.branch(done)
        move(whole(0), size)
        builder.branch(done)
        builder.position_at_end(done)

    return numba.void(numba.int64, numba.int64, numba.int64), emit


@helper
def next_bits(stream: int) -> int:
    """63 random bits from the SplitMix64 stream (Steele et al. 2014) whose state is the uint64 at this address."""
    state = at(stream, np.uint64)
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@helper
def next_uniform(stream: int) -> float:
    """A draw from [0, 1)."""
    return float((next_bits(stream) >> 10) * 2.0**-53)


@helper
def next_below(stream: int, bound: int) -> int:
    """A draw from 0, 1, ..., bound - 1."""
    return int(next_uniform(stream) * bound)
