"""Files that a user asks for. None may take the place of a run's own files, a data set or another input."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rollick.errors import RollickError, UsageError
from rollick.runs.disk import inside, replacing, storage_errors, sync_folder
from rollick.runs.layout import CONFIG, OWN_NAMES, is_run
from rollick.settings import read_config
from rollick.settings.data import leaves

_PathLike = str | os.PathLike[str]

# Kept for the whole process, because a policy or a result outlives the call that read its inputs.
_named_by_settings: dict[str, str] = {}
_opened_runs: set[Path] = set()


def protect_settings(data: Any) -> None:
    """From now on, no output replaces a file that these settings name."""
    _named_by_settings.update(_paths_in(data))


def protect_run(run: Path) -> None:
    """From now on, no output replaces a file that this run's settings name."""
    _opened_runs.add(run)


def check_output(path: _PathLike, *others: _PathLike | None) -> None:
    """Refuse a file or folder that must not be written. `others` are further files that the same work uses."""
    if (what := _occupant(_real(path), others)) is not None:
        raise UsageError(f"Cannot write {path}: it is {what}. Choose another name.")


@contextmanager
def atomic_write(path: _PathLike) -> Iterator[Path]:
    """A temporary path with the suffix of `path`. The file written there replaces `path` if the block succeeds."""
    path = Path(os.path.expanduser(path))
    with storage_errors(f"write {path}"):
        # A rename would replace a device such as /dev/stdout instead of writing to it.
        if path.is_char_device() or path.is_fifo():
            yield path
            return
        check_output(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary:
            yield temporary
        sync_folder(path.parent)


def _occupant(path: Path, others: tuple[_PathLike | None, ...]) -> str | None:
    for folder in path.parents:
        # Some file systems ignore the case of letters.
        first = path.relative_to(folder).parts[0].lower()
        if first == "data" and os.path.isfile(folder / "data" / "metadata.json"):
            return f"part of the data set {folder}"
        if is_run(folder):
            if first in OWN_NAMES:
                return f"part of the run {folder}"
            break
    if any(other is not None and _is_same(path, other) for other in others):
        return "already in use, as an input or as another output"
    for name, setting in _inputs().items() if os.path.isfile(path) else ():
        if _is_same(path, name):
            return f"an input of a run, as its setting {setting}"
    return None


def _inputs() -> dict[str, str]:
    found = dict(_named_by_settings)
    for run in list(_opened_runs):
        with suppress(RollickError):  # it may have been moved or removed since
            found |= _paths_in(read_config(inside(run, CONFIG)))
    return found


def _paths_in(data: Any) -> dict[str, str]:
    """Any text may be a path, such as an argument of the environment. Each is given with the setting that holds it."""
    texts = ((setting, value) for setting, value in leaves(data) if isinstance(value, str) and "\0" not in value)
    return {os.path.abspath(os.path.expanduser(text)): setting.removesuffix(".0") for setting, text in texts}


def _real(path: _PathLike) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _is_same(path: Path, other: _PathLike) -> bool:
    try:
        return path.samefile(_real(other))
    except OSError:
        return path == _real(other)
