"""A run as a folder, with one writer and any number of readers."""

import itertools
import json
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rollick.errors import StorageError, UsageError
from rollick.runs import trust
from rollick.runs.checkpoints import Checkpoints, Which
from rollick.runs.disk import (
    PARTIAL,
    contents,
    inside,
    numbered,
    parsing,
    read_file,
    remove,
    slug,
    storage_errors,
    sweep,
    sync_folder,
    write_file,
)
from rollick.runs.layout import ASSESSMENT, CHECKPOINTS, CONFIG, IDENTITY, LOCK, METRICS, REWOUND, SUMMARY, is_run
from rollick.runs.manifest import FORMAT, check_format
from rollick.runs.metrics import Metrics, strict_json
from rollick.runs.migrations import upgrade_config
from rollick.runs.outputs import check_output, protect_run
from rollick.settings import dump_yaml, read_config

if TYPE_CHECKING:
    from filelock import BaseFileLock

_RUNS = "runs"


class RunFolder:
    """Get one from `create` or `open`."""

    def __init__(self, path: Path) -> None:
        # Absolute, because an environment or a callback may change the working directory.
        self.path = path.absolute()
        self.checkpoints = Checkpoints(self.path, self._require_writer)
        self.metrics = Metrics(self.path, self._require_writer)
        self.created = False
        """Whether this object started the run, as opposed to opening one that was there."""
        self._lock: BaseFileLock | None = None
        self._made_folders: list[Path] = []

    @classmethod
    def create(cls, out: str | os.PathLike[str] | None, name: str, resume_ok: bool = False) -> Self:
        """Start a run at `out`, or at runs/<name>-<n>. With `resume_ok`, a run already at `out` is opened to write."""
        if out is None and resume_ok:
            raise UsageError("To start or continue a run with one command, say where it is kept with --out.")
        given = Path(_RUNS if out is None else os.path.expanduser(out))
        with storage_errors(f"create a run in {given}", "Choose another place with --out."):
            if resume_ok and is_run(given):
                return cls.open(given, write=True)
            if out is not None:
                _require_vacant(given)
            check_output(given)
            missing = [folder for folder in (given.absolute(), *given.absolute().parents) if not folder.exists()]
            run = cls(given)
            try:
                given.mkdir(parents=True, exist_ok=True)
                if out is None:
                    run = cls(_claim_numbered(given, f"{slug(name)}-"))
                    missing.insert(0, run.path)
                run._made_folders = missing
                run._start()
            except BaseException:
                run.discard()
                raise
        return run

    @classmethod
    def open(cls, path: str | os.PathLike[str], write: bool = False) -> Self:
        """An existing run. Readers take no lock and change nothing."""
        given = Path(os.path.expanduser(path))
        if not is_run(given):
            raise _not_a_run(given)
        run = cls(given)
        run._format()
        protect_run(run.path)
        if write:
            with storage_errors(f"write to {given}", "To train on, copy the run to a writable place."):
                run._take_lock()
        return run

    def untrusted_source(self, trust: bool) -> str | None:
        """What to pass to `untrusted` while reading this run."""
        return None if trust or self.trusted else str(self.path)

    @property
    def trusted(self) -> bool:
        """Whether this user made the run or has vouched for it, so that the code it names may be imported."""
        return trust.is_marked(self.path / IDENTITY)

    def mark_trusted(self) -> None:
        """Vouch for the run. Where the mark cannot be stored, a warning says so."""
        try:
            trust.mark(self.path / IDENTITY)
        except OSError as error:
            warnings.warn(
                f"Cannot mark {self.path} as yours ({error}), so it needs --trust if it names your code. "
                "Set ROLLICK_HOME to a writable folder.",
                stacklevel=2,
            )

    def write_config(self, data: Mapping[str, Any]) -> None:
        self._write(CONFIG, dump_yaml(dict(data)))
        if self._format() < FORMAT:
            trusted = self.trusted
            self._write(IDENTITY, json.dumps(self._read_json(IDENTITY) | {"format": FORMAT}) + "\n")
            if trusted:
                self.mark_trusted()

    def config(self) -> dict[str, Any]:
        version = self._format()
        return upgrade_config(read_config(inside(self.path, CONFIG)), version)

    def write_summary(self, data: Mapping[str, Any]) -> None:
        self._write(SUMMARY, strict_json(data, indent=2) + "\n")

    def summary(self) -> dict[str, Any]:
        """The summary, or an empty one if none has been written."""
        return self._read_json(SUMMARY) if inside(self.path, SUMMARY).exists() else {}

    def write_assessment(self, data: Mapping[str, Any]) -> None:
        self._write(ASSESSMENT, strict_json(data) + "\n")

    def assessment(self) -> dict[str, Any]:
        """What was played for a verdict, or nothing if the run has moved on since."""
        found = self._read_json(ASSESSMENT) if inside(self.path, ASSESSMENT).exists() else {}
        return found if found.get("steps") == self.summary().get("steps") else {}

    def rewind(self, step: int) -> Path | None:
        """Return the run to how it was at `step`. What came later, if anything, goes to the folder returned."""
        self._require_writer()
        with storage_errors(f"rewind {self.path} to step {step:,}", "No checkpoint was lost."):
            early, late = self.metrics.split(step)
            branch = self.checkpoints.has_later(step)
            aside = None
            if late or branch:
                aside = self._claim_aside()
                write_file(aside / METRICS, early + late if branch else late)
                if branch:
                    self._make_branch(aside)
                sync_folder(aside)
            self.checkpoints.move_later(step, aside or self.path)
            self.metrics.cut_back(step, early)
        return aside

    def copy_aside(self, step: int) -> Path:
        """Copy the checkpoint at `step`, before it is replaced, to a run of its own. Returns that run's folder."""
        self._require_writer()
        with storage_errors(f"copy a checkpoint of {self.path}", "No checkpoint was lost."):
            aside = self._claim_aside()
            write_file(aside / METRICS, self.metrics.split(step)[0])
            self._make_branch(aside)
            self.checkpoints.copy(step, aside)
        return aside

    def keep(self) -> None:
        """From now on, `discard` only closes the run."""
        self.created, self._made_folders = False, []

    def discard(self) -> None:
        """Remove a run that this object has just created. One that was there before is only closed."""
        if self.created:
            with suppress(OSError):
                trust.unmark(self.path / IDENTITY)
            with suppress(OSError):
                for name in set(os.listdir(self.path)) - {LOCK}:
                    remove(self.path / name)
        self.close()
        with suppress(OSError):
            if self.created:
                (self.path / LOCK).unlink(missing_ok=True)
            for folder in self._made_folders:
                folder.rmdir()
        self.keep()

    def close(self) -> None:
        """Let another writer in. Reading still works."""
        if self._lock is not None:
            self._lock.release()
            self._lock = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self) -> None:
        self._take_lock()
        # Another trainer may have come and gone since the first look.
        _require_vacant(self.path)
        self.created = True
        self._write_identity()
        self.mark_trusted()

    def _format(self) -> int:
        """The format of config.yaml. Each checkpoint states its own."""
        version: int = self._read_json(IDENTITY).get("format", 0)
        check_format(version, self.path / IDENTITY)
        return version

    def _write_identity(self, version: int = FORMAT) -> None:
        write_file(self.path / IDENTITY, json.dumps({"format": version, "id": os.urandom(16).hex()}).encode() + b"\n")
        sync_folder(self.path)

    def _claim_aside(self) -> Path:
        inside(self.path, REWOUND).mkdir(exist_ok=True)
        return _claim_numbered(self.path / REWOUND, "")

    def _make_branch(self, folder: Path) -> None:
        """Make `folder` a run of its own, so that the checkpoints set aside there can be evaluated and resumed."""
        branch = RunFolder(folder)
        for name in (CONFIG, SUMMARY):
            if inside(self.path, name).exists():
                write_file(folder / name, read_file(self.path, name))
        branch._write_identity(self._format())
        if self.trusted:
            branch.mark_trusted()

    def _take_lock(self) -> None:
        # Imported here because readers do not need it, and it brings asyncio along.
        import filelock

        lock = filelock.FileLock(inside(self.path, LOCK), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UsageError(f"Another trainer is using {self.path}. Stop it first, or choose another --out.") from None
        self._lock = lock
        sweep(self.path)

    def _require_writer(self) -> None:
        if self._lock is None:
            raise StorageError(f"{self.path} is closed, or open only for reading.")

    def _write(self, name: str, text: str) -> None:
        self._require_writer()
        with storage_errors(f"write {self.path / name}", "The run's checkpoints are intact."):
            write_file(self.path / name, text.encode())
            sync_folder(self.path)

    def _read_json(self, name: str) -> dict[str, Any]:
        with parsing(self.path / name):
            return {**json.loads(read_file(self.path, name))}


def locate(path: str | os.PathLike[str]) -> tuple[RunFolder, Which]:
    """The run that `path` is or is a checkpoint of, open for reading, and the checkpoint that `path` stands for."""
    given = Path(os.path.expanduser(path))
    full = Path(os.path.abspath(given))
    if not is_run(full):
        for run in itertools.islice(full.parents, 3):
            first, *rest = full.relative_to(run).parts
            if first == CHECKPOINTS and is_run(run):
                which = "/".join(rest) or "latest"
                return RunFolder.open(run), int(which) if which.isdecimal() else which
    return RunFolder.open(given), "latest"


def new_folder(name: str) -> Path:
    """A new, empty runs/<name>-<n>, for a group of runs."""
    with storage_errors(f"create a folder in {_RUNS}", "Choose another place with --out."):
        Path(_RUNS).mkdir(exist_ok=True)
        return _claim_numbered(Path(_RUNS), f"{slug(name)}-")


def has_checkpoint(path: str | os.PathLike[str]) -> bool:
    given = Path(os.path.expanduser(path))
    return is_run(given) and bool(RunFolder(given).checkpoints.steps())


def is_untrusted(path: Path) -> bool:
    """Whether this is a run that is not marked as this user's."""
    return is_run(path) and not RunFolder(path).trusted


def _not_a_run(path: Path) -> UsageError:
    if not os.path.isdir(path):
        return UsageError(f"{path} is not a run: there is no such folder.")
    if inner := sorted(path.glob(f"*/{IDENTITY}")):
        return UsageError(f"{path} is a folder of runs. Name one, such as {inner[0].parent}.")
    return UsageError(f"{path} is not a run: it has no {IDENTITY}.")


def _require_vacant(path: Path) -> None:
    if is_run(path):
        raise UsageError(f"{path} already holds a run. Continue it with `rollick resume`, or choose another --out.")
    if path.exists() and (
        not path.is_dir() or any(name != LOCK and not name.startswith(PARTIAL) for name in contents(path))
    ):
        raise UsageError(f"{path} exists and is not an empty folder. Choose another --out.")


def _claim_numbered(parent: Path, prefix: str) -> Path:
    """A new folder with the next number. Of several processes that start together, each gets its own."""
    number = max(numbered(parent, prefix), default=0)
    while True:
        number += 1
        with suppress(FileExistsError):
            (parent / f"{prefix}{number}").mkdir()
            return parent / f"{prefix}{number}"
