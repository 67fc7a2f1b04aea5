"""Marks, kept outside every run, that say which runs are this user's own."""

import os
import sys
from pathlib import Path

from rollick.runs.disk import checksum


def is_marked(identity: Path) -> bool:
    try:
        return _mark(identity).is_file()
    except OSError:
        return False


def mark(identity: Path) -> None:
    path = _mark(identity)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch()


def unmark(identity: Path) -> None:
    _mark(identity).unlink(missing_ok=True)


def _mark(identity: Path) -> Path:
    # Whoever was sent a run knows its random id, but no archive can set a file's inode or its time of last change.
    # So the mark follows a folder that is renamed, and not a copy that has been through other hands.
    status = identity.stat()
    return _home() / "trusted" / checksum(identity.read_bytes() + f"{status.st_ino} {status.st_ctime_ns}".encode())


def _home() -> Path:
    if chosen := os.environ.get("ROLLICK_HOME"):
        return Path(os.path.expanduser(chosen))
    variable, default = {
        "win32": ("LOCALAPPDATA", "~/AppData/Local"),
        "darwin": ("XDG_DATA_HOME", "~/Library/Application Support"),
    }.get(sys.platform, ("XDG_DATA_HOME", "~/.local/share"))
    return Path(os.path.expanduser(os.environ.get(variable) or default)) / "rollick"
