"""Means between two reports."""

from typing import Any


class Tally:
    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}

    def add(self, name: str, total: float, count: int = 1) -> None:
        sums = self._sums.setdefault(name, [0.0, 0])
        sums[0] += total
        sums[1] += count

    def take(self) -> dict[str, float]:
        sums, self._sums = self._sums, {}
        return {name: total / count for name, (total, count) in sums.items()}

    def state_dict(self) -> dict[str, Any]:
        return {name: list(sums) for name, sums in self._sums.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sums = {name: list(sums) for name, sums in state.items()}
