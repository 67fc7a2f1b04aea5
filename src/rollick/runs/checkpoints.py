"""The checkpoints of a run: saving, choosing which to keep, and loading the newest that is whole."""

import operator
import os
import re
import shutil
from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rollick.errors import RollickError, StorageError, UsageError, unknown
from rollick.runs import segments
from rollick.runs.checkpoint_files import read_part, write_checkpoint
from rollick.runs.disk import (
    DamagedError,
    inside,
    move,
    numbered,
    read_file,
    remove,
    storage_errors,
    sweep,
    sync_folder,
)
from rollick.runs.layout import CHECKPOINTS
from rollick.runs.manifest import MANIFEST, Manifest
from rollick.runs.state import State

BEST = "best"

Which = int | str
"""A step, "latest", "best", or "best/<step>" for the policy that was the best at an earlier step."""

_WHICH = re.compile(r"(?P<best>best)(?:/(?P<best_step>[0-9]{1,19}))?|latest|(?P<step>[0-9]{1,19})")
_READ_ATTEMPTS = 100


@dataclass(frozen=True)
class Checkpoint:
    step: int
    parts: dict[str, State]
    path: Path
    names: list[str]
    """The names of all its parts, loaded or not."""
    skipped: list[str]
    """One message, naming the damaged file, for each newer checkpoint that was passed over."""


class _OvertakenError(Exception):
    """The trainer removed or replaced a checkpoint while it was being read."""


