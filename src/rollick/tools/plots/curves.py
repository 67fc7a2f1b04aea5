"""Runs as learning curves, with the seeds of one config taken together."""

import fnmatch
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rollick.errors import UsageError, unknown
from rollick.evaluation.statistics import over_seeds
from rollick.runs import RunFolder, locate, read_metrics
from rollick.settings.data import to_data

AXES = {"steps": "steps", "time": "seconds", "episodes": "episodes"}
_MOST_POINTS = 400
_DEEPEST_SEARCH = 3
_LONGEST_LABEL = 60
#: These say how a run is kept, and not what it learns.
CLERICAL = (
    "seed",
    "task",
    "observation_names",
    "action_names",
    "checkpoint_every",
    "keep_checkpoints",
    "milestone_every",
    "report_every",
    "callbacks",
    "workers",
    "threads",
)


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    #: Its config, with nested settings under dotted names.
    settings: dict[str, Any]
    reports: list[dict[str, Any]]

    def series(self, metric: str, axis: str, smooth: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The reports that have a metric, as x and y. Each y is the mean of the latest `smooth`."""
        pairs = [(report.get(AXES[axis]), report.get(metric)) for report in self.reports]
        numbers = [pair for pair in pairs if all(isinstance(each, int | float) for each in pair)]
        points = np.array(numbers, np.float64).reshape(-1, 2)
        x, y = points[np.isfinite(points).all(1)].T
        if smooth > 1 and len(y):
            window = np.ones(min(smooth, len(y)))
            y = np.convolve(y, window)[: len(y)] / np.arange(1, len(y) + 1).clip(max=smooth)
        return x, y


@dataclass(frozen=True)
class Group:
    """The runs of one config."""

    label: str
    runs: list[Run]

    @property
    def environment(self) -> str:
        """Its name, and the arguments that it was made with."""
        settings = self.runs[0].settings
        arguments = [
            f"{name.partition('.')[2]}={value}" for name, value in settings.items() if name.startswith("env_kwargs.")
        ]
        return ", ".join([str(settings.get("env") or "offline"), *sorted(arguments)])

    @property
    def seeds(self) -> int:
        return len({str(run.settings.get("seed")) for run in self.runs})

    def by_seed(self, values: Sequence[float] | np.ndarray) -> np.ndarray:
        """From a value or NaN for each run. Runs that repeat a seed are no new evidence, so their mean counts once."""
        found: dict[str, list[float]] = {}
        for run, value in zip(self.runs, values, strict=True):
            if not math.isnan(value):
                found.setdefault(str(run.settings.get("seed")), []).append(value)
        return np.array([sum(each) / len(each) for each in found.values()])

    def curve(self, metric: str, axis: str, smooth: int = 1) -> np.ndarray:
        """Rows of x, the seeds' interquartile mean, the two ends of its interval, and the number of seeds.

        Each run counts from its first report to its last, and is interpolated in between.
        """
        series = [run.series(metric, axis, smooth) for run in self.runs]
        grid = np.unique(np.concatenate([x for x, _ in series]))
        if not len(grid):
            return np.zeros((0, 5))
        if len(series) > 1 and len(grid) > _MOST_POINTS:
            grid = grid[np.linspace(0, len(grid) - 1, _MOST_POINTS).round().astype(int)]
        values = [np.interp(grid, x, y, left=np.nan, right=np.nan) if len(x) else grid * np.nan for x, y in series]
        known = [self.by_seed(each) for each in np.stack(values, 1)]
        return np.array([(x, *over_seeds(each), len(each)) for x, each in zip(grid, known, strict=True)])


def load_groups(paths: Iterable[str | os.PathLike[str]]) -> list[Group]:
    """The runs in these folders or below them. A run that is still going gives what it has so far."""
    folders = {folder.path.resolve(): folder for path in paths for folder in _find(Path(path).expanduser())}
    if not folders:
        raise UsageError("Name at least one run.")
    configs: list[tuple[dict[str, Any], list[Run]]] = []
    saved = _with_short_paths(_completed([each.config() for each in folders.values()]))
    for folder, config in zip(folders.values(), saved, strict=True):
        run = Run(folder, dict(_flat(to_data(config))), _reports(folder))
        own = {name: value for name, value in run.settings.items() if name.partition(".")[0] not in CLERICAL}
        if all(own != settings for settings, _ in configs):
            configs.append((own, []))
        next(runs for settings, runs in configs if settings == own).append(run)
    labels = _labels([settings for settings, _ in configs], [runs[0].folder.path for _, runs in configs])
    return [Group(label, runs) for label, (_, runs) in zip(labels, configs, strict=True)]


def _with_short_paths(configs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """An environment in a file goes by that file's name, unless that would make two of them one."""
    paths = {env for config in configs if isinstance(env := config.get("env"), str) and ".py:" in env}
    short = {path: Path(path).name for path in paths}
    if len(set(short.values())) < len(short):
        return configs
    return [config | {"env": short[config["env"]]} if str(config.get("env")) in short else config for config in configs]


def _reports(folder: RunFolder) -> list[dict[str, Any]]:
    """The last one also gets the evaluation that ended the run. While a run goes on, it is ahead of its summary."""
    reports, last = read_metrics(folder.path), folder.summary().get("evaluation")
    if isinstance(last, dict) and reports and last.get("steps") == reports[-1].get("steps"):
        reports[-1] |= {f"eval/{name}": value for name, value in last.items() if name != "steps"}
    return reports


def _completed(configs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A run from a release that lacked one of the others' settings has its default."""
    names = {name for config in configs for name in config}
    if all(config.keys() == names for config in configs):
        return configs
    from rollick.config.run import RunSettings

    defaults = {name: value for name, value in RunSettings().to_data().items() if name in names}
    return [config | {name: defaults[name] for name in defaults if name not in config} for config in configs]


def metric_names(groups: Sequence[Group]) -> list[str]:
    """Every metric that is a number in some report."""
    reports = (report for group in groups for run in group.runs for report in run.reports)
    names = dict.fromkeys(name for report in reports for name in report if isinstance(report[name], int | float))
    return [name for name in names if name not in AXES.values()]


def choose_metrics(groups: Sequence[Group], wanted: Sequence[str]) -> list[str]:
    """The metrics that names or patterns such as eval/*/mean_return stand for. With none, the one that matters most."""
    names = metric_names(groups)
    if not names:
        raise UsageError("There is no report to plot yet.")
    if not wanted:
        usual = ("mean_return", "eval/mean_return", "held_out_loss", "loss", names[0])
        return [next(name for name in usual if name in names)]
    for pattern in wanted:
        if not _matching(names, pattern):
            raise unknown("metric", pattern, names)
    return list(dict.fromkeys(name for pattern in wanted for name in _matching(names, pattern)))


def _matching(names: Sequence[str], pattern: str) -> list[str]:
    return [pattern] if pattern in names else [name for name in names if fnmatch.fnmatchcase(name, pattern)]


def differing(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """The settings whose values are not the same in all."""
    names = dict.fromkeys(name for config in configs for name in config)
    return [name for name in names if any(config.get(name) != configs[0].get(name) for config in configs)]


def _labels(configs: Sequence[Mapping[str, Any]], paths: Sequence[Path]) -> list[str]:
    """The shortest way to tell configs apart: by environment and algorithm, by other settings, or by folder."""
    main = [name for name in ("algo", "env") if name in differing(configs) or len(configs) == 1]
    labels = []
    for config in configs:
        peers = [other for other in configs if all(other.get(name) == config.get(name) for name in main)]
        others = [f"{name}={config.get(name)}" for name in differing(peers)]
        labels.append(", ".join([*(str(config[name]) for name in main if config.get(name)), *others]))
    if all(0 < len(label) <= _LONGEST_LABEL for label in labels) and len(set(labels)) == len(labels):
        return labels
    names = [path.parent.name if path.name.startswith("seed-") else path.name for path in paths]
    return names if len(set(names)) == len(names) else [str(path) for path in paths]


def _flat(settings: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            own = {key: item for key, item in value.items() if key != "name"}
            yield from [(f"{prefix}{name}", value["name"])] if "name" in value else []
            yield from _flat(own, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _find(path: Path) -> list[RunFolder]:
    """The run at a path, or else those in the folders below it."""
    found = list(_runs_below(path, _DEEPEST_SEARCH)) if path.is_dir() else []
    return [RunFolder.open(each) for each in found] or [locate(path)[0]]


def _runs_below(path: Path, depth: int) -> Iterator[Path]:
    if (path / "config.yaml").is_file() and (path / "run.json").is_file():
        yield path
    elif depth:
        for child in sorted(path.glob("*/"), key=lambda child: (len(child.name), child.name)):
            yield from _runs_below(child, depth - 1)
