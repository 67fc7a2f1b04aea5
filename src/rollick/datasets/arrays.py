"""Episodes and transitions as arrays, in Python or in an .npz or HDF5 file."""

import math
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from rollick.datasets.episode import NUMBERS_AT_ONCE, Dataset, Episode, Flat, Labels, arrays_in, mapped, row_size
from rollick.datasets.grouping import FLAGS, Doubt, Fields, Grouping
from rollick.datasets.roles import Patterns, Roles
from rollick.datasets.transitions import Spilled, Transitions, unclear_ending
from rollick.errors import StorageError, UsageError, require
from rollick.spaces.masks import LIKELY_NAMES, MASK_NAMES

#: What is looked for in `info` or `infos`.
_FROM_INFO = (*MASK_NAMES, *LIKELY_NAMES, "TimeLimit.truncated")


def from_python(name: str, data: Mapping[str, Any] | Sequence[Any], columns: Patterns) -> Dataset:
    """A data set from one mapping of arrays, or from a sequence of episodes that are each such a mapping."""
    if not isinstance(data, Mapping):
        return EpisodeList(name, data, columns)
    given = _with_info(data)
    return _from_named(name, given, _roles(name, list(given), columns), columns)


def from_npz(path: Path, columns: Patterns) -> Dataset:
    """Nothing is unpickled."""

    def unpack(member: str) -> Spilled:
        with archive.open(member) as stream:
            return _spilled(stream)

    with _reading(path, "an .npz file"), zipfile.ZipFile(path) as archive:
        given, roles = _unpacked(path, archive.namelist(), unpack, columns)
    return _from_named(str(path), given, roles, columns)


def from_hdf5(path: Path, columns: Patterns) -> Dataset:
    """A table of arrays in one HDF5 file, as D4RL's are. Links are not followed."""
    h5py = require("h5py", extra="offline", purpose="An HDF5 file")

    def unpack(member: str) -> Spilled:
        stored = file[member]
        if stored.is_virtual or stored.external or stored.dtype.hasobject or not stored.shape:
            raise ValueError(f"{member} is not an array that the file itself holds.")
        array, rows = Spilled(stored.dtype), NUMBERS_AT_ONCE // row_size(stored) + 1
        for start in range(0, max(len(stored), 1), rows):
            array.extend(stored[start : start + rows])
        return array

    with _reading(path, "an HDF5 file"), h5py.File(path, "r") as file:
        members: list[str] = []
        file.visititems(lambda name, node: members.append(name) if isinstance(node, h5py.Dataset) else None)
        given, roles = _unpacked(path, members, unpack, columns)
    return _from_named(str(path), given, roles, columns)


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, TypeError, AttributeError) as error:
        raise StorageError(f"{path} cannot be read as {kind} of numbers: {error}") from error


def _unpacked(
    path: Path, members: list[str], unpack: Callable[[str], Spilled], columns: Patterns
) -> tuple[dict[str, Any], Roles]:
    """The arrays of a file that matter, each in a temporary file so that none has to fit in memory."""
    nested: dict[str, Any] = {}
    for member in members:
        name = member.removesuffix(".npy")
        *parents, last = [name] if re.match(r"infos?[./]", name) else re.split(r"[./]", name)
        place = nested
        for key in parents:
            place = place.setdefault(key, {})
        place[last] = member
    roles = _roles(str(path), list(nested), columns)
    used = {key for keys in roles.names.values() for key in keys}
    given: dict[str, Any] = dict.fromkeys(nested)
    for index, key in enumerate(nested):
        if key in used:
            given[key] = mapped(unpack, nested[key])
        elif index in roles.doubtful:
            with suppress(ValueError):
                given[key] = mapped(unpack, nested[key])
    return given, roles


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


def _with_info(data: Mapping[str, Any]) -> dict[str, Any]:
    """What is not None, by name, with what matters of `infos`: a mapping of arrays, or a mapping for each step."""
    given = {str(key): value for key, value in data.items() if value is not None}
    for name in {"info", "infos"} & given.keys():
        infos = given[name]
        steps = infos if isinstance(infos, list | np.ndarray) else ()
        listed = set().union(*(info for info in steps if isinstance(info, Mapping)))
        for key in _FROM_INFO:
            if isinstance(infos, Mapping) and key in infos:
                given[f"{name}.{key}"] = infos[key]
            elif key in listed:
                given[f"{name}.{key}"] = [info.get(key, False) for info in infos]
    return given


def _roles(where: str, names: list[str], columns: Patterns) -> Roles:
    roles = Roles(names, columns)
    # In a mix of sources, what is given may be meant for a log among them.
    if absent := {role for role, _ in roles.missing}:
        roles = Roles(names, {role: patterns for role, patterns in columns.items() if role not in absent})
    for role, needed in (("obs", "observations"), ("action", "actions")):
        if role not in roles.columns:
            raise UsageError(f"{where} has no {needed!r}. It has: {', '.join(names) or 'nothing'}.")
    roles.refuse_doubts(where)
    return roles


