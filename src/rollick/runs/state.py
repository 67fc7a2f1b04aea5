"""The state of a part as strict JSON, with its arrays set apart.

A value that JSON lacks is written as an object whose key "$" names its kind.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rollick.errors import UsageError
from rollick.runs import arrays
from rollick.runs.segments import Place, Segments, StoredSegments

State = dict[str, Any]
"""Nested dicts and lists of JSON values, NumPy arrays and `Segments`. Tuples load back as lists."""

_KIND = "$"
_PLAIN = (type(None), bool, int, str)


def encode(
    state: State, part: str, store: Callable[[Segments, Place], dict[str, Any]]
) -> tuple[Any, dict[str, np.ndarray]]:
    """The JSON tree of `state`, and the arrays that it refers to by name. `store` writes segments."""
    tensors: dict[str, np.ndarray] = {}

    def tree(value: Any, place: Place) -> Any:
        if isinstance(value, np.bool_ | np.integer | np.floating):
            value = value.item()
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {_KIND: "float", "value": repr(value)}
        if isinstance(value, list | tuple):
            return [tree(item, (*place, index)) for index, item in enumerate(value)]
        if isinstance(value, Mapping):
            items = [(key, tree(item, (*place, key))) for key, item in value.items()]
            if all(isinstance(key, str) and key != _KIND for key in value):
                return dict(items)
            if all(isinstance(key, str | int | np.integer) for key in value):
                return {_KIND: "dict", "items": [[tree(key, place), item] for key, item in items]}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            name = _free_name(_dotted(place[1:]), tensors)
            tensors[name] = value
            return {_KIND: "array", "name": name, **arrays.describe(value)}
        if isinstance(value, Segments) and not value.array.dtype.hasobject:
            return {_KIND: "segments", **store(value, place)}
        raise UsageError(
            f"Cannot save the {type(value).__name__} at {_dotted(place)}. A state holds only numbers, text, None, "
            "NumPy arrays of plain values, lists, and dicts whose keys are text or whole numbers."
        )

    return tree(state, (part,)), tensors


def decode(
    tree: Any,
    part: str,
    tensors: Mapping[str, np.ndarray],
    stored: Callable[[Mapping[str, Any], Place], StoredSegments],
) -> State:
    """The state that `encode` took apart."""

    def value(node: Any, place: Place) -> Any:
        if isinstance(node, list):
            return [value(item, (*place, index)) for index, item in enumerate(node)]
        if not isinstance(node, dict):
            return node
        match node.get(_KIND):
            case None:
                return {key: value(item, (*place, key)) for key, item in node.items()}
            case "dict":
                return {key: value(item, (*place, key)) for key, item in node["items"]}
            case "float":
                return float(node["value"])
            case "array":
                return arrays.restore(tensors[node["name"]], *arrays.described(node))
            case "segments":
                return stored(node, place)
        raise ValueError("unknown kind of value")

    return value(tree, (part,))


def _dotted(place: Place) -> str:
    return ".".join(map(str, place)).encode(errors="replace").decode()


def _free_name(name: str, taken: Mapping[str, Any]) -> str:
    # safetensors keeps the name __metadata__ for itself.
    while name in taken or name == "__metadata__":
        name += "'"
    return name
