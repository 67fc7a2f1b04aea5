"""Any kind of player, and the form in which it meets a task: with its own preprocessing, and nobody else's."""

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from rollick.config.config import Config, make_config
from rollick.config.variants import saved_config, with_run_settings
from rollick.envs import EnvSettings
from rollick.envs.settings import ADAPTING
from rollick.errors import UsageError, unknown
from rollick.loading.policies import env_settings_for, load, load_all
from rollick.loading.run import is_run
from rollick.loading.sb3.archive import is_sb3_model
from rollick.players.make import as_part, label
from rollick.policies import Policy
from rollick.runs import Which
from rollick.settings import Part

#: These say what the environment gives rather than change it, so a player that has none of its own takes the task's.
_OF_THE_TASK = ("sets", "max_items", "picks")


@dataclass(frozen=True)
class Entrant:
    name: str
    #: A policy, or whatever else `make_actor` takes.
    player: Any
    #: If it comes from a run, that run's config and policies.
    config: Config | None = None
    policies: Mapping[str, Policy] = field(default_factory=dict)

    @classmethod
    def of(
        cls, player: Any, changes: Mapping[str, Any] = {}, checkpoint: Which | None = None, trust: bool = False
    ) -> Self:
        """`changes` are to its run's environment. Of a run's policies it is the first, unless written as RUN:NAME."""
        if hasattr(player, "predict") and not hasattr(player, "act"):  # a Stable-Baselines3 model in memory
            return cls(type(player).__name__, lambda observation: player.predict(observation, deterministic=True)[0])
        text = os.fspath(player) if isinstance(player, str | os.PathLike) else ""
        if is_sb3_model(text):
            return cls(text, load(text, trust=trust))
        run, _, wanted = (text, "", "") if _names_a_run(text) else text.rpartition(":")
        if not (_names_a_run(text) or is_run(run)):
            # A part remembers that the caller named it, and so may import code even beside an untrusted run.
            return cls(label(player), player if isinstance(player, Policy) else as_part(player))
        config, policies = saved_config(run, trust, changes), load_all(run, checkpoint, trust=trust)
        learners = [name for name, each in config.players.items() if each.settings.learns and name in policies]
        if (wanted := wanted or [*learners, *policies][0]) not in policies:
            raise unknown(f"policy of {run}", wanted, policies)
        return cls(text, policies[wanted], config, policies)

    def own_task(self, changes: Mapping[str, Any]) -> Config:
        """Its run's config, or else one in which it has every seat of the environment that `changes` name."""
        if self.config is not None:
            return self.config
        if EnvSettings(**changes).env is None:
            raise UsageError(f"Name the environment in which {self.name} is to play, with --env (in Python, env=...).")
        settings = env_settings_for(self.player, changes) if isinstance(self.player, Policy) else changes
        return make_config({**settings, "algo": "ppo", "policies": {"agent": {}}}, fresh=False)

    def adapt(self, task: Config, host: "Entrant", changes: Mapping[str, Any]) -> Config:
        """The `task`, which is the `host`'s own, as this player must see it. A rule sees it without preprocessing."""
        own = self.player.adapted_by if isinstance(self.player, Policy) else {}
        adapted = dict(EnvSettings(**{name: value for name, value in own.items() if name in ADAPTING}))
        kept = {*changes, *(name for name in _OF_THE_TASK if name not in own)}
        settings = {name: adapted[name] for name in ADAPTING if name not in kept}
        if "wrappers" not in changes:
            settings["wrappers"] = self._wrappers(task.run.wrappers, host)
        if task.run.max_episode_steps and "frame_skip" in settings:
            # The limit counts decisions, and all must get as long in the environment.
            frames = task.run.max_episode_steps * (task.run.frame_skip or 1)
            settings["max_episode_steps"] = math.ceil(frames / (settings["frame_skip"] or 1))
        hierarchy = self.config and self.config.run.hierarchy
        if hierarchy or task.run.hierarchy:
            task = dataclasses.replace(task, players=self.config.players if self.config else {})
        return with_run_settings(task, **settings, hierarchy=hierarchy)

    @property
    def _translators(self) -> list[str]:
        """The wrappers that changed its observations or actions in training."""
        return self.player.wrapped_in if isinstance(self.player, Policy) else []

    def _wrappers(self, hosts: Sequence[Part], host: "Entrant") -> Sequence[Part]:
        """Its own translators, and of all other wrappers, which may change the rewards, just the host's."""
        shared = [part for part in hosts if label(part) not in host._translators]
        for wrappers in (hosts, shared, self.config.run.wrappers if self.config else ()):
            own = [label(part) for part in wrappers if label(part) in self._translators]
            others = [label(part) for part in wrappers if label(part) not in self._translators]
            if own == self._translators and others == [label(part) for part in shared]:
                return tuple(wrappers)
        raise UsageError(
            f"{self.name} and {host.name} were trained under different wrappers, so their returns may not compare. "
            "Give the `wrappers` under which both are to play."
        )


def _names_a_run(player: Any) -> bool:
    """Whether it is a run, or a path that could mean no other kind of player and so must be one."""
    text = os.fspath(player) if isinstance(player, str | os.PathLike) else ""
    if not text or text.lower() == "random":
        return False
    return ":" not in text or is_run(text)


def seed_folders(player: Any) -> list[Path]:
    """The runs in a folder that `--seeds` wrote, if it is one."""
    folder = Path(player).expanduser() if isinstance(player, str | os.PathLike) else None
    runs = [] if folder is None or is_run(folder) else list(filter(is_run, folder.glob("seed-*")))
    return sorted(runs, key=lambda run: (len(run.name), run.name))
