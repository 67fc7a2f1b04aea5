"""Variants of a run's config: in one of its evaluation sets, or read back with changes to its environment."""

import dataclasses
from collections.abc import Container, Mapping
from typing import Any

from rollick.config.config import Config, make_config
from rollick.config.evaluation import EvaluationSet
from rollick.envs import EnvSettings
from rollick.errors import UsageError, unknown
from rollick.loading.run import PathLike
from rollick.loading.sb3.archive import is_sb3_model
from rollick.runs import locate
from rollick.settings import merge, unknown_setting, untrusted

#: What stands for the run's own environment among the names of its evaluation sets.
OWN = "default"
_CHANGEABLE = (*EnvSettings.model_fields, "eval_sets")


def config_of_set(config: Config, name: str) -> Config:
    """The run as it would be in one of its evaluation sets."""
    if name == OWN:
        return config
    if name not in config.run.eval_sets:
        raise unknown("evaluation set", name, [OWN, *config.run.eval_sets])
    chosen: EvaluationSet = config.run.eval_sets[name]
    changes = {key: value for key, value in chosen if key != "episodes" and value is not None}
    inherited = config.run.env_kwargs if chosen.env is None else {}
    changes = changes if chosen.env is None else {"cases": None} | changes
    return with_run_settings(config, **changes | {"env_kwargs": merge(inherited, chosen.env_kwargs)})


def with_run_settings(config: Config, **changes: Any) -> Config:
    return dataclasses.replace(config, run=config.run.model_copy(update=changes))


def count_episodes(config: Config, name: str, usual: int) -> int:
    """How many an evaluation plays in `config_of_set(run, name)`: what the set asks for, or else each case once."""
    return (name != OWN and config.run.eval_sets[name].episodes) or len(config.run.cases or ()) or usual


def with_fewer_cases(config: Config, name: str) -> Config:
    """`config_of_set` during training. Cases that are training's own may be many, so an even sample stands for them."""
    variant, own = config_of_set(config, name), config.run.eval_sets.get(name)
    cases, count = variant.run.cases, (own and own.episodes) or config.run.eval_episodes
    if not cases or len(cases) <= count or (own and own.cases):
        return variant
    return with_run_settings(variant, cases=[cases[index * len(cases) // count] for index in range(count)])


def refuse_other_changes(changes: Mapping[str, Any], of_training: Container[str] = ()) -> None:
    for name in changes:
        if name in of_training and name not in _CHANGEABLE:
            raise UsageError(f"{name} belongs to training. Only the environment's settings and eval_sets change here.")
        if name not in _CHANGEABLE:
            raise unknown_setting(name, _CHANGEABLE)


def saved_config(run: PathLike, trust: bool = False, changes: Mapping[str, Any] = {}) -> Config:
    """A run's config, with changes to its environment. Another `env` gets none of the run's `env_kwargs` or sets."""
    folder = None if is_sb3_model(run) else locate(run)[0]
    saved = {"policies": {"agent": {}}} if folder is None else folder.config()
    refuse_other_changes(changes, saved)
    # An object is taken for the run's own environment, which a folder cannot store.
    if isinstance(changes.get("env"), str) and changes["env"] != saved.get("env"):
        saved |= {"env_kwargs": {}, "cases": None, "eval_sets": {}, "validation_set": None, "test_set": None}
    # What the caller names is the caller's own, even in an untrusted run.
    named = {name: changes[name] for name in changes.keys() & {"env", "wrappers"}}
    own = EnvSettings(**named)
    with untrusted(None if folder is None else folder.untrusted_source(trust)):
        config = make_config(merge(saved, changes), trust=trust, fresh=False)
    return with_run_settings(config, **{name: getattr(own, name) for name in named})
