"""What a user's object with no `state_dict` remembers: saving the plain part of it, and telling if that was all."""

import hashlib
import inspect
import pickle
import random
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch

_CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


def attribute_digests(player: Any) -> dict[str, str | None]:
    return {name: digest(value) for name, value in getattr(player, "__dict__", {}).items()}


def changed_attributes(player: Any, at_first: Mapping[str, str | None]) -> dict[str, Any]:
    """The attributes that are plain data and differ from `attribute_digests` at first, as a checkpoint holds them."""
    changed = {}
    for name, value in getattr(player, "__dict__", {}).items():
        if name not in at_first or digest(value) != at_first[name]:
            with suppress(TypeError, RecursionError):
                changed[name] = _to_data(value)
    return changed


def restore_attributes(player: Any, saved: Mapping[str, Any]) -> None:
    for name, data in saved.items():
        # A generator is set in place, since others may draw from it too.
        match data, vars(player).get(name):
            case ["Generator", state], np.random.Generator() as generator:
                generator.bit_generator.state = state
            case ["Generator", _], _:
                pass
            case _:
                vars(player)[name] = _from_data(data)


def digest(value: Any) -> str | None:
    """A checksum of an object and of all the data that its own code can reach, or None if that cannot be had."""
    checksum = hashlib.sha256()
    try:
        _Digester(checksum.update, getattr(getattr(value, "func", value), "__module__", None)).dump(value)
    except Exception:
        return None
    return checksum.hexdigest()


def global_generators() -> str | None:
    """Differs after any draw from `random`, `np.random` or PyTorch."""
    return digest((random.getstate(), np.random.get_state(), torch.get_rng_state()))


class _Digester(pickle.Pickler):
    """Its output is only hashed. Code from the module `home` stands for the data that it names, and other for none."""

    def __init__(self, write: Any, home: str | None) -> None:
        super().__init__(SimpleNamespace(write=write))
        self.fast = True  # equal data then gives equal bytes, whichever of it is shared
        self._home, self._seen = home, set[int]()

    def persistent_id(self, value: Any) -> str | None:
        if type(value) in (set, frozenset):  # whose order differs between processes
            return str(sorted(digest(item) or str(id(item)) for item in value))
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return list, (value.detach().cpu().numpy(),)
        if value is list or not isinstance(value, FunctionType | ModuleType | type | staticmethod | classmethod):
            return NotImplemented
        if getattr(value, "__module__", "") != self._home or id(value) in self._seen:
            return list, (value.__name__,)
        self._seen.add(id(value))
        return list, (_named_by(value),)


def _named_by(code: Any) -> list[Any]:
    if isinstance(code, type):
        own = [value for name, value in vars(code).items() if name == "__call__" or not name.startswith(("__", "_abc"))]
        return [*code.__bases__, *(each.fget if isinstance(each, property) else each for each in own)]
    function = getattr(code, "__func__", code)
    names = sorted(_names(function.__code__) & function.__globals__.keys())
    closure = inspect.getclosurevars(function).nonlocals
    return [closure, vars(function), function.__defaults__, *(function.__globals__[name] for name in names)]


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))


def _to_data(value: Any) -> Any:
    kind = type(value)
    if kind in (type(None), bool, int, float, str):
        return value
    if kind in _CONTAINERS.values():
        return [kind.__name__, [_to_data(item) for item in value]]
    if kind is dict:
        return ["dict", _to_data(list(value.items()))]
    if kind is deque:
        return ["deque", _to_data(list(value)), value.maxlen]
    if kind is np.random.Generator:
        return ["Generator", value.bit_generator.state]
    if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
        return ["array" if kind is np.ndarray else "scalar", np.array(value)]
    raise TypeError(kind)


def _from_data(data: Any) -> Any:
    match data:
        case ["dict", items]:
            return dict(_from_data(items))
        case ["deque", items, longest]:
            return deque(_from_data(items), longest)
        case ["Generator", state]:
            generator = np.random.default_rng()
            generator.bit_generator.state = state
            return generator
        case ["array", array]:
            return array.copy()
        case ["scalar", array]:
            return array[()]
        case [kind, items]:
            return _CONTAINERS[kind](map(_from_data, items))
    return data