def _fields(where: str, given: dict[str, Any], roles: Roles) -> dict[str, Any]:
    """The arrays of each role. Several are the keys of a Dict if dots say so, and else the columns of a table."""
    fields: dict[str, Any] = {}
    for role, keys in roles.names.items():
        parts = {key: _as_arrays(given[key], f"{where}: {key}") for key in keys}
        if role in ("obs", "next_obs", "action") and all("." in key for key in parts):
            fields[role] = {key.partition(".")[2]: part for key, part in parts.items()}
        elif len(parts) == 1:
            fields[role] = parts.popitem()[1]
        else:
            fields[role] = _table(where, parts).values if role == "mask" else _table(where, parts)
    return fields


def _table(where: str, parts: dict[str, Any]) -> Flat:
    try:
        blocks = {key: part[:].reshape(len(part), -1) for key, part in parts.items()}
        names = [key + f"[{n}]" * (each.shape[1] > 1) for key, each in blocks.items() for n in range(each.shape[1])]
        return Flat(np.hstack(list(blocks.values())), tuple(names))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise UsageError(f"{where}: {', '.join(parts)} must each be one array with a row per step.") from None


def _doubts(given: dict[str, Any], roles: Roles, steps: int) -> list[Doubt]:
    """The doubtful arrays that have one value per step."""
    keys, doubts = list(given), []
    for index, kind in roles.doubtful.items():
        with suppress(UsageError, AttributeError):
            values = _as_arrays(given[keys[index]], keys[index])
            if values.shape in ((steps,), (steps, 1)):
                doubts.append(Doubt(keys[index], kind, values.astype(str) if values.dtype == object else values))
    return doubts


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


def _from_named(name: str, given: dict[str, Any], roles: Roles, columns: Patterns) -> Dataset:
    fields = _fields(name, given, roles)
    steps = _steps(fields["action"])
    if _steps(fields["obs"]) == steps + 1 and "episode" not in fields:
        return EpisodeList(name, [mapped(lambda each: each[:] if isinstance(each, Spilled) else each, given)], columns)
    return Transitions(name, Fields(**fields), roles, _doubts(given, roles, steps))


class EpisodeList(Dataset):
    """Episodes that are in memory already. Each is a mapping, or an object such as Minari's `EpisodeData`."""

    def __init__(self, name: str, episodes: Iterable[Any], columns: Patterns) -> None:
        self.name, self.labels, self._episodes = name, [], []
        known: dict[tuple[str, ...], Roles] = {}
        for index, each in enumerate(episodes):
            given = _with_info(each if isinstance(each, Mapping) else getattr(each, "__dict__", {}))
            where, keys = f"{name}, episode {index}", tuple(given)
            if keys not in known:
                known[keys] = _roles(where, list(keys), columns)
            self._episodes.append(self._episode(where, given, known[keys]))
            self.labels.append(Labels(*(given.get(label) for label in Labels._fields)))
        self.lengths = [_steps(episode.actions) for episode in self._episodes]

    def read(self, indices: Iterable[int]) -> Iterator[Episode]:
        return (self._episodes[index] for index in indices)

    def _episode(self, where: str, given: dict[str, Any], roles: Roles) -> Episode:
        fields = _fields(where, given, roles)
        observations, steps = fields["obs"], _steps(fields["action"])
        ends = {role: _ends(where, role, fields[role], steps) for role in FLAGS if role in fields}
        follows = fields.get("next_obs") if _steps(observations) == steps else None
        doubts = [doubt for doubt in _doubts(given, roles, steps) if doubt.kind == "ending"]
        unclear = roles.names["done"][0] if ends.get("done") and not {"terminated", "truncated"} & ends.keys() else None
        if steps > 1 and (doubts or follows is not None):
            ended = (np.arange(steps) == steps - 1) & any(ends.values())
            rows = Fields(observations, fields["action"], follows, truncated=ended)
            found = Grouping(where, rows, doubts, lambda _: where)
            if found.breaks:
                raise UsageError(
                    f"{where}: the next observation of step {found.starts[1] - 1} is not the observation that "
                    "follows. Split the episode there."
                )
            unclear = unclear or found.unclear
        self.unclear = self.unclear or (unclear and unclear_ending(where, unclear))
        # Without rewards nothing is estimated from the last observation, so it may be missing.
        if _steps(observations) == steps and (follows is not None or "reward" not in fields):
            following = observations if follows is None else follows
            observations = mapped(lambda own, after: np.concatenate([own, after[-1:]]), observations, following)
        terminated = ends.get("terminated", ends.get("done", False) and not ends.get("truncated", True))
        return Episode(observations, fields["action"], fields.get("reward"), terminated, fields.get("mask"), where)


def _ends(where: str, role: str, flags: np.ndarray, steps: int) -> bool:
    """Whether one episode's flags mark its end. They may have a row per step, or per observation, or just one."""
    if len(flags) not in (1, steps, steps + 1):
        raise UsageError(f"{where}: {role} has {len(flags):,} rows, but there are {steps:,} steps.")
    if not ((flags == 0) | (flags == 1)).all():
        raise UsageError(f"{where}: {role} holds other values than 0 and 1, or true and false.")
    if role == "first" and flags[1:].any():
        raise UsageError(f"{where} starts again at step {flags[1:].argmax() + 1}. Split it there.")
    if role != "first" and flags[:-1].any():
        raise UsageError(f"{where} goes on after it is {role} at step {flags.argmax()}. Split it there.")
    return role != "first" and bool(flags.any())
