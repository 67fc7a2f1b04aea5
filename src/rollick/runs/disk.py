"""Writes that are whole or absent, and reads that stay inside a folder."""

import hashlib
import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from rollick.errors import StorageError

PARTIAL = ".partial-"
"""The start of the name of whatever is half written or half removed."""

_RETRIES = 100 if sys.platform == "win32" else 0
_Result = TypeVar("_Result")


class DamagedError(StorageError):
    """A file of a run is missing, unreadable, or not what was written."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)

    def __str__(self) -> str:
        return "{} is damaged: {}.".format(*self.args)


@contextmanager
def storage_errors(action: str, advice: str = "") -> Iterator[None]:
    """Report a failure of the disk as "Cannot <action>: <reason>. <advice>"."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot {action}: {error.strerror or error}. {advice}".strip()) from error


def write_file(path: Path, content: bytes) -> None:
    """Write all of `content` or nothing. The name survives a power cut once the folder has been synced."""
    with replacing(path) as temporary:
        temporary.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path, whose file replaces `path` if the block succeeds."""
    temporary = partial_beside(path)
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        move(temporary, path)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise


def move(source: Path, target: Path) -> Path:
    """Rename, over a file if there is one."""
    return _patiently(source.replace, target)


def _patiently(action: Callable[..., _Result], *arguments: object) -> _Result:
    """Windows will not move or remove what a reader or a virus scanner has open, nor read what is being replaced."""
    for _ in range(_RETRIES):
        with suppress(PermissionError):
            return action(*arguments)
        time.sleep(0.05)
    return action(*arguments)


def contents(folder: Path) -> list[str]:
    """The names in a folder, but for the files that a file manager leaves by looking at it."""
    return [name for name in os.listdir(folder) if name not in (".DS_Store", "Thumbs.db", "desktop.ini")]


def sync_folder(folder: Path) -> None:
    # Windows and some network file systems cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
            if sys.platform == "darwin":
                import fcntl

                # There `fsync` stops at the drive's cache. This empties it, for the files synced before too.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        finally:
            os.close(descriptor)


def partial_beside(path: Path) -> Path:
    return path.with_name(f"{PARTIAL}{os.urandom(6).hex()}{path.suffix}")


def remove(path: Path) -> None:
    """Remove a file, a link or a folder. Nobody sees a folder half removed under its own name."""
    if path.is_symlink() or not path.is_dir():
        with suppress(FileNotFoundError):
            _patiently(path.unlink)
    else:
        _patiently(shutil.rmtree, move(path, partial_beside(path)))


def sweep(folder: Path) -> None:
    """Remove what a killed writer left in `folder`."""
    for path in list(folder.glob(f"{PARTIAL}*")):
        remove(path)


def numbered(folder: Path, prefix: str = "") -> list[int]:
    """The rising numbers n for which `folder` holds an entry named `<prefix><n>`."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    pattern = re.compile(re.escape(prefix) + r"(0|[1-9][0-9]*)")
    return sorted(int(match[1]) for name in names if (match := pattern.fullmatch(name)))


def slug(name: str) -> str:
    """`name` in characters that are safe in a file name on every system."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name)[:80].strip(".-") or "unnamed"


def inside(folder: Path, *names: str) -> Path:
    """The path below `folder`, refused if the way to it passes a link or ends at a device or a pipe."""
    for name in names:
        folder = folder / name
        try:
            mode = folder.lstat().st_mode
        except OSError:
            continue
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            raise DamagedError(folder, "it is a link or a special file, and a run may hold only plain ones")
    return folder


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_file(folder: Path, name: str, expected_checksum: str | None = None) -> bytes:
    path = inside(folder, name)
    try:
        content = _patiently(path.read_bytes)
    except OSError as error:
        raise DamagedError(path, f"it cannot be read ({error.strerror})") from error
    if expected_checksum is not None and checksum(content) != expected_checksum:
        raise DamagedError(path, "it does not match its checksum")
    return content


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Report whatever goes wrong in making sense of a file as damage to it. Anyone can forge a checksum."""
    try:
        yield
    except StorageError:
        raise
    except Exception as error:
        raise DamagedError(path, "its contents are not in the format of a run") from error
