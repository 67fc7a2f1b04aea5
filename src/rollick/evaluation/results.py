"""The results of an evaluation."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rollick.collector.episodes import summarize
from rollick.evaluation.statistics import mean_interval


def describe_results(results: dict[str, np.ndarray]) -> dict[str, float]:
    """The means of one policy's episodes, and the interval of its mean return where there is one."""
    low, high = mean_interval(results["return"])
    return summarize(results) | ({} if math.isnan(low) else {"return_low": low, "return_high": high})


@dataclass(frozen=True)
class Evaluation:
    """Each policy's return, length, success and outcome in each episode. The plain attributes are the first's."""

    results: dict[str, dict[str, np.ndarray]]
    #: How many episodes were cut off because they did not end.
    capped: int = 0
    #: The evaluation in each of the run's `eval_sets`.
    sets: dict[str, "Evaluation"] = field(default_factory=dict)

    @property
    def returns(self) -> np.ndarray:
        """Each episode's, in the environment's own rewards."""
        return self._first["return"]

    @property
    def lengths(self) -> np.ndarray:
        """The decisions in each episode."""
        return self._first["length"]

    @property
    def episodes(self) -> int:
        """How many were played."""
        return len(self.returns)

    @property
    def mean_return(self) -> float:
        """The mean of `returns`."""
        return float(self.returns.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the mean return."""
        return mean_interval(self.returns)

    @property
    def success_rate(self) -> float | None:
        """None if the environment does not say what a success is."""
        return summarize(self._first).get("success_rate")

    def metrics(self) -> dict[str, float]:
        """The first policy's figures, then each policy's after its name if there are several, and each set's."""
        metrics = describe_results(self._first)
        for policy, results in self.results.items() if len(self.results) > 1 else ():
            metrics |= {f"{policy}/{name}": value for name, value in describe_results(results).items()}
        for label, evaluation in self.sets.items():
            metrics |= {f"{label}/{name}": value for name, value in evaluation.metrics().items()}
        return metrics

    def to_data(self) -> dict[str, Any]:
        """The metrics, the spread of the returns and the counts, as JSON values."""
        spread = {"std_return": self.returns.std(), "min_return": self.returns.min(), "max_return": self.returns.max()}
        counts = {"episodes": self.episodes, "capped": self.capped}
        return describe_results(self._first) | {name: float(spread[name]) for name in spread} | counts | self.metrics()

    def __repr__(self) -> str:
        figures = self.metrics() | {"episodes": self.episodes}
        return f"Evaluation({', '.join(f'{name}={value:.5g}' for name, value in figures.items())})"

    @property
    def _first(self) -> dict[str, np.ndarray]:
        return next(iter(self.results.values()))
