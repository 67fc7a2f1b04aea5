"""Letting players of any kind play the same episodes."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rollick.activity import working
from rollick.config.variants import OWN, config_of_set, count_episodes
from rollick.envs import env_name
from rollick.errors import UsageError
from rollick.evaluation.entrants import Entrant, seed_folders
from rollick.evaluation.evaluator import Evaluator
from rollick.evaluation.play import USUAL_SEED
from rollick.evaluation.results import is_game
from rollick.loading.run import is_run
from rollick.runs import Which
from rollick.settings import parse_count
from rollick.text import number
from rollick.tools.compare.comparison import Comparison
from rollick.tools.plots.curves import CLERICAL, differing, load_groups

_USUAL_EPISODES = 100


@dataclass(frozen=True)
class _Contender:
    """One row of the table: a player, or several that differ only in their training seed."""

    name: str | None
    seeds: list[Any]
    settings: dict[str, Any] = field(default_factory=dict)


def compare(
    players: Sequence[Any] | Mapping[str, Any],
    env: Any = None,
    episodes: int | str | None = None,
    *,
    eval_set: str = OWN,
    seed: int = USUAL_SEED,
    deterministic: bool | None = None,
    max_steps: int | str | None = None,
    checkpoint: Which | None = None,
    trust: bool = False,
    **env_settings: Any,
) -> Comparison:
    """Let all players play the same episodes, and set the first against each of the others.

    A player is a run, a checkpoint, a folder of seeds, a `Policy`, "random", a function or class, or a
    Stable-Baselines3 model; a mapping gives them names. A folder of many runs stands for them all, and then the best
    comes first. The environment is the first run's unless `env` is given. `env_settings` are such as `env_kwargs`.
    """
    changes = env_settings | ({} if env is None else {"env": env})
    given = _with_names(players)
    contenders = [contender for name, player in given for contender in _contenders(name, player)]
    entrants = [[Entrant.of(each, changes, checkpoint, trust) for each in row.seeds] for row in contenders]
    names = _distinct([row.name or own[0].name for row, own in zip(contenders, entrants, strict=True)])
    everyone = [entrant for own in entrants for entrant in own]
    host = next((each for each in everyone if each.config is not None and each.config.run.env), everyone[0])
    task = config_of_set(host.own_task(changes), eval_set)
    notes = _other_tasks(host, everyone)
    count = count_episodes(task, eval_set, _USUAL_EPISODES) if episodes is None else parse_count(episodes)
    longest = task.run.eval_max_steps if max_steps is None else parse_count(max_steps)

    def play(entrant: Entrant) -> dict[str, np.ndarray]:
        config = task if entrant is host else entrant.adapt(task, host, changes)
        policies = entrant.policies if config.run.hierarchy else host.policies
        with working(f"Preparing {entrant.name}."):
            evaluator = Evaluator.of_run(config, policies, deterministic, stand_in=entrant.player)
        with closing(evaluator):
            seats = evaluator.collector.lineups
            if seats.shape[1] > 1 and not seats.any():
                notes["seats"] = "Each player has every seat. To let them play each other, use `rollick arena`."
            evaluation = replace(evaluator.run(count, seed, longest), limits=task.run.cost_limit)
        if not evaluation.within_limits:
            costs = ", ".join(f"{key} {number(cost)}" for key, cost in evaluation.costs.items())
            notes[entrant.name] = f"{entrant.name} breaks the cost_limit of {host.name}, with {costs}."
        return next(iter(evaluation.results.values()))

    played = [[play(entrant) for entrant in own] for own in entrants]
    settings = {name: row.settings for name, row in zip(names, contenders, strict=True) if row.settings}
    varied = [name for name in differing(list(settings.values())) if all(name in each for each in settings.values())]
    return Comparison(
        env_name(task.run) + ("" if eval_set == OWN else f", set {eval_set}"),
        {name: np.stack([each["return"] for each in own]) for name, own in zip(names, played, strict=True)},
        {name: {key: own[key] for key in varied} for name, own in settings.items()},
        is_game=is_game(played[0][0]),
        ranked=len(contenders) > len(given),
        notes=list(notes.values()),
    )


def _with_names(players: Any) -> list[tuple[str | None, Any]]:
    if isinstance(players, Mapping):
        given: list[tuple[str | None, Any]] = [(str(name), player) for name, player in players.items()]
    else:
        given = [(None, player) for player in (players if isinstance(players, list | tuple) else [players])]
    if not given:
        raise UsageError("Name the players to compare, such as: runs/new runs/old random")
    return given


def _contenders(name: str | None, player: Any) -> list[_Contender]:
    path = os.fspath(player) if isinstance(player, str | os.PathLike) else ""
    if not path or path.lower() == "random" or not Path(path).expanduser().is_dir():
        return [_Contender(name, [player])]
    groups = load_groups([path])
    settings = [
        {key: value for key, value in group.runs[0].settings.items() if key.partition(".")[0] not in CLERICAL}
        for group in groups
    ]
    if is_run(path) or seed_folders(path):
        return [_Contender(name or path, [*seed_folders(path)] or [path], settings[0])]
    found = []
    for group, own in zip(groups, settings, strict=True):
        # Runs that repeat a seed are no new evidence.
        runs = list({run.settings.get("seed"): run.folder.path for run in group.runs}.values())
        label = runs[0].parent if sorted(runs) == sorted(seed_folders(runs[0].parent)) else runs[0]
        found.append(_Contender((name or path) if len(groups) == 1 else str(label), list(runs), own))
    return found


def _distinct(names: list[str]) -> list[str]:
    return [
        name if names.count(name) == 1 else f"{name} #{names[: index + 1].count(name)}"
        for index, name in enumerate(names)
    ]


def _other_tasks(host: Entrant, everyone: Sequence[Entrant]) -> dict[str, str]:
    """Notes on runs that were trained on another variant of the task. One from another environment is refused."""
    notes = {}
    for entrant in everyone:
        if entrant.config is None or host.config is None or entrant.config.run.env is None:
            continue
        own, task = entrant.config.run, host.config.run
        if env_name(own) != env_name(task):
            raise UsageError(
                f"{host.name} was trained on {env_name(task)}, and {entrant.name} on {env_name(own)}. "
                "Compare the runs of one environment, or name the one to play with --env."
            )
        if own.to_data()["env_kwargs"] != task.to_data()["env_kwargs"]:
            notes["env_kwargs"] = f"The runs differ in env_kwargs. All play with those of {host.name}."
    return notes
