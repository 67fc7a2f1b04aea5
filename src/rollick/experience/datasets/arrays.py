"""Episodes and transitions as arrays, in Python or in an .npz file."""

import math
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from rollick.errors import StorageError, UsageError
from rollick.experience.datasets.episode import Episode, Labels, Source, arrays_in, mapped
from rollick.experience.datasets.transitions import Fields, Spilled, Transitions
from rollick.spaces.layout import MASK_KEY

# Beside our own, the names that Minari, D4RL and Stable-Baselines3 use.
_SPELLINGS = {
    "observations": "observations observation obs",
    "actions": "actions action",
    "next_observations": "next_observations next_observation next_obs",
    "rewards": "rewards reward",
    "terminated": "terminated terminations terminals",
    "truncated": "truncated truncations timeouts",
    "masks": "masks mask action_masks action_mask",
    "episode": "episode episodes episode_id",
}
_FIELD_OF = {spelling: field for field, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def from_python(name: str, data: Mapping[str, Any] | Sequence[Any]) -> Source:
    """A source from one mapping of arrays, or from a sequence of episodes that are each such a mapping."""
    return _from_fields(name, _fields(name, data)) if isinstance(data, Mapping) else EpisodeList(name, data)


def from_npz(path: Path) -> Source:
    """Each array is unpacked into a temporary file, so that none has to fit in memory. Nothing is unpickled."""
    nested: dict[str, Any] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                keys = re.split(r"[./]", member.removesuffix(".npy"))
                place = nested
                for key in keys[:-1]:
                    place = place.setdefault(key, {})
                if keys[0].lower() in _FIELD_OF:
                    with archive.open(member) as stream:
                        place[keys[-1]] = _spilled(stream)
                else:
                    place[keys[-1]] = None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, TypeError, AttributeError) as error:
        raise StorageError(f"{path} cannot be read as an .npz file of numbers: {error}") from error
    return _from_fields(str(path), _fields(str(path), nested))


def _spilled(stream: IO[bytes]) -> Spilled:
    first_version = np.lib.format.read_magic(stream) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
    shape, by_column, dtype = read_header(stream)
    if dtype.hasobject or not shape:
        raise ValueError(f"{stream.name} holds {'Python objects' if dtype.hasobject else 'a single value'}.")
    array = Spilled(dtype, shape, "F" if by_column else "C")
    shutil.copyfileobj(stream, array.file)
    if array.file.tell() != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"{stream.name} is not as long as its header says.")
    return array


def _fields(where: str, given: Mapping[str, Any]) -> dict[str, Any]:
    keys = {_FIELD_OF[str(key).lower()]: key for key in given if str(key).lower() in _FIELD_OF}
    for needed in ("observations", "actions"):
        if needed not in keys:
            raise UsageError(f"{where} has no {needed!r}. It has: {', '.join(map(str, given)) or 'nothing'}.")
    if "terminated" not in keys and (vague := {"done", "dones"} & given.keys()):
        raise UsageError(f"{where}: {min(vague)!r} does not say how episodes ended. Give terminated and truncated.")
    return {field: _as_arrays(given[key], f"{where}: {key}") for field, key in keys.items() if given[key] is not None}


def _as_arrays(value: Any, where: str) -> Any:
    """Nested arrays with time first, also from a list of steps that are each nested."""
    if isinstance(value, Spilled):
        return value
    if isinstance(value, Mapping | tuple):
        return mapped(lambda part: _as_arrays(part, where), value)
    try:
        if isinstance(value, list) and value and isinstance(value[0], Mapping | tuple):
            return mapped(lambda *steps: np.array(steps), *value)
        return np.atleast_1d(value)
    except (KeyError, TypeError, ValueError):
        raise UsageError(f"{where} does not have the same shape at every step.") from None


def _steps(value: Any) -> int:
    return len(arrays_in(value)[0])


def _from_fields(name: str, fields: dict[str, Any]) -> Source:
    if _steps(fields["observations"]) == _steps(fields["actions"]) + 1 and "episode" not in fields:
        return EpisodeList(name, [mapped(lambda array: array[:], fields)])
    return Transitions(name, Fields(**fields))


class EpisodeList(Source):
    """Episodes that are in memory already. Each is a mapping, or an object such as Minari's `EpisodeData`."""

    def __init__(self, name: str, episodes: Iterable[Any]) -> None:
        self.name, self.labels, self._episodes = name, [], []
        for index, given in enumerate(episodes):
            given = given if isinstance(given, Mapping) else getattr(given, "__dict__", {})
            infos, where = given.get("infos"), f"{name}, episode {index}"
            if isinstance(infos, Mapping) and MASK_KEY in infos:
                given = {MASK_KEY: infos[MASK_KEY], **given}
            self._episodes.append(_episode(where, _fields(where, given)))
            self.labels.append(Labels(*(given.get(label) for label in Labels._fields)))
        self.lengths = [_steps(episode.actions) for episode in self._episodes]

    def read(self, indices: Iterable[int]) -> Iterator[Episode]:
        return (self._episodes[index] for index in indices)


def _episode(where: str, fields: dict[str, Any]) -> Episode:
    observations, steps = fields["observations"], _steps(fields["actions"])
    # Without rewards nothing is estimated from the last observation, so it may be missing.
    if _steps(observations) == steps and ("next_observations" in fields or "rewards" not in fields):
        following = fields.get("next_observations", observations)
        observations = mapped(lambda own, after: np.concatenate([own, after[-1:]]), observations, following)
    for name in ("terminated", "truncated"):
        flags = fields.get(name, np.zeros(1))
        if len(flags) not in (1, steps):
            raise UsageError(f"{where}: {name} has {len(flags):,} rows, but there are {steps:,} steps.")
        if flags[:-1].any():
            raise UsageError(f"{where} goes on after it is {name} at step {flags.argmax()}. Split it there.")
    terminated = bool(fields.get("terminated", np.zeros(1)).any())
    return Episode(observations, fields["actions"], fields.get("rewards"), terminated, fields.get("masks"), where)
