"""Faithful copies of an environment or of its arguments, in this process or another."""

import copy
import gc
import io
import pickle
import random
import sys
from collections.abc import Mapping
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from rollick.envs.layers import is_environment, layers

GLOBAL_GENERATORS = (random._inst, np.random.mtrand._rand)  # type: ignore[attr-defined]

_LARGE = 2**25  # bytes
_DEEPEST_PART = 3


class Snapshot:
    """An object as it is now, from which any number of copies can be made.

    Copies share code, and arrays that cannot be written. If `lean`, they also get large arrays as read-only views.
    """

    def __init__(self, value: Any, lean: bool = False) -> None:
        file = io.BytesIO()
        pickler = _LocalPickler(file, lean)
        self._held = None
        try:
            pickler.dump(value)
        except Exception:
            if any(map(_is_rebuilt, layers(value))):
                raise
            self._held = copy.deepcopy(value)  # it may say itself how it is copied
        self._data, self._shared = file.getvalue(), pickler.shared

    def copy(self) -> Any:
        if self._held is not None:
            return copy.deepcopy(self._held)
        return _LocalUnpickler(io.BytesIO(self._data), self._shared).load()


def own_arguments(arguments: Mapping[Any, Any], lean: bool = True) -> dict[Any, Any]:
    """Arguments that a constructor may change. A callback, or a resource such as a connection, is passed as it is."""

    def own(value: Any) -> Any:
        if isinstance(value, str | int | float | None) or hasattr(value, "__self__"):
            return value
        try:
            return Snapshot(value, lean).copy()
        except Exception:
            if type(value) is dict:
                return own_arguments(value, lean)
            return type(value)(map(own, value)) if type(value) in (list, tuple) else value

    return {name: own(value) for name, value in arguments.items()}


def to_bytes(value: Any) -> bytes:
    """For `pickle.loads` in another process."""
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Gymnasium's `EzPickle` keeps only the constructor's arguments. This adds whatever was changed since."""

    def reducer_override(self, value: Any) -> Any:
        if not _is_rebuilt(value):
            return super().reducer_override(value)
        rebuild, arguments, state = (*value.__reduce_ex__(4), None)[:3]
        return rebuild, arguments, (state, self._attributes(vars(value), value)), None, None, _restore

    def _attributes(self, held: Mapping[Any, Any], owner: Any, depth: int = 0) -> dict[Any, Any]:
        """What can be pickled of them. The rest, such as a physics engine, comes from the constructor."""
        found = {}
        for name, value in held.items():
            try:
                _Trial(owner).dump(value)
                found[name] = value
            except Exception:
                if depth < _DEEPEST_PART and (inner := _contents(value)):
                    found[name] = _Part(type(value).__name__, self._attributes(inner, owner, depth + 1))
        return found


class _Trial(cloudpickle.Pickler):  # type: ignore[misc]
    """Finds out whether an attribute can be pickled, apart from code and its references to its owner."""

    def __init__(self, owner: Any) -> None:
        super().__init__(io.BytesIO())
        self._owner = owner

    def persistent_id(self, value: Any) -> int | None:
        return 0 if value is self._owner or isinstance(value, type | FunctionType) else None


class _LocalPickler(_Pickler):
    def __init__(self, file: io.BytesIO, lean: bool) -> None:
        super().__init__(file)
        self.shared: list[Any] = []
        self._largest = _LARGE if lean else sys.maxsize

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, np.ndarray) and value.flags.writeable:
            if value.nbytes < self._largest:
                return None
            value = value.view()
            value.flags.writeable = False
        elif not _is_shared(value):
            return None
        self.shared.append(value)
        return len(self.shared) - 1


class _LocalUnpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: list[Any]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, number: int) -> Any:
        return self._shared[number]


class _Part(NamedTuple):
    """Some of the contents of an object that cannot be pickled whole."""

    kind: str
    contents: dict[Any, Any]


def _is_shared(value: Any) -> bool:
    if isinstance(value, FunctionType):
        # A lambda that an environment holds about itself must speak of the copy.
        return not any(map(is_environment, gc.get_referents(*value.__closure__ or ())))
    is_code = isinstance(value, type | ModuleType | BuiltinFunctionType)
    is_unique = type(value) is object or any(value is each for each in GLOBAL_GENERATORS)
    return is_code or is_unique or isinstance(value, np.ndarray)


def _is_rebuilt(value: Any) -> bool:
    """Whether this is an environment that is pickled as a call of its constructor."""
    kind = type(value)
    if not is_environment(value) or not hasattr(value, "__dict__"):
        return False
    return kind.__reduce__ is not object.__reduce__ or any(base.__name__ == "EzPickle" for base in kind.__mro__)


def _contents(value: Any) -> dict[Any, Any] | None:
    found = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    return found if isinstance(found, dict) else None


def _restore(env: Any, saved: tuple[Any, dict[str, Any]]) -> None:
    state, attributes = saved
    if state is not None:
        getattr(env, "__setstate__", vars(env).update)(state)
    _overlay(vars(env), attributes)


def _overlay(held: dict[Any, Any], attributes: Mapping[Any, Any]) -> None:
    for name, value in attributes.items():
        if not isinstance(value, _Part):
            held[name] = value
        elif type(held.get(name)).__name__ == value.kind and (inner := _contents(held[name])) is not None:
            _overlay(inner, value.contents)
