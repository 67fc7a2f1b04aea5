"""Where a tool's agents come from: a run folder, or a policy in memory."""

from collections.abc import Mapping
from typing import Any

from rollick.config.config import Config, make_config
from rollick.config.variants import saved_config
from rollick.envs import EnvSettings
from rollick.errors import UsageError
from rollick.loading.policies import env_settings_for, load_all
from rollick.loading.run import PathLike
from rollick.policies import Policy
from rollick.runs import Which


def open_source(
    source: Policy | PathLike, checkpoint: Which | None, trust: bool, changes: Mapping[str, Any]
) -> tuple[Config, dict[str, Policy]]:
    """A run's config, with changes to its environment, and its policies. A lone policy has every seat of `env`."""
    if not isinstance(source, Policy):
        return saved_config(source, trust, changes), load_all(source, checkpoint, trust=trust)
    refuse_without_run(checkpoint=checkpoint)
    if EnvSettings(**changes).env is None:
        raise UsageError("A policy does not know its environment. Name it with env=...")
    return make_config(env_settings_for(source, changes) | {"policies": {"agent": {}}}, fresh=False), {"agent": source}


def refuse_without_run(**arguments: Any) -> None:
    """Raise if one of these was given although there is no run for it to choose from."""
    for name, value in arguments.items():
        if value is not None:
            raise UsageError(f"The {name} {value!r} would come from a run folder, but none is named. Leave it out.")