class Checkpoints:
    def __init__(self, run: Path, require_writer: Callable[[], None]) -> None:
        self._run, self._require_writer = run, require_writer
        self._store = segments.SegmentStore(run / CHECKPOINTS)

    def steps(self, best: bool = False) -> list[int]:
        """The steps that have a checkpoint (or, with `best`, a best policy), rising."""
        with storage_errors(f"read {self._run / CHECKPOINTS}"):
            return numbered(self._shelf(best))

    def save(self, step: int, parts: Mapping[str, State], keep: int = 3, milestone: bool = False) -> Path:
        """Save a checkpoint, then remove all but the latest `keep` (0 keeps all) and the milestones."""
        return self._save(step, parts, best=False, keep=keep, milestone=milestone)

    def save_best(self, step: int, parts: Mapping[str, State]) -> Path:
        """Save what `load("best")` gives from now on."""
        return self._save(step, parts, best=True, keep=0, milestone=False)

    def load(self, which: Which = "latest", parts: Collection[str] | None = None) -> Checkpoint:
        """The named parts, or all, of a checkpoint. "latest" and "best" pass over damaged ones."""
        match = _WHICH.fullmatch(str(which).lower())
        if not match:
            raise UsageError(f"Expected 'latest', 'best' or a step as the checkpoint, not {which!r}.")
        step = match["step"] or match["best_step"]
        for _ in range(_READ_ATTEMPTS):
            with suppress(_OvertakenError):
                return self._load_newest(bool(match["best"]), int(step) if step else None, parts)
        raise StorageError(f"The checkpoints of {self._run} are replaced faster than they can be read. Keep more.")

    def has_later(self, step: int) -> bool:
        return any(other > step for best in (False, True) for other in self.steps(best))

    def move_later(self, step: int, other_run: Path) -> None:
        """Move what was saved after `step` to another run folder, with the segments that it needs."""
        self._store.forget_after(step)
        for best in (False, True):
            for later in reversed([other for other in self.steps(best) if other > step]):
                folder = self._shelf(best) / str(later)
                if manifest := _manifest_if_whole(folder):
                    self._share_segments(manifest, other_run / CHECKPOINTS / segments.FOLDER)
                destination = other_run / folder.relative_to(self._run)
                destination.parent.mkdir(parents=True, exist_ok=True)
                move(folder, destination)
            sync_folder(self._shelf(best))

    def copy(self, step: int, other_run: Path) -> None:
        """Copy one checkpoint to another run folder, with the segments that it needs."""
        folder = inside(self._shelf(best=False), str(step))
        if manifest := _manifest_if_whole(folder):
            self._share_segments(manifest, other_run / CHECKPOINTS / segments.FOLDER)
        shutil.copytree(folder, other_run / CHECKPOINTS / str(step), symlinks=True)

    def _shelf(self, best: bool) -> Path:
        return inside(self._run, CHECKPOINTS, BEST) if best else inside(self._run, CHECKPOINTS)

    def _save(self, step: int, parts: Mapping[str, State], best: bool, keep: int, milestone: bool) -> Path:
        self._require_writer()
        step = operator.index(step)
        if step < 0 or keep < 0:
            raise UsageError(f"A checkpoint's step and the number to keep start at 0, not {min(step, keep)}.")
        folder, earlier = inside(self._shelf(best), str(step)), self.steps()
        kept = f"The earlier checkpoints are intact; the latest is at step {earlier[-1]:,}. " if earlier else ""
        with storage_errors(f"save {folder}", f"{kept}Make room or make the folder writable, then resume."):
            before = _manifest_if_whole(folder)
            try:
                write_checkpoint(folder, step, parts, milestone or bool(before and before.milestone), self._store)
            except (OSError, RollickError):
                # On a full disk, the segments of the failed save would take the room that the next one needs.
                with suppress(OSError, StorageError):
                    self._prune(step, keep=0)
                raise
        with storage_errors(f"remove old checkpoints from {self._run}", f"The one at step {step:,} was saved."):
            self._prune(step, keep)
        return folder

    def _prune(self, step: int, keep: int) -> None:
        shelf, best_shelf = self._shelf(best=False), self._shelf(best=True)
        old = [other for other in self.steps() if other <= step][:-keep] if keep else []
        for other in old:
            manifest = _manifest_if_whole(shelf / str(other))
            if not (manifest and manifest.milestone):
                remove(shelf / str(other))

        # A checkpoint remembers the best return so far. Resuming from it needs the policy that earned that return.
        steps, bests = self.steps(), self.steps(best=True)
        needed = {bests[index - 1] for other in (*steps, *bests[-1:], step) if (index := bisect_right(bests, other))}
        for other in set(bests) - needed:
            remove(best_shelf / str(other))

        sweep(shelf)
        sweep(best_shelf)
        if self._store.folder.exists():
            folders = [shelf / str(other) for other in steps] + [best_shelf / str(other) for other in needed]
            manifests = filter(None, map(_manifest_if_whole, folders))
            self._store.keep_only(name for manifest in manifests for name in manifest.segments)

    def _load_newest(self, best: bool, step: int | None, parts: Collection[str] | None) -> Checkpoint:
        steps = self.steps(best)
        if not steps:
            missing = "best policy, as it has not been evaluated" if best else "checkpoint yet"
            raise UsageError(f"{self._run} has no {missing}." + (" Use the checkpoint 'latest'." if best else ""))
        if step is not None and step not in steps:
            listed = ", ".join(map(str, steps if len(steps) <= 12 else [*steps[:6], "...", *steps[-6:]]))
            raise UsageError(f"{self._run} has no checkpoint at step {step}. Choose from: {listed}.")
        skipped: list[str] = []
        for candidate in reversed(steps) if step is None else [step]:
            folder = self._shelf(best) / str(candidate)
            before = _fingerprint(folder)
            try:
                return self._read(folder, parts, skipped)
            except DamagedError as error:
                if not os.path.lexists(folder) or _fingerprint(folder) != before:
                    raise _OvertakenError from error
                if step is not None:
                    raise
                skipped.append(str(error))
        raise StorageError(f"No checkpoint of {self._run} is whole. {' '.join(skipped[:3])}")

    def _read(self, folder: Path, parts: Collection[str] | None, skipped: list[str]) -> Checkpoint:
        manifest = Manifest.read(inside(folder.parent, folder.name))
        if str(manifest.step) != folder.name:
            raise DamagedError(folder / MANIFEST, f"it belongs to step {manifest.step}")
        wanted = manifest.parts if parts is None else [parts] if isinstance(parts, str) else parts
        for name in wanted:
            if name not in manifest.parts:
                raise UsageError(f"{folder}: {unknown('part', name, manifest.parts)}")
        states = {name: read_part(folder, manifest, name, self._store) for name in wanted}
        return Checkpoint(manifest.step, states, folder, list(manifest.parts), skipped)

    def _share_segments(self, manifest: Manifest, destination: Path) -> None:
        for name in map(segments.file_name, manifest.segments):
            source = self._store.folder / name
            if source.is_symlink() or not source.is_file() or (destination / name).exists():
                continue
            destination.mkdir(parents=True, exist_ok=True)
            try:
                os.link(source, destination / name)
            except OSError:
                shutil.copyfile(source, destination / name)
        sync_folder(destination)


def _manifest_if_whole(folder: Path) -> Manifest | None:
    try:
        return Manifest.read(inside(folder.parent, folder.name))
    except DamagedError as error:
        # A read that may work next time must not pass for damage: the checkpoint's files would be removed.
        cause = error.__cause__
        if isinstance(cause, OSError) and not isinstance(cause, FileNotFoundError | NotADirectoryError):
            raise cause from None
        return None


def _fingerprint(folder: Path) -> bytes | None:
    try:
        return read_file(inside(folder.parent, folder.name), MANIFEST)
    except DamagedError:
        return None
