"""The list of a checkpoint's files, and the version of the format."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rollick.errors import StorageError
from rollick.runs.disk import DamagedError, checksum, parsing, read_file, slug

FORMAT = 2
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class PartFiles:
    """The checksums of one part's files. Names are derived from them, so a manifest cannot hold a path."""

    state: str
    arrays: str | None
    segments: list[str]


@dataclass(frozen=True)
class Manifest:
    step: int
    milestone: bool
    parts: dict[str, PartFiles]
    format: int = FORMAT

    @property
    def segments(self) -> set[str]:
        return {name for files in self.parts.values() for name in files.segments}

    def to_bytes(self) -> bytes:
        body = json.dumps({"format": self.format, **asdict(self)}, indent=1).encode().removeprefix(b"{\n")
        return _first_line(body) + b"\n" + body

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path, content = folder / MANIFEST, read_file(folder, MANIFEST)
        first_line, _, body = content.partition(b"\n")
        # Checked before the format, so that a changed byte is not taken for a newer version.
        if first_line != _first_line(body):
            raise DamagedError(path, "it does not match its checksum")
        with parsing(path):
            data = json.loads(content)
            check_format(data["format"], path)
            if type(data["step"]) is not int or data["step"] < 0:
                raise ValueError("not a step")
            parts = {
                name: PartFiles(
                    valid_checksum(files["state"]),
                    None if files["arrays"] is None else valid_checksum(files["arrays"]),
                    [valid_checksum(segment) for segment in files["segments"]],
                )
                for name, files in data["parts"].items()
            }
            return cls(data["step"], bool(data["milestone"]), parts, data["format"])


def part_file(part: str, file_checksum: str, suffix: str) -> str:
    """New contents get a new name, so the files of a step stay whole while that step is saved again."""
    return f"{slug(part)}-{file_checksum[:12]}{suffix}"


def check_format(version: Any, path: Path) -> None:
    if type(version) is not int or version < 1:
        raise DamagedError(path, "it has no valid format version")
    if version > FORMAT:
        raise StorageError(
            f"{path} is in format {version}, and this Rollick reads formats up to {FORMAT}. Upgrade Rollick to open it."
        )


def valid_checksum(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", text):
        raise ValueError("not a checksum")
    return text


def _first_line(body: bytes) -> bytes:
    return f'{{"sha256": "{checksum(body)}",'.encode()
