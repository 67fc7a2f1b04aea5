"""The results of an evaluation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rollick.collector.episodes import summarize
from rollick.envs.values import count_numbers
from rollick.evaluation.statistics import estimate
from rollick.means import RunningMeans
from rollick.spaces.seat import total_key


def is_game(results: dict[str, np.ndarray]) -> bool:
    """Whether a policy's episodes had a winner and a loser."""
    return not np.isnan(results["outcome"]).all()


@dataclass(frozen=True)
class Evaluation:
    """Each policy's return, length, success and outcome in each episode. The plain attributes are the first's."""

    results: dict[str, dict[str, np.ndarray]]
    #: How many episodes were cut off because they did not end.
    capped: int = 0
    #: The evaluation in each of the run's `eval_sets`.
    sets: dict[str, "Evaluation"] = field(default_factory=dict)
    #: Of a folder of seeds, each one's evaluation. `results` then holds each episode's mean over them.
    seeds: tuple["Evaluation", ...] = ()
    #: The numbers and texts in each episode's last `info`. It is empty for compiled worlds and for a folder of seeds.
    infos: list[dict[str, Any]] = field(default_factory=list)
    #: The run's `cost_limit`.
    limits: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of_seeds(cls, seeds: Sequence["Evaluation"]) -> "Evaluation":
        """The evaluations of several seeds of a config as one."""
        if len(seeds) == 1:
            return seeds[0]
        sets = {name: cls.of_seeds([each.sets[name] for each in seeds]) for name in seeds[0].sets}
        results = {
            policy: {name: _mean([each.results[policy][name] for each in seeds]) for name in own}
            for policy, own in seeds[0].results.items()
        }
        # An evaluation of one set alone shares its results with that set.
        alone = [sets[name].results for name, own in seeds[0].sets.items() if own.results is seeds[0].results]
        return cls([*alone, results][0], sum(each.capped for each in seeds), sets, tuple(seeds), limits=seeds[0].limits)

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
        figures = self.describe()
        return figures.get("return_low", math.nan), figures.get("return_high", math.nan)

    @property
    def success_rate(self) -> float | None:
        """None if the environment does not say what a success is."""
        return self.describe().get("success_rate")

    @property
    def costs(self) -> dict[str, float]:
        """The mean of the episodes' totals of each cost that has a limit. In a game, that over all seats."""
        return {key: float(self._totals(key).mean()) for key in self.limits}

    @property
    def within_limits(self) -> bool:
        """Whether none of `costs` is above its limit."""
        return all(cost <= self.limits[key] for key, cost in self.costs.items())

    @property
    def safely_within_limits(self) -> bool:
        """Whether they stay within by a standard error. Of many policies, the best that only seems to would not."""
        totals = {key: self._totals(key) for key in self.limits}
        return all(each.mean() + each.std() / len(each) ** 0.5 <= self.limits[key] for key, each in totals.items())

    def describe(self, policy: str | None = None) -> dict[str, float]:
        """The means of a policy's episodes, and the interval of its mean return where there is one."""
        own = [each.results[policy or next(iter(self.results))] for each in self.seeds or [self]]
        score = estimate(np.stack([each["return"] for each in own]), is_game=is_game(own[0]), trim=False)
        means = summarize({name: np.concatenate([each[name] for each in own]) for name in own[0]})
        means |= {total_key(key): cost for key, cost in self.costs.items()}
        means |= {"within_limits": float(self.within_limits)} if self.limits else {}
        return means | ({} if math.isnan(score.low) else {"return_low": score.low, "return_high": score.high})

    def metrics(self) -> dict[str, float]:
        """The first policy's figures, then each policy's after its name if there are several, and each set's."""
        metrics = self.describe()
        for policy in self.results if len(self.results) > 1 else ():
            metrics |= {f"{policy}/{name}": value for name, value in self.describe(policy).items()}
        for label, evaluation in self.sets.items():
            metrics |= {f"{label}/{name}": value for name, value in evaluation.metrics().items()}
        return metrics

    def to_data(self) -> dict[str, Any]:
        """The metrics, the spread of the returns and the counts, as JSON values."""
        spread = {"std_return": self.returns.std(), "min_return": self.returns.min(), "max_return": self.returns.max()}
        counts = {"episodes": self.episodes, "capped": self.capped}
        means = RunningMeans()
        for info in self.infos:
            count_numbers(means, info, info)
        noted = {f"info/{key}": value for key, value in means.means().items()}
        return self.describe() | {name: float(spread[name]) for name in spread} | counts | self.metrics() | noted

    def __repr__(self) -> str:
        figures = self.metrics() | {"episodes": self.episodes}
        return f"Evaluation({', '.join(f'{name}={value:.5g}' for name, value in figures.items())})"

    def _totals(self, cost: str) -> np.ndarray:
        infos, ending = (info for each in self.seeds or [self] for info in each.infos), f".{total_key(cost)}"
        return np.array([value for info in infos for name, value in info.items() if f".{name}".endswith(ending)] or [0])

    @property
    def _first(self) -> dict[str, np.ndarray]:
        return next(iter(self.results.values()))


def _mean(rows: list[np.ndarray]) -> np.ndarray:
    """Where some seeds report a success or an outcome and others none, those count as 0."""
    return np.where(np.isnan(rows).all(0), np.nan, np.nan_to_num(rows).mean(0))
