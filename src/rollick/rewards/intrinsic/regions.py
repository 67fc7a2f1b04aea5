"""The region tree of intelligent adaptive curiosity (Oudeyer, Kaplan and Hafner 2007), in bounded memory."""

import numpy as np

from rollick.native import jit

_NONE = -1
_SMALLEST_SHARE = 10  # each side of a cut gets at least a tenth of the exemplars, so that no outlier is cut off alone


@jit
def best_cut(contexts: np.ndarray, outcomes: np.ndarray, least: int) -> tuple[int, float]:
    """The dimension and value that minimise n1 Var(outcomes at or below) + n2 Var(outcomes above).

    Each side has at least `least` rows. The dimension is -1 if no cut lowers the variance.
    """
    count, width = outcomes.shape
    centre, below = np.zeros(width), np.zeros(width)
    for row in range(count):
        for index in range(width):
            centre[index] += outcomes[row, index]
    centre /= count
    best, chosen, value = 1e-12, _NONE, 0.0
    for dimension in range(contexts.shape[1]):
        values = contexts[:, dimension].copy()
        order = np.argsort(values)
        below[:] = 0
        for size in range(1, count - least + 1):
            explained = 0.0
            for index in range(width):
                below[index] += outcomes[order[size - 1], index] - centre[index]
                explained += below[index] ** 2
            # The sum of squares between the two sides, which is what the cut takes from that within them.
            explained *= count / (size * (count - size))
            low, high = np.float64(values[order[size - 1]]), np.float64(values[order[size]])
            if size >= least and low < high and explained > best:
                best, chosen, value = explained, dimension, (low + high) / 2
    return chosen, value


@jit
def _visit(
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    nodes: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    regions: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    clock: int,
    lag: int,
    start: int,
    means: np.ndarray,
) -> tuple[int, int]:
    """File rows from `start` on. Returns the next row, and the region that is full, or -1 once all rows are filed."""
    contexts, outcomes, errors = rows
    dimensions, cuts, children, region_of = nodes
    kept_contexts, kept_outcomes, sizes, histories, seen, visited = regions
    length = histories.shape[1]
    for row in range(start, len(errors)):
        node = 0
        while region_of[node] == _NONE:
            node = children[node, int(contexts[row, dimensions[node]] > cuts[node])]
        region = region_of[node]
        histories[region, seen[region] % length] = errors[row]
        seen[region] += 1
        visited[region] = clock + row
        # A young region compares its first errors with its latest, over windows as long as it can afford.
        back = min(lag, seen[region] // 2)
        window = min(length - lag, seen[region] - back)
        past = present = 0.0
        for age in range(1, window + 1):
            past += histories[region, (seen[region] - back - age) % length]
            present += histories[region, (seen[region] - age) % length]
        means[0, row], means[1, row] = past / window, present / window
        for index in range(contexts.shape[1]):
            kept_contexts[region, sizes[region], index] = contexts[row, index]
        for index in range(outcomes.shape[1]):
            kept_outcomes[region, sizes[region], index] = outcomes[row, index]
        sizes[region] += 1
        if sizes[region] == kept_contexts.shape[1]:
            return row + 1, region
    return len(errors), _NONE


class RegionTree:
    """Parts the space of contexts into regions whose outcomes are alike, each with a history of errors.

    A region is split once it holds more than `split_after` exemplars, and both halves inherit its history. With
    `most` regions, a split takes the place of one that has long been idle, and waits if there is none.
    """

    def __init__(
        self, context_size: int, outcome_size: int, most: int, split_after: int, window: int, lag: int
    ) -> None:
        self._lag = lag
        self._patience = most * split_after
        nodes = 2 * most - 1
        # Per node. An inner one has a cut and two children, and a leaf has a region.
        self.dimensions, self.cuts = np.zeros(nodes, np.int64), np.zeros(nodes)
        self.children, self.region_of = np.full((nodes, 2), _NONE, np.int64), np.full(nodes, _NONE, np.int64)
        self.region_of[0] = 0
        # Per region.
        self.contexts = np.zeros((most, split_after + 1, context_size), np.float32)
        self.outcomes = np.zeros((most, split_after + 1, outcome_size), np.float32)
        self.histories = np.zeros((most, window + lag), np.float32)
        self.sizes, self.seen, self.visited = (np.zeros(most, np.int64) for _ in range(3))
        self.clock = np.zeros(1, np.int64)

    def __len__(self) -> int:
        return int((self.region_of != _NONE).sum())

    def arrays(self) -> dict[str, np.ndarray]:
        """The whole state."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def find(self, context: np.ndarray) -> int:
        """The region that holds a context."""
        node = 0
        while self.region_of[node] == _NONE:
            node = self.children[node, int(context[self.dimensions[node]] > self.cuts[node])]
        return int(self.region_of[node])

    def visit(self, contexts: np.ndarray, outcomes: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """File rows in order. Returns the mean error of each row's region `lag` visits ago, and now. [2, N]"""
        nodes = self.dimensions, self.cuts, self.children, self.region_of
        regions = self.contexts, self.outcomes, self.sizes, self.histories, self.seen, self.visited
        means, row, clock = np.empty((2, len(errors))), 0, int(self.clock[0])
        while row < len(errors):
            row, full = _visit((contexts, outcomes, errors), nodes, regions, clock, self._lag, row, means)
            if full != _NONE:
                self._split(full, clock + row)
        self.clock += len(errors)
        return means

    def _split(self, region: int, now: int) -> None:
        contexts, outcomes = self.contexts[region].copy(), self.outcomes[region].copy()
        size, count, idlest = len(contexts), len(self), int(self.visited.argmin())
        is_full = count == len(self.sizes)
        dimension, cut = _NONE, 0.0
        if not is_full or now - self.visited[idlest] > self._patience:
            dimension, cut = best_cut(contexts, outcomes, max(size // _SMALLEST_SHARE, 1))
        if dimension == _NONE:
            self._keep(region, contexts[size // 2 :], outcomes[size // 2 :])
            return
        children, other = (self._remove(idlest), idlest) if is_full else ([2 * count - 1, 2 * count], count)
        node = self._leaf_of(region)
        self.dimensions[node], self.cuts[node], self.children[node] = dimension, cut, children
        self.region_of[[node, *children]], self.children[children] = (_NONE, region, other), _NONE
        for array in (self.histories, self.seen, self.visited):
            array[other] = array[region]
        above = contexts[:, dimension] > self.cuts[node]
        self._keep(region, contexts[~above], outcomes[~above])
        self._keep(other, contexts[above], outcomes[above])

    def _remove(self, region: int) -> list[int]:
        """Give a region's ground to its sibling, which takes their parent's place. Returns the two free nodes."""
        leaf = self._leaf_of(region)
        parent, side = np.argwhere(self.children == leaf)[0]
        sibling = int(self.children[parent, 1 - side])
        for array in (self.dimensions, self.cuts, self.children, self.region_of):
            array[parent] = array[sibling]
        self.region_of[[leaf, sibling]] = _NONE
        return [leaf, sibling]

    def _leaf_of(self, region: int) -> int:
        return int((self.region_of == region).argmax())

    def _keep(self, region: int, contexts: np.ndarray, outcomes: np.ndarray) -> None:
        size = self.sizes[region] = len(contexts)
        self.contexts[region, :size], self.outcomes[region, :size] = contexts, outcomes
