"""A nested space as a flat list of leaves, each stored in an array of its own."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal
from zlib import crc32

import numpy as np
from gymnasium import Space, spaces

from rollick.errors import UsageError

Columns = dict[str, np.ndarray]
Path = tuple[str | int, ...]

MASK = "mask"  # the column of a seat's mask
STATE = "state"  # the root of the columns of a world's state
MASK_KEY = "action_mask"  # where environments put a mask, in the observation or in `info`

#: Bounds beyond this stand for infinity: environments often declare the largest float32.
UNBOUNDED = 1e18
_LARGEST_EXACT_INTEGER = 2**24  # in float32


class Packed(spaces.Box):
    """Stands for an `original` space of variable size, as an array [capacity, width] with a row for each item.

    A batch of the original's values is an array of objects.
    """

    #: Equal for two spaces that one network can read, whatever their capacities.
    meaning: Any

    def __init__(self, original: Space[Any], capacity: int, width: int, dtype: Any) -> None:
        low, high = (0, 255) if dtype == np.uint8 else (-np.inf, np.inf)
        super().__init__(low, high, (capacity, width), dtype)
        self.original, self.capacity = original, capacity

    def __repr__(self) -> str:
        return f"{type(self).__name__}(at most {self.capacity} of {' '.join(str(self.original).split())})"

    def resized(self, capacity: int) -> "Packed":
        return type(self)(self.original, capacity)  # type: ignore[call-arg]

    def encode(self, value: Any, whole: Any = None) -> np.ndarray:
        """`whole` is the observation that the value is a part of."""
        if isinstance(value, np.ndarray) and value.dtype == object:
            return np.stack([self._encode(each) for each in value.flat]).reshape(*value.shape, *self.shape)
        return self._encode(value)

    def decode(self, packed: np.ndarray) -> Any:
        batch = np.empty(packed.shape[:-2], object)
        for index in np.ndindex(batch.shape):
            batch[index] = self._decode(packed[index])
        return batch[()]

    def beside(self, packed: np.ndarray) -> Mapping[str, Any]:
        """Other entries of the observation that the array holds."""
        return {}

    def random(self, generator: np.random.Generator) -> np.ndarray:
        """A packed value, to try a policy on."""
        raise NotImplementedError

    def _encode(self, value: Any) -> np.ndarray:
        raise NotImplementedError

    def _decode(self, packed: np.ndarray) -> Any:
        raise NotImplementedError

    def _blank(self, count: int, unit: str) -> np.ndarray:
        if count > self.capacity:
            raise TooManyItems(f"has {count} {unit}, but there is room for {self.capacity}")
        return np.zeros(self.shape, self.dtype)


class TooManyItems(ValueError):
    pass


@dataclass(frozen=True, eq=False)
class Leaf:
    """One array of a space.

    A "box" holds magnitudes from `low` to `high`. A "discrete" leaf (Discrete, MultiDiscrete) holds one category per
    element, numbered from `low` to `high`, and a "binary" one (MultiBinary) holds bits. Bounds have the leaf's shape.
    """

    key: str  # its column's name, such as "observation" or "observation.arm.0"
    name: str  # as the user would write it, such as 'observation["arm"][0]'
    path: Path
    kind: Literal["box", "discrete", "binary"]
    space: Space[Any]
    low: np.ndarray
    high: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The environment's own type."""
        return np.dtype(self.space.dtype)

    @cached_property
    def is_wide(self) -> bool:
        """Whether it is observed, and may hold values that float32 would round."""
        is_large = self.dtype.kind in "iu" and max(-self.low.min(), self.high.max()) > _LARGEST_EXACT_INTEGER
        return bool(self.dtype == np.float64 or is_large) and self.key.partition(".")[0] != "action"

    @cached_property
    def stored(self) -> np.dtype[Any]:
        """The type of its column: one-byte types are kept, and all others become floats that can hold them."""
        if self.dtype.itemsize > 1:
            return np.dtype(np.float64 if self.is_wide else np.float32)
        return np.dtype(np.int8 if self.dtype == np.int8 else np.uint8)

    @property
    def categories(self) -> np.ndarray:
        """How many values each element of a discrete or binary leaf can take. [size]"""
        return (self.high - self.low + 1).astype(np.int64).reshape(-1)

    def pick(self, value: Any) -> Any:
        """This leaf's part of a value of the whole space."""
        for step in self.path:
            value = value[step]
        return value

    def read(self, value: Any) -> np.ndarray:
        """A copy of this leaf's part of a value, in the type of its column and in whatever shape it has."""
        try:
            part = self.pick(value)
            if part is None:  # NumPy would make it NaN
                raise TypeError("it is None")
            if isinstance(self.space, Packed):
                return self.space.encode(part, value)
            if self.stored.itemsize == 1 and isinstance(part, np.ndarray) and part.dtype not in (self.stored, bool):
                return _as_bytes(part, self.stored)
            return np.array(part, self.stored)
        except TooManyItems as error:
            name = self.key.removeprefix("observation.")
            raise UsageError(
                f"{self.name} {error}. Raise the bound, as in max_items={{{name}: N}}; an action that picks one "
                "needs as many choices. A trained policy gets more room from policy.resized(N)."
            ) from None
        except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
            raise UsageError(f"{self.name} is missing or is not a value of {self.space}: {error}") from error

    def fit(self, array: np.ndarray) -> np.ndarray:
        """One value in this leaf's shape. Axes of length 1 may differ; anything else would scramble or broadcast."""
        if array.shape == self.shape:
            return array
        if [size for size in array.shape if size != 1] != [size for size in self.shape if size != 1]:
            raise UsageError(f"{self.name} has shape {array.shape}, but its space has {self.shape}.")
        return array.reshape(self.shape)


