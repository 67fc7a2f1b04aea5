"""Sets, graphs and text, each packed into one array with a row for every item up to a bound."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollick.errors import UsageError
from rollick.spaces.layout import Layout, Packed

#: A word of up to 7 bytes or one other character, with the space after it. A longer word takes several.
_TOKEN = re.compile(rb"[\w\x80-\xff]{1,7} ?|. ?", re.DOTALL)
TOKEN_BYTES = 8


class Features:
    """The numbers of one item side by side. Its parts are in the order of their names, however a Dict lists them."""

    def __init__(self, space: Space[Any]) -> None:
        self.space, self._layout = space, Layout(space, "item")
        self.leaves = sorted(self._layout.leaves, key=lambda leaf: [str(step).zfill(9) for step in leaf.path])
        self.size = sum(leaf.size for leaf in self.leaves)
        self.is_wide = any(leaf.is_wide for leaf in self.leaves)
        #: What a network that reads these items depends on. The bounds of magnitudes do not count.
        self.meaning = [
            (leaf.key, leaf.size, [] if leaf.kind == "box" else [leaf.low.tolist(), leaf.high.tolist()])
            for leaf in self.leaves
        ]

    def rows(self, items: Any) -> np.ndarray:
        """[items, size], from a list of items or from arrays in which they are stacked."""
        is_stacked_tuple = isinstance(self.space, spaces.Tuple) and all(isinstance(part, np.ndarray) for part in items)
        one_by_one = isinstance(items, tuple | list) and not (is_stacked_tuple and len(items))
        parts = []
        for leaf in self.leaves:
            values = np.asarray([leaf.pick(item) for item in items] if one_by_one else leaf.pick(items), np.float64)
            if not values.ndim or values.size != len(values) * leaf.size:
                raise ValueError(f"its items have shape {values.shape[1:]}, and not {leaf.shape}")
            parts.append(values := values.reshape(-1, leaf.size))
            if (
                leaf.kind != "box"
                and ((values < leaf.low.ravel()) | (values > leaf.high.ravel()) | (values % 1 > 0)).any()
            ):
                raise ValueError(f"one of its items is outside {leaf.space}")
        return parts[0] if len(parts) == 1 else np.concatenate(parts, 1)

    def stacked(self, rows: np.ndarray) -> Any:
        parts = np.split(rows, np.cumsum([leaf.size for leaf in self.leaves])[:-1], 1)
        pairs = zip(self.leaves, parts, strict=True)
        return self._layout.unpack({leaf.key: part.reshape(-1, *leaf.shape) for leaf, part in pairs})

    def item(self, row: np.ndarray) -> Any:
        parts = np.split(row, np.cumsum([leaf.size for leaf in self.leaves])[:-1])
        pairs = zip(self.leaves, parts, strict=True)
        return self._layout.unpack({leaf.key: part.reshape(leaf.shape) for leaf, part in pairs})

    def random(self, count: int, generator: np.random.Generator) -> np.ndarray:
        drawn = [np.clip(generator.normal(0, 3, (count, *leaf.shape)), leaf.low, leaf.high) for leaf in self.leaves]
        pairs = zip(self.leaves, drawn, strict=True)
        return np.hstack(
            [(part if leaf.dtype.kind == "f" else part.round()).reshape(count, -1) for leaf, part in pairs]
        )


class Things(Packed):
    """A row for each item: a 1 if it is there, and then its `features`. Rows of padding are zeros."""

    def __init__(
        self, original: Space[Any], capacity: int, item: Space[Any], more: int = 0, wide: bool = False
    ) -> None:
        self.features = Features(item)
        dtype = np.float64 if wide or self.features.is_wide else np.float32
        super().__init__(original, capacity, 1 + self.features.size + more, dtype)

    def random(self, generator: np.random.Generator) -> np.ndarray:
        return self._with(self.features.random(int(generator.integers(self.capacity)) + 1, generator))

    def _with(self, rows: np.ndarray) -> np.ndarray:
        packed = self._blank(len(rows), "items")
        packed[: len(rows), 0], packed[: len(rows), 1 : 1 + self.features.size] = 1, rows
        return packed


class Set(Things):
    """Gymnasium's Sequence, whose order means nothing."""

    original: spaces.Sequence

    def __init__(self, original: spaces.Sequence, capacity: int) -> None:
        super().__init__(original, capacity, original.feature_space)

    @property
    def meaning(self) -> Any:
        return "set", self.features.meaning

    def _encode(self, value: Any) -> np.ndarray:
        return self._with(self.features.rows(value))

    def _decode(self, packed: np.ndarray) -> Any:
        rows = packed[packed[:, 0] > 0, 1:]
        return self.features.stacked(rows) if self.original.stack else tuple(map(self.features.item, rows))


