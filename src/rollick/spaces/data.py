"""Spaces as JSON values, so that a policy can be rebuilt without its environment."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollick.spaces.layout import Layout, Packed
from rollick.spaces.sets import Text, packed


def layout_to_data(layout: Layout) -> dict[str, Any]:
    """A layout's space without the entries that it skips, which may be of any type."""
    space = layout.space
    if isinstance(space, spaces.Dict):
        space = spaces.Dict([(key, child) for key, child in space.spaces.items() if key not in layout.skip])
    return {**space_to_data(space), "skip": list(layout.skip)}


def layout_from_data(data: dict[str, Any], root: str = "observation") -> Layout:
    return Layout(space_from_data(data), root, tuple(data["skip"]))


def space_to_data(space: Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "items": [[key, space_to_data(child)] for key, child in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "items": [space_to_data(child) for child in space.spaces]}
    if isinstance(space, Packed):
        original = None if isinstance(space, Text) else space_to_data(space.original)
        return {"type": "Packed", "of": original, "capacity": space.capacity, "marks": getattr(space, "marks", None)}
    if isinstance(space, spaces.Text):
        return {"type": "Text", "least": space.min_length, "most": space.max_length, "characters": space.characters}
    if isinstance(space, spaces.Sequence):
        return {"type": "Sequence", "of": space_to_data(space.feature_space), "stack": space.stack}
    if isinstance(space, spaces.Graph):
        edges = None if space.edge_space is None else space_to_data(space.edge_space)
        return {"type": "Graph", "nodes": space_to_data(space.node_space), "edges": edges}
    common = {"shape": [int(size) for size in space.shape or ()], "dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        return {"type": "Box", "low": _bound(space.low), "high": _bound(space.high), **common}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), **common}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "n": space.nvec.tolist(), "start": space.start.tolist(), **common}
    return {"type": "MultiBinary", **common}


def space_from_data(data: dict[str, Any]) -> Space[Any]:
    match data["type"]:
        case "Dict":
            # A list of pairs keeps its order; a plain dict would be sorted.
            return spaces.Dict([(key, space_from_data(child)) for key, child in data["items"]])
        case "Tuple":
            return spaces.Tuple([space_from_data(child) for child in data["items"]])
        case "Packed":
            original = space_from_data(data["of"]) if data["of"] else spaces.Text(8 * data["capacity"], min_length=0)
            return packed(original, data["capacity"], data["marks"])
        case "Text":
            return spaces.Text(data["most"], min_length=data["least"], charset=data["characters"])
        case "Sequence":
            return spaces.Sequence(space_from_data(data["of"]), stack=data["stack"])
        case "Graph":
            return spaces.Graph(space_from_data(data["nodes"]), data["edges"] and space_from_data(data["edges"]))
        case "Box":
            bounds = (np.array(data[end], object).astype(data["dtype"]) for end in ("low", "high"))
            low, high = (np.full(data["shape"], bound) for bound in bounds)
            return spaces.Box(low, high, tuple(data["shape"]), data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=np.dtype(data["dtype"]).type)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["n"], data["dtype"], start=data["start"])
    return spaces.MultiBinary(data["shape"])


def _bound(values: np.ndarray) -> Any:
    """One number where all are equal, so that a picture's bounds stay small. JSON has no infinity, so it is text."""
    if values.size and (values == values.flat[0]).all():
        values = np.array(values.flat[0])
    plain = values.astype(object)
    plain[values == np.inf], plain[values == -np.inf] = "inf", "-inf"
    return plain.tolist()
