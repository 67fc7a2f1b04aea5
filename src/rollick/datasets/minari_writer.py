"""Writes a Minari data set in Arrow format, an episode at a time.

Minari's own writer measures the whole folder after each episode and rewrites its index in place, so it slows down as
the data grows, and a kill can leave it unreadable. Here the index is replaced at once, after the episode is whole.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space

from rollick.datasets.episode import Episode, Labels, mapped
from rollick.datasets.minari_reader import METADATA, SEAT_KEY, needs, plain_path
from rollick.errors import StorageError
from rollick.runs.disk import move, numbered, remove, storage_errors
from rollick.spaces import Seat
from rollick.spaces.layout import MASK_KEY

_COMPRESS_ABOVE = 1 << 16  # bytes; below this the disk's block size takes most of the gain


class MinariWriter:
    """Writes to `folder`/data. `kept` is a `state_dict()` to carry on from; what came later is dropped."""

    def __init__(
        self, folder: Path, seat: Seat, observation_space: Space[Any], about: str, kept: dict[str, int] | None = None
    ) -> None:
        self._arrow, serialize = needs("pyarrow"), needs("minari.serialization").serialize_space
        self._data = plain_path(folder, "data")
        self._totals = dict(kept or {"total_episodes": 0, "total_steps": 0, "bytes": 0})
        name = re.sub(r"[^-\w]", "_", folder.resolve().name)
        fixed = {
            "dataset_id": name if re.search(r".-v\d+$", name) else f"{name}-v0",
            "minari_version": needs("minari").__version__,
            "data_format": "arrow",
            "jpeg_encoding": False,
            "description": about,
            "observation_space": serialize(observation_space),
            "action_space": serialize(seat.action.space),
            SEAT_KEY: seat.to_data(),
        }
        # A picture's bounds make this long, so it is encoded only once.
        self._fixed = json.dumps(fixed).removeprefix("{")
        count = self._totals["total_episodes"]
        with storage_errors(f"write {folder}"):
            self._data.mkdir(parents=True, exist_ok=True)
            found = numbered(self._data)
            if found[:count] != list(range(count)):
                raise StorageError(f"{folder} has lost some of its {count:,} episodes, so it cannot be carried on.")
            self._write_index()
            for index in found[count:]:
                remove(self._data / str(index))

    def add(self, episode: Episode, labels: Labels, **more: Any) -> None:
        """`more` goes into the episode's metadata beside its labels."""
        assert episode.rewards is not None
        index, steps = self._totals["total_episodes"], len(episode.rewards)
        last = np.arange(steps + 1) == steps - 1
        columns = {
            "observations": episode.observations,
            "actions": mapped(_padded, episode.actions),
            "rewards": _padded(episode.rewards),
            "terminations": last & episode.terminated,
            "truncations": last & (not episode.terminated),
        }
        columns |= {} if episode.masks is None else {"infos": {MASK_KEY: episode.masks}}
        batch = self._arrow.record_batch({name: self._encoded(values) for name, values in columns.items()})
        compression = "zstd" if batch.nbytes > _COMPRESS_ABOVE else None
        options = self._arrow.ipc.IpcWriteOptions(compression=compression, use_threads=False)
        about = {"id": index, "total_steps": steps, "rewards_sum": float(episode.rewards.sum())}
        folder = self._data / str(index)
        with storage_errors(f"write {folder}", "The episodes before it are kept."):
            folder.mkdir()
            with (folder / "part-0.arrow").open("wb") as file:
                with self._arrow.ipc.new_file(file, batch.schema, options=options) as writer:
                    writer.write_batch(batch)
                self._totals["bytes"] += file.tell()
            (folder / METADATA).write_text(json.dumps(about | labels._asdict() | more))
            self._totals["total_episodes"] += 1
            self._totals["total_steps"] += steps
            self._write_index()

    def state_dict(self) -> dict[str, int]:
        return dict(self._totals)

    def _write_index(self) -> None:
        totals = {key: self._totals[key] for key in ("total_episodes", "total_steps")}
        head = json.dumps(totals | {"dataset_size": round(self._totals["bytes"] / 1e6, 1)}).removesuffix("}")
        partial = plain_path(self._data, f".{METADATA}")
        partial.write_text(f"{head}, {self._fixed}")
        move(partial, self._data / METADATA)

    def _encoded(self, values: Any) -> Any:
        arrow = self._arrow
        if isinstance(values, dict | tuple):
            parts = values if isinstance(values, dict) else dict(enumerate(values))
            return arrow.StructArray.from_arrays(list(map(self._encoded, parts.values())), list(map(str, parts)))
        if values.ndim == 1:
            return arrow.array(values)
        return arrow.FixedSizeListArray.from_arrays(values.reshape(-1), values[0].size)


def _padded(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, np.zeros_like(values[:1])])
