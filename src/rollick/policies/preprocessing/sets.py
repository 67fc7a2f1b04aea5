"""Preprocessors of sets, graphs and text. A row stays a row, and begins with a 1 if it holds an item."""

import numpy as np
import torch
from torch import Tensor, nn

from rollick.policies.preprocessing.normalizer import Normalizer, as_floats
from rollick.policies.preprocessing.preprocessors import OneHot, Preprocessor, constant
from rollick.policies.settings import ModelSettings
from rollick.spaces.layout import Packed
from rollick.spaces.sets import Features, Graph, Text, Things


class _Rows(nn.Module):
    """Rows [M, 1 + features] with standardised magnitudes and one-hot categories. Padding stays zeros.

    All items share their statistics, so that one looks the same in any place.
    """

    box: Tensor | None
    binary: Tensor | None
    discrete: Tensor

    def __init__(self, features: Features | None, settings: ModelSettings, wide: bool) -> None:
        super().__init__()
        leaves = features.leaves if features else []
        kinds = np.array(["flag", *(leaf.kind for leaf in leaves for _ in range(leaf.size))])
        self.magnitudes = np.flatnonzero(kinds == "box")
        discrete = [leaf for leaf in leaves if leaf.kind == "discrete"]
        self.one_hot = None
        if discrete:
            lows, counts = zip(*((leaf.low.ravel(), leaf.categories) for leaf in discrete), strict=True)
            self.one_hot = OneHot(np.concatenate(lows), np.concatenate(counts))
        adapts = settings.normalize_observations and len(self.magnitudes)
        # It reads whole rows, because the tape can take columns out of them only after they have become float32.
        self.normalizer = Normalizer((len(kinds),), settings.clip_observations, wide) if adapts else None
        for kind in ("box", "binary", "discrete"):
            constant(self, kind, np.flatnonzero(kinds == kind) if kind in kinds else None, torch.int64)
        self.size = int((kinds != "discrete").sum()) + (self.one_hot.shape[0] if self.one_hot else 0)

    def forward(self, rows: Tensor) -> Tensor:
        plain = as_floats(rows)
        scaled = plain if self.normalizer is None else self.normalizer(rows)
        present, parts = plain[..., :1], []
        if self.box is not None:
            parts.append(scaled[..., 1:] if len(self.box) == rows.shape[-1] - 1 else scaled.index_select(-1, self.box))
        if self.binary is not None:
            parts.append(plain.index_select(-1, self.binary))
        if self.one_hot is not None:
            codes = plain.index_select(-1, self.discrete)
            parts.append(self.one_hot(codes.flatten(0, -2)).unflatten(0, codes.shape[:-1]))
        return torch.cat([present, *(part * present for part in parts)], -1)

    def update(self, rows: np.ndarray) -> None:
        if self.normalizer is not None:
            self.normalizer.update(rows[rows[..., 0] > 0])


class ItemRows(Preprocessor):
    """A set as [capacity, item_size]. In a graph each row goes on with [capacity, edge_size] edges, flat."""

    def __init__(self, space: Packed, settings: ModelSettings) -> None:
        super().__init__()
        self.space, self.normalizer, self.contrast = space, None, None
        wide = space.dtype == np.float64
        self.items = _Rows(space.features, settings, wide) if isinstance(space, Things) else None
        self.edges = _Rows(space.edge_features, settings, wide) if isinstance(space, Graph) else None
        self.item_size = self.items.size if self.items else space.shape[1]
        self.edge_size = self.edges.size if self.edges else 0
        self.shape = (space.capacity, self.item_size + space.capacity * self.edge_size)
        self.is_text = isinstance(space, Text)

    def forward(self, values: Tensor) -> Tensor:
        """The rows of a text stay its bytes, which a network looks up."""
        if self.items is None:
            return values.float()
        if self.edges is None or not isinstance(self.space, Graph):
            return self.items(values)
        nodes, edges = self.space.split(values)
        return torch.cat([self.items(nodes), self.edges(edges).flatten(2)], 2)

    def update(self, values: np.ndarray) -> None:
        parts = self.space.split(values) if isinstance(self.space, Graph) else (values,)
        for rows, part in zip((self.items, self.edges), parts, strict=False):
            if rows is not None:
                rows.update(part)