class Layout:
    """The leaves of a space, in a fixed order. `skip` names top-level keys that are left out."""

    def __init__(self, space: Space[Any], root: str = "observation", skip: tuple[str, ...] = ()) -> None:
        self.space = space
        self.root = root
        self.skip = skip
        self.leaves = tuple(_leaves(space, root, (), skip))
        if not self.leaves:
            raise UsageError(f"The {root} space {space} holds no values. Give it at least one.")
        if len({leaf.key for leaf in self.leaves}) < len(self.leaves):
            raise UsageError(f"Two entries of the {root} space have the same dotted name. Rename the key with a dot.")

    def columns(self, rows: int) -> Columns:
        """Room for `rows` values, each starting as a member of the space."""
        return {
            leaf.key: np.full((rows, *leaf.shape), np.clip(0, leaf.low, leaf.high), leaf.stored) for leaf in self.leaves
        }

    def pack(self, value: Any) -> Columns:
        """A copy of one value, or of a batch with any leading axes, as an array per leaf."""
        columns = {}
        for leaf in self.leaves:
            array = leaf.read(value)
            batched = not leaf.shape or array.shape[-len(leaf.shape) :] == leaf.shape
            columns[leaf.key] = array if batched else leaf.fit(array)
        return columns

    def unpack(self, columns: Columns, decode: bool = True) -> Any:
        """The inverse of `pack`: new values in the space's own nesting and types. Without `decode`, packed ones."""
        values, beside = [], dict[str, Any]()
        for leaf in self.leaves:
            values.append(_cast(leaf, columns[leaf.key]))
            if decode and isinstance(leaf.space, Packed):
                beside |= leaf.space.beside(values[-1])
                values[-1] = leaf.space.decode(values[-1])
        nested = _nest(self.space, iter(values), self.skip)
        return nested | beside if beside else nested


def mapped(space: Space[Any], key: str, change: Callable[[Space[Any], str], Space[Any]]) -> Space[Any]:
    """A space with its innermost parts changed, or itself if none is. `change` is told each part's key."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return change(space, key)
    parts: list[tuple[Any, Space[Any]]] = [
        *(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))
    ]
    changed = [(name, mapped(part, f"{key}.{name}", change)) for name, part in parts]
    if all(new is old for (_, new), (_, old) in zip(changed, parts, strict=True)):
        return space
    return spaces.Dict(changed) if isinstance(space, spaces.Dict) else spaces.Tuple([part for _, part in changed])


def digest(column: np.ndarray, checksum: int) -> int:
    """A checksum continued over a column, to the precision of float32."""
    return crc32(np.ascontiguousarray(column, np.float32 if column.itemsize > 4 else None).data, checksum)


def _as_bytes(array: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """NumPy would silently wrap 256 round to 0, and turn a picture that is scaled from 0 to 1 black."""
    with np.errstate(invalid="ignore"):
        result = array.astype(dtype)
    if array.size and (lost := np.abs(array - result).max()) != 0 and not lost < 1 < np.abs(array).max():
        raise ValueError(f"it has values from {array.min():g} to {array.max():g}, which {dtype} cannot hold.")
    return result


def _cast(leaf: Leaf, array: np.ndarray) -> Any:
    if leaf.dtype.kind != "f" and array.dtype.kind == "f":
        array = np.rint(array)
    array = np.array(array, leaf.dtype)
    return array[()] if isinstance(leaf.space, spaces.Discrete) else array


def _nest(space: Space[Any], values: Iterator[Any], skip: tuple[str, ...] = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _nest(child, values) for key, child in space.spaces.items() if key not in skip}
    if isinstance(space, spaces.Tuple):
        return tuple(_nest(child, values) for child in space.spaces)
    return next(values)


def _leaves(space: Space[Any], root: str, path: Path, skip: tuple[str, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict):
        for key, child in space.spaces.items():
            if key not in skip:
                yield from _leaves(child, root, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space.spaces):
            yield from _leaves(child, root, (*path, index))
    else:
        yield _leaf(space, root, path)


def _leaf(space: Space[Any], root: str, path: Path) -> Leaf:
    name = root + "".join(f'["{step}"]' if isinstance(step, str) else f"[{step}]" for step in path)
    kind: Literal["box", "discrete", "binary"]
    low: Any
    high: Any
    if isinstance(space, spaces.Box):
        kind, low, high = "box", space.low, space.high
    elif isinstance(space, spaces.Discrete):
        kind, low, high = "discrete", space.start, int(space.start) + int(space.n) - 1
    elif isinstance(space, spaces.MultiDiscrete):
        kind, low, high = "discrete", space.start, space.start.astype(np.int64) + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        kind, low, high = "binary", np.zeros(space.shape), np.ones(space.shape)
    else:
        raise UsageError(
            f"{name} is a {type(space).__name__} space, which cannot be read there. "
            "Make it a Box, Discrete, MultiDiscrete or MultiBinary, alone or in a Dict or Tuple."
        )
    low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
    if kind == "discrete" and max(np.abs(low).max(), np.abs(high).max()) > _LARGEST_EXACT_INTEGER:
        raise UsageError(f"{name} numbers its categories beyond {_LARGEST_EXACT_INTEGER:,}. Number them from 0.")
    return Leaf(".".join(map(str, (root, *path))), name, path, kind, space, low, high)


def bounds_of(leaves: Sequence[Leaf]) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest value of each of their numbers, side by side."""
    return np.concatenate([leaf.low.ravel() for leaf in leaves]), np.concatenate([leaf.high.ravel() for leaf in leaves])
