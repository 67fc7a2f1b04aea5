"""Spaces and arrays out of pickles, with none of the code that they name imported or called."""

import io
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollick.errors import UsageError


class Inert:
    """Stands for any object in a pickle, and only notes what it would have been made from."""

    name = ""
    arguments: tuple[Any, ...]
    state: Any
    items: dict[Any, Any]

    def __new__(cls, *arguments: Any, **_: Any) -> "Inert":
        self = super().__new__(cls)
        self.arguments, self.state, self.items = arguments, None, {}
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def extend(self, values: Any) -> None:
        """What a list or a deque holds is of no use here."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type("Inert", (Inert,), {"name": name})


def read_pickle(content: bytes) -> Any:
    return _Unpickler(io.BytesIO(content)).load()


def as_mapping(value: Any) -> Mapping[Any, Any]:
    """A dict or an OrderedDict."""
    return value.items if isinstance(value, Inert) else value


def as_array(value: Any) -> np.ndarray:
    """A number, or a NumPy scalar or array in any of the forms that its versions pickle."""
    if not isinstance(value, Inert):
        return np.asarray(value)
    if value.name == "scalar":
        return np.frombuffer(value.arguments[1], _as_dtype(value.arguments[0])).reshape(())
    if value.name == "_reconstruct":
        _, shape, dtype, is_fortran, content = value.state
        return np.frombuffer(content, _as_dtype(dtype)).reshape(shape, order="F" if is_fortran else "C")
    content, dtype, shape, order, *axes = value.arguments
    flat = np.frombuffer(content, _as_dtype(dtype))
    return flat.reshape(shape).transpose(*axes) if order == "K" else flat.reshape(shape, order=order)


def as_space(value: Inert) -> Space[Any]:
    """A space of Gymnasium's, or of Gym's."""
    state = value.state
    match value.name:
        case "Box":
            return spaces.Box(as_array(state["low"]), as_array(state["high"]), dtype=_as_dtype(state["dtype"]).type)
        case "Discrete":
            return spaces.Discrete(int(as_array(state["n"])), start=int(as_array(state.get("start", 0))))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(as_array(state["nvec"]))
        case "MultiBinary":
            size = state["n"]
            return spaces.MultiBinary([int(as_array(n)) for n in size] if type(size) is tuple else int(as_array(size)))
        case "Dict":
            return spaces.Dict([(key, as_space(child)) for key, child in as_mapping(state["spaces"]).items()])
    raise UsageError(f"It has a {value.name} space, which cannot be imported.")


def _as_dtype(value: Inert) -> np.dtype[Any]:
    dtype = np.dtype(value.arguments[0])
    if dtype.kind not in "biuf":
        raise ValueError(f"an array holds {dtype}")
    return dtype.newbyteorder(value.state[1])
