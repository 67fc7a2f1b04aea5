"""The Python state that a function reads, which its tape takes for granted.

As each Python function is entered, the names in its code are looked up in whatever it can reach. So an attribute
counts only if code that really ran mentions it, and a counter beside it may change freely.
"""

import functools
import itertools
import operator
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from rollick.engine.recording.private import members_of

_PLAIN = (bool, int, float, str, bytes, type(None), np.generic)
_LIBRARIES = sys.stdlib_module_names | {"torch", "numpy"}
#: All that matters of what `nn.Module`'s own methods read.
_BOOKKEEPING = {"_call_impl": frozenset(["_forward_hooks", "_forward_pre_hooks"]), "train": frozenset(["training"])}
_DEPTH = 5
_LONGEST = 1024  # of a longer container only the length is watched, and of a longer array nothing


class Place(NamedTuple):
    #: The identity of its owner, and its name there.
    key: tuple[int, str]
    name: str
    read: Callable[[], Any]
    write: Callable[[Any], object]


class Reading(NamedTuple):
    place: Place
    value: Any


class Fingerprint:
    def __init__(self, places: Iterable[Place]) -> None:
        self.places = list({place.key: place for place in places}.values())
        self._readers = [place.read for place in self.places]
        self._values = [read() for read in self._readers]

    def has_changed(self) -> bool:
        now = list(map(operator.call, self._readers))
        doubtful = itertools.compress(zip(now, self._values, strict=True), map(operator.is_not, now, self._values))
        return not all(itertools.starmap(same, doubtful))


def same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, _PLAIN):
        return bool(a == b)
    if isinstance(a, tuple):
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(same, a, b)))
    return isinstance(a, _State) and repr(a.value) == repr(b.value)


def tensor_places(tensors: Iterable[Tensor]) -> Iterator[Place]:
    for tensor in tensors:
        yield Place((id(tensor), "data_ptr"), "a tensor's memory", tensor.data_ptr, _ignore)
        if isinstance(tensor, nn.Parameter):
            read = functools.partial(getattr, tensor, "requires_grad")
            yield Place((id(tensor), "requires_grad"), "requires_grad", read, tensor.requires_grad_)


def _ignore(_: Any) -> None:
    pass


class _State:
    """A random generator's."""

    def __init__(self, value: Any) -> None:
        self.value = value


@functools.cache
def _is_watched(module: str) -> bool:
    is_machinery = module.startswith("rollick.engine") and not module.endswith(("optimizers", "parameters", "noise"))
    return not is_machinery and module.partition(".")[0] not in _LIBRARIES


@functools.lru_cache(4096)
def _names(code: CodeType) -> frozenset[str]:
    return frozenset([*code.co_names, *(each for each in code.co_consts if isinstance(each, str))])


