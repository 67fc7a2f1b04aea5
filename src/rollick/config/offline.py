"""Settings for learning from recorded episodes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from rollick.config.players import Patterns
from rollick.errors import UsageError
from rollick.settings import Count, Field, Settings
from rollick.settings.data import Describable, is_marker, marker_for


class Supplied(Describable):
    """Data that was given in Python, and that a config therefore mentions without holding it."""

    def __init__(self, data: Any) -> None:
        self.data = data

    def to_data(self) -> str:
        return marker_for(self.data)


def as_sources(value: Any) -> list[str | Supplied]:
    """Each source as an absolute path or as data. A list of mappings is one source, of episodes."""
    if value is None or (isinstance(value, list | tuple) and not value):
        return []
    if isinstance(value, list | tuple) and not all(map(_is_episode, value)):
        return [source for item in value for source in as_sources(item)]
    if isinstance(value, Supplied) or is_marker(value):
        return [value]
    if isinstance(value, str | os.PathLike):
        path = Path(value).expanduser()
        by_id = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser() / path
        return [os.path.abspath(by_id if not os.path.exists(path) and os.path.isdir(by_id) else path)]
    if isinstance(value, Mapping | list | tuple) or hasattr(value, "iterate_episodes") or hasattr(value, "lengths"):
        return [Supplied(value)]
    raise UsageError(f"Expected a path, a mapping of arrays or a list of episodes, not {type(value).__name__}.")


def _is_episode(value: Any) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "observations")


class OfflineSettings(Settings):
    """Where recorded episodes come from."""

    dataset: Annotated[list[Any], BeforeValidator(as_sources)] = Field(
        [], description="Recorded episodes: a Minari data set, a CSV, JSON Lines, .npz or HDF5 file, or a list to mix."
    )
    dataset_columns: dict[str, Patterns] = Field(
        {}, description="The columns or arrays of each role where their names are unusual, as in {obs: 'sensor_*'}."
    )
    dataset_actions: Literal["auto", "discrete", "continuous"] = Field(
        "auto", description="The kind of actions, where neither an environment nor the data says. auto goes by values."
    )
    dataset_players: Patterns = Field([], description="Learn only from the episodes of players that match these.")
    dataset_megabytes: Count = Field(
        256, gt=0, description="The most of a data set that a learner keeps in memory. More than that is streamed."
    )
    holdout: float | None = Field(
        None,
        ge=0,
        lt=1,
        description="The share of episodes that is judged but not learned from. "
        "The default is 0.1, or 0 with an environment.",
    )
    holdout_steps: Count = Field(50_000, gt=0, description="The most steps that are held out.")

    @model_validator(mode="after")
    def _nothing_is_idle(self) -> Self:
        used = [name for name in ("dataset_columns", "dataset_players", "holdout") if getattr(self, name)]
        if used and not self.dataset:
            raise UsageError(f"{used[0]} has no effect without a dataset. Name one, or leave it out.")
        return self
