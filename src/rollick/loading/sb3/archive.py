"""What a model's .zip holds, and the statistics of `VecNormalize`, which lie outside it."""

import base64
import io
import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rollick.errors import RollickError, StorageError, UsageError
from rollick.loading.sb3.pickles import as_array, as_mapping, as_space, read_pickle
from rollick.runs.outputs import protect_settings
from rollick.spaces import Layout

_NAMED = re.compile(r"(?P<model>.+?\.zip)(:(?P<statistics>.+))?", re.IGNORECASE)
_LARGEST_MEMBER = 2**31
_SAME_OBSERVATION = 0.25  # standard deviations; statistics that were saved a little later than the model are still its


def is_sb3_model(value: Any) -> bool:
    """Whether this is `model.zip` or `model.zip:vecnormalize.pkl`. A run folder may have any name."""
    named = _NAMED.fullmatch(os.fspath(value)) if isinstance(value, str | os.PathLike) else None
    return named is not None and not Path(named["model"]).expanduser().is_dir()


@dataclass(frozen=True)
class Statistics:
    """`VecNormalize`'s mean, variance and count of each leaf of the observation that it normalises."""

    moments: dict[str, tuple[np.ndarray, np.ndarray, float]]
    clip: float


@contextmanager
def reading(path: Path, what: str = "a Stable-Baselines3 model") -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    except RollickError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:200]
        raise StorageError(f"{path} cannot be read as {what}: {type(error).__name__}: {reason}") from error


class Archive:
    """`data` holds the model's attributes. Those that JSON cannot hold are pickles, with a description beside them."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        named = _NAMED.fullmatch(os.fspath(source))
        assert named is not None
        self.path = Path(named["model"]).expanduser()
        self._statistics_path = named["statistics"] and Path(named["statistics"]).expanduser()
        for path in (self.path, self._statistics_path or self.path):
            if not path.is_file():
                raise UsageError(f"There is no file {path}.")
            protect_settings(str(path))
        with reading(self.path), zipfile.ZipFile(self.path) as file:
            if any(member.file_size > _LARGEST_MEMBER for member in file.infolist()):
                raise UsageError(f"It holds a part of more than {_LARGEST_MEMBER // 2**30} GiB.")
            self.data: dict[str, Any] = json.loads(file.read("data"))
            weights = torch.load(io.BytesIO(file.read("policy.pth")), "cpu", weights_only=True)
            self.weights: dict[str, np.ndarray] = {name: value.double().numpy() for name, value in weights.items()}
            self.observation_space = as_space(self.pickled("observation_space"))
            self.action_space = as_space(self.pickled("action_space"))

    def pickled(self, name: str) -> Any:
        entry = self.data.get(name)
        return entry and read_pickle(base64.b64decode(entry[":serialized:"]))

    def last_observation(self, name: str = "_last_obs") -> dict[str, np.ndarray]:
        """By leaf: what the model last saw in training, or as `_last_original_obs`, that before any normalising."""
        value = self.pickled(name)
        return {} if value is None else {key: as_array(part) for key, part in self._by_leaf(value).items()}

    def statistics(self, trust: bool) -> Statistics | None:
        """Those that were named, or else the model's own if they lie beside it. None if it was trained without."""
        was_normalised = self._was_normalised()
        paths = [self._statistics_path] if self._statistics_path else self._files_nearby()
        if not (was_normalised or self._statistics_path):
            paths = [path for path in paths if self._explains_last_observation(path)]
        if not (paths or was_normalised):
            return None
        if len(paths) != 1:
            raise UsageError(
                f"{self.path} was trained with VecNormalize, and would act wrongly without its statistics. "
                f"Name the file that VecNormalize.save wrote, as in {self.path}:vecnormalize.pkl, and pass --trust."
            )
        if not trust:
            raise UsageError(
                f"{self.path} needs the statistics of VecNormalize in {paths[0]}, which is a pickle. "
                "If you trust it, pass --trust (in Python, trust=True)."
            )
        return self._read_statistics(paths[0])

    def _by_leaf(self, value: Any) -> dict[str, Any]:
        if isinstance(self.observation_space, spaces.Dict):
            return {f"observation.{key}": part for key, part in as_mapping(value).items()}
        return {"observation": value}

    def _was_normalised(self) -> bool:
        """The file does not say. An on-policy model keeps a raw observation only then, and an off-policy one always."""
        raw, shown = self.last_observation("_last_original_obs"), self.last_observation()
        if "buffer_size" not in self.data or not (raw and shown):
            return bool(raw) and "buffer_size" not in self.data
        for leaf in Layout(self.observation_space).leaves:
            inside = [((leaf.low <= each[leaf.key]) & (each[leaf.key] <= leaf.high)).all() for each in (raw, shown)]
            if raw[leaf.key].dtype != shown[leaf.key].dtype or inside == [True, False]:
                return True
        return False

    def _files_nearby(self) -> list[Path]:
        """Where CheckpointCallback, the RL Zoo and most scripts put statistics."""
        folder = self.path.parent
        own = folder / (re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", self.path.stem) + ".pkl")
        if own.is_file():
            return [own]
        found = [path for path in sorted(folder.glob("*.pkl")) if "norm" in path.name.lower()]
        return found or sorted(folder.glob("*/vecnormalize.pkl"))

    def _explains_last_observation(self, path: Path) -> bool:
        raw, shown = self.last_observation("_last_original_obs"), self.last_observation()
        with suppress(RollickError, KeyError):
            found = self._read_statistics(path)
            gaps = [
                np.abs(((raw[key] - mean) / np.sqrt(variance)).clip(-found.clip, found.clip) - shown[key]).max()
                for key, (mean, variance, _) in found.moments.items()
            ]
            return bool(gaps) and max(gaps) < _SAME_OBSERVATION
        return False

    def _read_statistics(self, path: Path) -> Statistics:
        with reading(path, "the statistics of VecNormalize"):
            state = read_pickle(path.read_bytes()).state
            shapes = {leaf.key: leaf.shape for leaf in Layout(self.observation_space).leaves}
            moments = {}
            for key, running in self._by_leaf(state["obs_rms"]).items() if state["norm_obs"] else ():
                mean, variance, count = (as_array(running.state[name]) for name in ("mean", "var", "count"))
                if mean.shape != shapes.get(key):
                    raise UsageError(f"These statistics are not for the observations of {self.path}.")
                moments[key] = mean, variance + as_array(state["epsilon"]), float(count)
            return Statistics(moments, float(as_array(state["clip_obs"])))
