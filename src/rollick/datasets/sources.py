"""From what the user names to data sets."""

import os
from pathlib import Path
from typing import Any

from rollick.datasets.arrays import EpisodeList, from_hdf5, from_npz, from_python
from rollick.datasets.episode import Dataset
from rollick.datasets.minari_reader import METADATA, open_minari, plain_path, written_actions
from rollick.datasets.roles import Patterns
from rollick.datasets.tables import CSV_SUFFIXES, JSON_SUFFIXES, from_table
from rollick.errors import UsageError
from rollick.runs.disk import storage_errors

_IN_A_FOLDER = (".npz", ".csv", ".tsv", *JSON_SUFFIXES)


def open_sources(given: Any, columns: Patterns | None = None, name: str = "dataset") -> list[Dataset]:
    """The sources in a file, a folder, or data in Python, which errors call `name`."""
    if isinstance(given, Dataset):
        return [given]
    if hasattr(given, "iterate_episodes"):
        source = EpisodeList(name, given.iterate_episodes(), {})
        source.mask_space = written = written_actions(given)
        source.spaces = given.observation_space, given.action_space if written is None else written
        return [source]
    if not isinstance(given, str | os.PathLike):
        return [from_python(name, given, columns or {})]
    path = Path(given)
    with storage_errors(f"read {path}"):
        return _in_folder(path, columns or {}) if path.is_dir() else [_file(path, columns or {})]


def _file(path: Path, columns: Patterns) -> Dataset:
    if not path.exists():
        raise UsageError(f"The data set {path} does not exist. Check the path, or make one with `rollick record`.")
    if path.suffix.lower() == ".npz":
        return from_npz(path, columns)
    if path.suffix.lower() in (".hdf5", ".h5"):
        return from_hdf5(path, columns)
    if path.suffix.lower() in (*CSV_SUFFIXES, *JSON_SUFFIXES):
        return from_table(path, columns)
    raise UsageError(f"{path} is not a data set. Give a Minari folder, or a .csv, .tsv, .jsonl, .npz or .hdf5 file.")


def _in_folder(folder: Path, columns: Patterns) -> list[Dataset]:
    """A Minari data set, or else those and the files directly inside, as in a recording of seats that differ."""
    if (data := _minari_data(folder)) is not None:
        return [open_minari(data)]
    found = []
    for name in sorted(name for name in os.listdir(folder) if not name.startswith(".")):
        path = plain_path(folder, name)
        if path.is_file() and path.suffix.lower() in _IN_A_FOLDER:
            found.append(_file(path, columns))
        elif path.is_dir() and (data := _minari_data(path)) is not None:
            found.append(open_minari(data))
    if not found:
        raise UsageError(f"{folder} holds no data set: no data/{METADATA}, and no .csv, .tsv, .jsonl or .npz file.")
    return found


def _minari_data(folder: Path) -> Path | None:
    if plain_path(folder, "data", METADATA).is_file():
        return folder / "data"
    return folder if folder.name == "data" and plain_path(folder, METADATA).is_file() else None