class Table(Things):
    """A Box that the environment pads itself. The entry `marks` beside it is nonzero for the rows that are items."""

    original: spaces.Box

    def __init__(self, original: spaces.Box, capacity: int, marks: str | None = None) -> None:
        low, high = original.low.min(0), original.high.max(0)
        if original.shape[0] != capacity:
            original = spaces.Box(np.stack([low] * capacity), np.stack([high] * capacity), dtype=original.dtype.type)
        super().__init__(original, capacity, spaces.Box(np.array(low), np.array(high), dtype=original.dtype.type))
        self.marks = marks

    @property
    def meaning(self) -> Any:
        return "set", self.features.meaning

    def resized(self, capacity: int) -> "Table":
        return Table(self.original, capacity, self.marks)

    def encode(self, value: Any, whole: Any = None) -> np.ndarray:
        table = np.asarray(value, self.dtype)
        axes = table.ndim - len(self.original.shape)
        if table.shape[axes:] != self.original.shape:
            raise ValueError(f"it has shape {table.shape}")
        rows = table.reshape(*table.shape[:axes], self.capacity, -1)
        marks = np.ones(rows.shape[:-1]) if self.marks is None else np.reshape(whole[self.marks], rows.shape[:-1])
        present = marks[..., None] != 0
        return np.concatenate([present, np.where(present, rows, 0)], -1, dtype=self.dtype)

    def decode(self, packed: np.ndarray) -> Any:
        return packed[..., 1:].reshape(*packed.shape[:-2], *self.original.shape).astype(self.original.dtype)

    def beside(self, packed: np.ndarray) -> Mapping[str, Any]:
        return {} if self.marks is None else {self.marks: packed[..., 0].astype(np.int8)}

    def random(self, generator: np.random.Generator) -> np.ndarray:
        return super().random(generator) if self.marks else self._with(self.features.random(self.capacity, generator))


class Graph(Things):
    """Each node's row goes on with its edge to every node: a 1 if there is one, and then its `edge_features`."""

    original: spaces.Graph

    def __init__(self, original: spaces.Graph, capacity: int) -> None:
        self.edge_features = edges = None if original.edge_space is None else Features(original.edge_space)
        more = capacity * (1 + (edges.size if edges else 0))
        super().__init__(original, capacity, original.node_space, more, bool(edges and edges.is_wide))

    @property
    def meaning(self) -> Any:
        return "graph", self.features.meaning, self.edge_features and self.edge_features.meaning

    def split(self, packed: Any) -> tuple[Any, Any]:
        """Views of the nodes [..., capacity, 1 + features] and of the edges [..., from, to, 1 + features]."""
        start = 1 + self.features.size
        edges = packed[..., start:]
        return packed[..., :start], edges.reshape(*edges.shape[:-1], self.capacity, edges.shape[-1] // self.capacity)

    def random(self, generator: np.random.Generator) -> np.ndarray:
        packed = super().random(generator)
        count, edges = int(packed[:, 0].sum()), self.split(packed)[1]
        start, end = np.nonzero(generator.random((count, count)) < 0.3)
        edges[start, end, 0] = 1
        if self.edge_features and len(start):
            edges[start, end, 1:] = self.edge_features.random(len(start), generator)
        return packed

    def _encode(self, value: Any) -> np.ndarray:
        nodes, given, links = value
        packed = self._with(rows := self.features.rows(nodes))
        if links is None or not len(links):
            return packed
        links, edges = np.asarray(links, np.intp), self.split(packed)[1]
        if links.ndim != 2 or links.shape[1] != 2 or links.min() < 0 or links.max() >= len(rows):
            raise ValueError(f"its edge_links must have shape (edges, 2), and name nodes from 0 to {len(rows) - 1}")
        start, end = links.T
        edges[start, end, 0] = 1
        if self.edge_features:
            features = self.edge_features.rows(given).astype(self.dtype)
            edges[start, end, 1:] = features
            if len(features) != len(links) or not np.array_equal(edges[start, end, 1:], features, equal_nan=True):
                raise ValueError("each link needs one edge, and two nodes at most one in each direction")
        return packed

    def _decode(self, packed: np.ndarray) -> Any:
        nodes, edges = self.split(packed)
        links = np.argwhere(edges[..., 0])
        features = self.edge_features.stacked(edges[edges[..., 0] > 0, 1:]) if self.edge_features else None
        return spaces.GraphInstance(self.features.stacked(nodes[nodes[:, 0] > 0, 1:]), features, links)


class Text(Packed):
    """A row of UTF-8 bytes for each token, padded with zeros. So it needs no vocabulary, and nothing is lost."""

    meaning = "text"

    def __init__(self, original: Space[Any], capacity: int) -> None:
        super().__init__(original, capacity, TOKEN_BYTES, np.uint8)

    def random(self, generator: np.random.Generator) -> np.ndarray:
        words = generator.choice(["red", "ball", "go", "7"], generator.integers(self.capacity + 1))
        return self._encode(" ".join(words))

    def _encode(self, value: Any) -> np.ndarray:
        words = tokens(value)
        packed = self._blank(len(words), "tokens")
        packed[: len(words)] = np.array(words, f"S{TOKEN_BYTES}").view(np.uint8).reshape(-1, TOKEN_BYTES)
        return packed

    def _decode(self, packed: np.ndarray) -> str:
        return packed[packed > 0].tobytes().decode()


def tokens(text: str) -> list[bytes]:
    if not isinstance(text, str):
        raise TypeError(f"it is a {type(text).__name__}, and not text")
    return _TOKEN.findall(text.encode())


def packed(space: Space[Any], capacity: int, marks: str | None = None) -> Packed:
    if isinstance(space, spaces.Box):
        if not space.shape:
            raise UsageError(f"A set needs a row for each item, unlike {space}.")
        return Table(space, capacity, marks)
    if isinstance(space, spaces.Sequence):
        return Set(space, capacity)
    return Graph(space, capacity) if isinstance(space, spaces.Graph) else Text(space, capacity)
