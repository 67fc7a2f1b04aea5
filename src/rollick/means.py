"""Means of named numbers between two reports."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self


class RunningMeans(dict[str, tuple[float, int]]):
    """A sum and a count for each name."""

    def add(self, name: str, total: float, count: int = 1) -> None:
        before, times = self.get(name, (0.0, 0))
        self[name] = before + total, times + count

    def merge(self, others: Iterable["RunningMeans"]) -> Self:
        for other in others:
            for name, sums in other.items():
                self.add(name, *sums)
        return self

    def take(self) -> "RunningMeans":
        """All that was added since the last call."""
        taken = RunningMeans(self)
        self.clear()
        return taken

    def means(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self.items() if count}

    def state_dict(self) -> dict[str, Any]:
        return {name: list(sums) for name, sums in self.items()}

    def load_state_dict(self, state: Mapping[str, Sequence[Any]]) -> None:
        self.clear()
        self.update({name: (total, count) for name, (total, count) in state.items()})
