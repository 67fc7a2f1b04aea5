"""Big arrays, stored in pieces that checkpoints share, so that a checkpoint costs only what is new."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rollick.errors import StorageError
from rollick.runs import arrays
from rollick.runs.disk import checksum, inside, parsing, read_file, remove, sync_folder, write_file
from rollick.runs.manifest import valid_checksum

FOLDER = "segments"

Place = tuple[Any, ...]
"""The name of a part, then the keys and indices that lead to a value in its state."""


class Segments:
    """Stands in a state for a big array. Segment i is the rows from `i * rows_per_segment` on.

    Its owner gives `versions[i]` a new value whenever segment i changes. Version 0 means never written: all zeros.
    """

    def __init__(self, array: np.ndarray, versions: Sequence[int] | np.ndarray, rows_per_segment: int) -> None:
        self.array, self.versions, self.rows_per_segment = array, np.array(versions, np.int64), int(rows_per_segment)
        _check_count(len(array), self.rows_per_segment, self.versions)

    def read_into(self, array: np.ndarray) -> None:
        """Fill `array`, as the stored form does, so that a state can be loaded without passing through a file."""
        _check_fit(array, self.array.dtype, self.array.shape)
        for block, own, version in zip(
            _blocks(array, self.rows_per_segment),
            _blocks(self.array, self.rows_per_segment),
            self.versions,
            strict=True,
        ):
            _fill(block, own if version else None)


class StoredSegments:
    """What `Segments` loads back as. The rows stay on disk until `read_into`."""

    def __init__(self, description: Mapping[str, Any], store: "SegmentStore", place: Place, step: int) -> None:
        self.dtype, self.shape = arrays.described(description)
        self.rows_per_segment = int(description["rows_per_segment"])
        self.versions = np.array(description["versions"], np.int64)
        self.checksums = [None if item is None else valid_checksum(item) for item in description["checksums"]]
        _check_count(self.shape[0], self.rows_per_segment, self.versions)
        _check_count(self.shape[0], self.rows_per_segment, self.checksums)
        self._store, self._place, self._known = store, place, _Known(step, description)

    def read_into(self, array: np.ndarray) -> None:
        """Fill `array`, holding one segment in memory at a time."""
        _check_fit(array, self.dtype, self.shape)
        for block, name in zip(_blocks(array, self.rows_per_segment), self.checksums, strict=True):
            _fill(block, None if name is None else self._store.rows(name, self.dtype, block.shape))
        self._store.known[self._place] = self._known


@dataclass(frozen=True)
class _Known:
    """How an array was stored when it was last saved or filled."""

    step: int
    description: Mapping[str, Any]

    def checksums(self, layout: Mapping[str, Any]) -> dict[tuple[int, int], str]:
        """The checksum of each (segment, version), or none if the array has since taken another layout."""
        stored = self.description
        if arrays.described(stored) != arrays.described(layout):
            return {}
        if stored["rows_per_segment"] != layout["rows_per_segment"]:
            return {}
        return dict(zip(enumerate(stored["versions"]), stored["checksums"], strict=True))


class SegmentStore:
    """The segment files of a run, each named by its checksum.

    A version is compared only with what this process last saved from the array or read into it, never with other
    checkpoints on disk: after a rewind the same version comes round again with other contents.
    """

    def __init__(self, checkpoints: Path) -> None:
        self._checkpoints = checkpoints
        self.known: dict[Place, _Known] = {}

    @property
    def folder(self) -> Path:
        return inside(self._checkpoints.parent, self._checkpoints.name, FOLDER)

    def write(self, segments: Segments, place: Place, step: int) -> dict[str, Any]:
        """Store the segments that have changed, and describe all of them."""
        folder = self.folder
        folder.mkdir(exist_ok=True)
        layout = arrays.describe(segments.array) | {"rows_per_segment": segments.rows_per_segment}
        earlier = self.known[place].checksums(layout) if place in self.known else {}
        versions, names = segments.versions.tolist(), []
        for index, block in enumerate(_blocks(segments.array, segments.rows_per_segment)):
            name = earlier.get((index, versions[index]))
            if versions[index] and not (name and _holds(folder / file_name(name), block.nbytes)):
                content = arrays.pack({"rows": block})
                name = checksum(content)
                write_file(folder / file_name(name), content)
            names.append(name)
        sync_folder(folder)
        description = layout | {"versions": versions, "checksums": names}
        self.known[place] = _Known(step, description)
        return description

    def read(self, name: str) -> bytes:
        return read_file(self.folder, file_name(name), name)

    def rows(self, name: str, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        with parsing(self.folder / file_name(name)):
            return arrays.restore(arrays.unpack(self.read(name))["rows"], dtype, shape)

    def forget_after(self, step: int) -> None:
        self.known = {place: known for place, known in self.known.items() if known.step <= step}

    def keep_only(self, names: Iterable[str]) -> None:
        needed = set(map(file_name, names))
        for path in list(self.folder.glob("*")):
            if path.name not in needed:
                remove(path)


def file_name(name: str) -> str:
    return f"{name}.safetensors"


def _holds(path: Path, size: int) -> bool:
    return path.is_file() and path.stat().st_size > size


def _blocks(array: np.ndarray, rows: int) -> Iterator[np.ndarray]:
    return (array[start : start + rows] for start in range(0, len(array), rows))


def _fill(block: np.ndarray, rows: np.ndarray | None) -> None:
    if rows is not None:
        block[...] = rows
    # Writing zeros over a fresh array would make the system hand out all of its pages.
    elif not block.flags.c_contiguous or block.view(np.uint8).any():
        block[...] = np.zeros((), block.dtype)


def _check_count(rows: int, rows_per_segment: int, entries: Sequence[Any] | np.ndarray) -> None:
    if rows_per_segment < 1 or np.shape(entries) != (-(-rows // rows_per_segment),):
        raise ValueError(f"{rows} rows in segments of {rows_per_segment} do not make {len(entries)} segments.")


def _check_fit(array: np.ndarray, dtype: np.dtype, shape: tuple[int, ...]) -> None:
    is_widened = (dtype, array.dtype) == (np.float32, np.float64)
    if array.shape != shape or (array.dtype != dtype and not is_widened):
        raise StorageError(
            f"A saved array of {dtype} {shape} does not fit one of {array.dtype} {array.shape}. "
            "Load it with the settings that it was saved with."
        )
