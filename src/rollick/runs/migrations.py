"""Upgrades what an earlier format stored, as it is read, so that other code knows only today's format.

A run's files stay as they are until it trains on. It then writes today's format beside the checkpoints that it had.
"""

import math
from typing import Any

from rollick.runs.state import State

#: The starts of format 1's names for those of the library's classes that a setting can hold, and today's.
_MOVED = {
    "rollick.envs.wrappers:": "rollick.envs.construction.wrappers:",
    "rollick.motivation": "rollick.rewards.intrinsic",
    "rollick.policies.families:": "rollick.policies.distributions.families:",
    **{f"rollick.policies.{name}:": f"rollick.policies.networks.{name}:" for name in ("cnn", "encoders", "heads")},
    "rollick.tools.arena:": "rollick.tools.arena.arena:",
    "rollick.tools.export:": "rollick.tools.export.export:",
    "rollick.tools.identify:": "rollick:",
    "rollick.tools.record:": "rollick.tools.recording.record:",
    "rollick.tools.watch:": "rollick.tools.video.watch:",
}
_LOGS = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")
#: The columns of a log that a run of format 1 learned from, unless it named others.
_COLUMNS = {
    "episode": ["episode", "episode_id"],
    "step": ["step"],
    "mask": ["mask*", "action_mask*", "obs*.action_mask"],
    "next_obs": ["next_obs*"],
    "obs": ["obs*"],
    "action": ["action*"],
    "reward": ["reward", "rewards"],
    "terminated": ["terminated"],
    "truncated": ["truncated"],
    "ignore": ["*"],
}


def upgrade_config(config: dict[str, Any], version: int) -> dict[str, Any]:
    """The data of a config.yaml that was written in format `version`."""
    if version < 2:
        _config_from_1(config)
    return config


def upgrade_part(name: str, state: State, version: int) -> State:
    """One part of a checkpoint, such as "trainer" or "policy.agent", that was written in format `version`."""
    if version < 2:
        _part_from_1(name, state)
    if name.startswith("policy.") and "reward_scale" in state.get("weights", ()):  # as format 2 first had it
        state["value_scale"] = state["weights"].pop("reward_scale").item()
    return state


def _config_from_1(config: dict[str, Any]) -> None:
    """Changes `config` in place. Twice must equal once: a kill can come between writing config.yaml and run.json."""
    config.setdefault("ignore_mission", True)
    config.setdefault("running_statistics", True)
    config.setdefault("holdout_steps", 5000)
    config.setdefault("eval_share", 0.0)
    config |= _renamed(config)
    for settings in (config, *(config.get("policies") or {}).values()):
        if settings.get("algo", config.get("algo")) == "trpo":
            settings.setdefault("shrink_weak_steps", False)
        if "prioritized_replay_alpha" in settings:
            settings.setdefault("hindsight", False)
    if (sources := config.get("dataset")) and all(str(source).lower().endswith(_LOGS) for source in sources):
        given = config.get("dataset_columns") or {}
        config["dataset_columns"] = given | {role: names for role, names in _COLUMNS.items() if role not in given}


def _part_from_1(name: str, state: Any) -> None:
    """Changes `state` in place."""
    if name.startswith("policy.") and "seat" in state:
        state |= {"wrapped_in": [], "needs_mask": False}
        state["value_scale"] = math.nan if state.get("settings", {}).get("normalize_rewards") else 1.0
        state.get("adapted_by", {})["running_statistics"] = True
    state |= {key: _renamed(state[key]) for key in ("settings", "motivation") if key in state}
    if name == "trainer" and "learning" in state:
        reporter = state["reporter"]
        reporter |= {"bar": reporter["best_score"], "settled_episodes": 100}
        state["learning"]["pace"] = [0.0, 0.0]


def _renamed(data: Any) -> Any:
    """Settings with today's names for the library's own classes."""
    if isinstance(data, dict):
        return {key: _renamed(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_renamed(value) for value in data]
    for old, new in _MOVED.items():
        if isinstance(data, str) and data.startswith(old):
            return new + data.removeprefix(old)
    return data