class Guards:
    """`found` holds each place as it was when first seen, by the identity of its owner and its name."""

    def __init__(self) -> None:
        self.found: dict[tuple[int, str], Reading] = {}
        self._visited: dict[tuple[int, frozenset[str]], Any] = {}
        self._importing = False

    @contextmanager
    def watching(self, function: Callable[..., Any]) -> Iterator[None]:
        self._visit(function, frozenset(), "", _DEPTH)
        before = sys.gettrace()
        sys.settrace(self._entered)
        try:
            yield
        finally:
            sys.settrace(before)
            self._visited.clear()

    def _entered(self, frame: FrameType, *_: Any) -> Any:
        if self._importing:
            return None
        module = frame.f_globals.get("__name__") or ""
        # An import that the function sets off runs once, among objects that are only half made.
        if frame.f_code.co_name == "_find_and_load" and module.endswith(("importlib._bootstrap", "_frozen_importlib")):
            self._importing = True
            return self._inside_import
        if _is_watched(module):
            names = _names(frame.f_code)
            if self._is_new(frame.f_globals, names):
                self._entries(frame.f_globals, names, "", _DEPTH)
            for name, value in frame.f_locals.items():
                self._visit(value, names, name, _DEPTH)
        elif module.startswith("torch.nn."):
            code = frame.f_code
            read = _BOOKKEEPING.get(code.co_name) if module == nn.Module.__module__ else _names(code)
            if read and isinstance(layer := frame.f_locals.get("self"), nn.Module):
                self._visit(layer, read, "", 2)
        return None

    def _inside_import(self, frame: FrameType, event: str, _: Any) -> Any:
        self._importing = event != "return"
        return self._inside_import

    def _is_new(self, value: Any, names: frozenset[str]) -> bool:
        key = id(value), names
        is_new, self._visited[key] = key not in self._visited, value
        return is_new

    def _note(self, owner: Any, key: str, name: str, read: Callable[[], Any], write: Callable[[Any], object]) -> None:
        if (id(owner), key) not in self.found:
            self.found[id(owner), key] = Reading(Place((id(owner), key), name, read, write), read())

    def _entries(self, entries: dict[str, Any], names: frozenset[str], prefix: str, depth: int) -> None:
        for key in entries.keys() & names:
            value = entries[key]
            if not isinstance(value, ModuleType | type):
                read, write = functools.partial(entries.get, key), functools.partial(entries.__setitem__, key)
                self._note(entries, key, prefix + key, read, write)
            self._visit(value, names, prefix + key, depth - 1)

    def _visit(self, value: Any, names: frozenset[str], name: str, depth: int) -> None:
        if not depth or isinstance(value, (*_PLAIN, Tensor)) or not self._is_new(value, names):
            return
        inside: Iterable[Any] = ()
        if isinstance(value, dict | list | set | deque | tuple):
            inside = self._container(value, name)
        elif isinstance(value, FunctionType):
            inside = self._cells(value)
        elif isinstance(value, MethodType):
            inside = value.__self__, value.__func__
        elif isinstance(value, functools.partial):
            inside = value.func, value.args, value.keywords
        elif isinstance(value, np.ndarray):
            self._array(value, name)
        elif isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
            self._generator(value, name)
        else:
            self._attributes(value, names, depth)
        for each in inside:
            self._visit(each, names, name, depth - 1)

    def _container(self, container: Any, name: str) -> Iterable[Any]:
        if len(container) > _LONGEST:
            self._note(container, "", name, container.__len__, _ignore)
            return ()
        if not container and not isinstance(container, tuple):  # most are, and a length is the quickest to read
            self._note(container, "", name, container.__len__, lambda _: container.clear())
        elif not isinstance(container, tuple):
            contents = functools.partial(tuple, container.items() if isinstance(container, dict) else container)
            self._note(container, "", name, contents, functools.partial(_refill, container))
        return list(container.values() if isinstance(container, dict) else container)

    def _cells(self, function: FunctionType) -> Iterator[Any]:
        if _is_watched(function.__globals__.get("__name__") or ""):
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                with suppress(ValueError):  # the variable has no value yet
                    self._note(cell, "", name, *_attribute(cell, "cell_contents"))
                    yield cell.cell_contents
        elif hasattr(function, "__wrapped__"):
            yield function.__wrapped__

    def _array(self, array: np.ndarray, name: str) -> None:
        def write(content: bytes) -> None:
            array[...] = np.frombuffer(content, array.dtype).reshape(array.shape)

        if array.size <= _LONGEST and not array.dtype.hasobject:
            self._note(array, "", name, array.tobytes, write)

    def _generator(self, generator: Any, name: str) -> None:
        if isinstance(generator, np.random.Generator):
            read, write = _attribute(generator.bit_generator, "state")
        elif isinstance(generator, np.random.RandomState):
            read, write = generator.get_state, generator.set_state
        else:
            read, write = generator.getstate, generator.setstate
        with suppress(NotImplementedError):  # the operating system's has no state
            self._note(generator, "", name, lambda: _State(read()), lambda state: write(state.value))

    def _attributes(self, owner: Any, names: frozenset[str], depth: int) -> None:
        if isinstance(owner, ModuleType):
            if _is_watched(owner.__name__):
                self._entries(vars(owner), names, f"{owner.__name__}.", depth)
            return
        kind = owner if isinstance(owner, type) else type(owner)
        prefix = f"{kind.__name__}."
        own = {} if owner is kind else _own_attributes(owner)
        for entries in itertools.chain([own], members_of(owner) if isinstance(owner, nn.Module) else ()):
            self._entries(entries, names, prefix, depth)
        for base in (base for base in kind.__mro__ if _is_watched(str(base.__module__))):
            for key in (names & vars(base).keys()) - own.keys():
                shared = vars(base)[key]
                is_slot = isinstance(shared, MemberDescriptorType) and owner is not kind
                if (is_slot and hasattr(owner, key)) or not hasattr(shared, "__get__"):
                    self._note(owner, key, prefix + key, *_attribute(owner, key))
                    self._visit(getattr(owner, key), names, prefix + key, depth - 1)


def _own_attributes(owner: Any) -> dict[str, Any]:
    """Without asking its `__getattr__`, which could do anything."""
    try:
        return object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return {}


def _attribute(owner: Any, name: str) -> tuple[Callable[[], Any], Callable[[Any], object]]:
    return functools.partial(getattr, owner, name), functools.partial(setattr, owner, name)


def _refill(container: Any, contents: tuple[Any, ...]) -> None:
    container.clear()
    if isinstance(container, dict):
        container.update(dict(contents))
    else:
        (container.update if isinstance(container, set) else container.extend)(contents)
