"""Writing and reading the folder of one checkpoint."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rollick.runs import arrays
from rollick.runs.disk import checksum, move, parsing, partial_beside, read_file, remove, sync_folder, write_file
from rollick.runs.manifest import MANIFEST, Manifest, PartFiles, part_file
from rollick.runs.migrations import upgrade_part
from rollick.runs.segments import Place, Segments, SegmentStore, StoredSegments
from rollick.runs.state import State, decode, encode

_STATE, _ARRAYS = ".json", ".safetensors"


def write_checkpoint(folder: Path, step: int, parts: Mapping[str, State], milestone: bool, store: SegmentStore) -> None:
    """Make `folder` this checkpoint. Until one last rename it is absent, or the checkpoint that it was before."""
    staging = partial_beside(folder)
    staging.mkdir(parents=True)
    try:
        files = {name: _write_part(staging, name, state, step, store) for name, state in parts.items()}
        write_file(staging / MANIFEST, Manifest(step, milestone, files).to_bytes())
        sync_folder(staging)
        if folder.exists():
            _replace_contents(folder, staging)
        else:
            move(staging, folder)
        sync_folder(folder.parent)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def read_part(folder: Path, manifest: Manifest, part: str, store: SegmentStore) -> State:
    """The state of one part, after checking every file that it needs."""
    files = manifest.parts[part]

    def stored(description: Mapping[str, Any], place: Place) -> StoredSegments:
        segments = StoredSegments(description, store, place, manifest.step)
        for name in set(filter(None, segments.checksums)):
            store.read(name)
        return segments

    tensors = {}
    if files.arrays is not None:
        name = part_file(part, files.arrays, _ARRAYS)
        with parsing(folder / name):
            tensors = arrays.unpack(read_file(folder, name, files.arrays))
    name = part_file(part, files.state, _STATE)
    with parsing(folder / name):
        state = decode(json.loads(read_file(folder, name, files.state)), part, tensors, stored)
        return upgrade_part(part, state, manifest.format)


def _write_part(folder: Path, part: str, state: State, step: int, store: SegmentStore) -> PartFiles:
    segment_names: set[str] = set()

    def write_segments(segments: Segments, place: Place) -> dict[str, Any]:
        description = store.write(segments, place, step)
        segment_names.update(filter(None, description["checksums"]))
        return description

    def write(content: bytes, suffix: str) -> str:
        file_checksum = checksum(content)
        write_file(folder / part_file(part, file_checksum, suffix), content)
        return file_checksum

    tree, tensors = encode(state, part, write_segments)
    return PartFiles(
        state=write(json.dumps(tree, allow_nan=False).encode(), _STATE),
        arrays=write(arrays.pack(tensors), _ARRAYS) if tensors else None,
        segments=sorted(segment_names),
    )


def _replace_contents(folder: Path, staging: Path) -> None:
    # No portable call swaps two folders, so the new files move in beside the old ones, and the manifest moves last.
    names = set(os.listdir(staging))
    for name in names - {MANIFEST}:
        move(staging / name, folder / name)
    sync_folder(folder)
    move(staging / MANIFEST, folder / MANIFEST)
    sync_folder(folder)
    for name in set(os.listdir(folder)) - names:
        remove(folder / name)
