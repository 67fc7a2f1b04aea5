"""Minari data sets, in HDF5, Arrow or Parquet.

Minari's own loader makes the environment that a data set names if its spaces are not stated, and follows links out of
the folder. So the files are read here, and only the description of spaces is left to Minari.
"""

import io
import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rollick.datasets.episode import Dataset, Episode, Labels
from rollick.errors import RollickError, StorageError, UsageError, require
from rollick.spaces import Seat
from rollick.spaces.masks import MASK_NAMES

METADATA = "metadata.json"
#: In the metadata of a recording of ours: `Seat.to_data()`.
SEAT_KEY = "rollick_seat"
_NAMES = ("seat", "player", "opponent")


def needs(module: str) -> Any:
    return require(module, extra="offline", purpose="A Minari data set")


def open_minari(folder: Path) -> Dataset:
    """`folder` holds metadata.json."""
    name = str(folder.parent if folder.name == "data" else folder)
    with _reading(name):
        metadata = json.loads(plain_path(folder, METADATA).read_bytes())
        kind = metadata.get("data_format", "hdf5")
        if kind not in ("hdf5", "arrow", "parquet"):
            raise UsageError(f"{name} is stored as {kind!r}. Only hdf5, arrow and parquet can be read.")
        return (_Hdf5 if kind == "hdf5" else _Arrow)(name, folder, metadata)


def plain_path(folder: Path, *names: str) -> Path:
    """A path below `folder` that no link leads away from."""
    for name in names:
        folder = folder / name
        if folder.is_symlink() or (folder.exists() and not (folder.is_file() or folder.is_dir())):
            raise StorageError(f"{folder} is a link or a special file. A data set may hold only plain ones: copy it.")
    return folder


@contextmanager
def _reading(where: str) -> Iterator[None]:
    try:
        yield
    except RollickError:
        raise
    except Exception as error:
        raise StorageError(f"{where} cannot be read as Minari data: {type(error).__name__}: {error}") from error


def _stated(description: str | dict[str, Any]) -> Space[Any]:
    """A space with its keys in the order that they were written in, which Minari would sort."""
    data = json.loads(description) if isinstance(description, str) else description
    if data["type"] == "Dict":
        return spaces.Dict([(key, _stated(child)) for key, child in data["subspaces"].items()])
    if data["type"] == "Tuple":
        return spaces.Tuple([_stated(child) for child in data["subspaces"]])
    return needs("minari.serialization").deserialize_space(data)


def written_actions(dataset: Any) -> Space[Any] | None:
    """The action space of one of Minari's own objects as its file states it, if it does."""
    storage = getattr(dataset, "storage", None)
    description = storage and storage.read_raw_metadata(storage.data_path).get("action_space")
    return _stated(description) if description else None


class _Minari(Dataset):
    spaces: tuple[Space[Any], Space[Any]]

    def __init__(self, name: str, folder: Path, metadata: dict[str, Any]) -> None:
        self.name, self._folder, self._metadata = name, folder, metadata
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise UsageError(
                f"{name} does not state its spaces, and the environment that it names is not made to find them. "
                f"If you trust it, open it with Minari and pass the data set object as `dataset`."
            )
        self.spaces = _stated(metadata["observation_space"]), _stated(metadata["action_space"])
        self.mask_space = self.spaces[1]
        self.seat = Seat.from_data(metadata[SEAT_KEY]) if SEAT_KEY in metadata else None
        self.lengths, self.labels = [], []
        for steps, about in self._index(metadata["total_episodes"]):
            self.lengths.append(int(steps))
            seat, player, opponent = (None if about.get(key) is None else str(about[key]) for key in _NAMES)
            game = about["game"] if isinstance(about.get("game"), int) else None
            self.labels.append(Labels(seat, player, opponent, game))

    @abstractmethod
    def _index(self, episodes: int) -> Iterator[tuple[int, Any]]:
        """The steps and the metadata of each episode."""

    @abstractmethod
    def _array(self, node: Any) -> np.ndarray: ...

    @abstractmethod
    def _child(self, node: Any, key: str | int) -> Any: ...

    def _values(self, node: Any, space: Space[Any]) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: self._values(self._child(node, key), child) for key, child in space.spaces.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(self._values(self._child(node, index), child) for index, child in enumerate(space.spaces))
        values, shape = self._array(node), space.shape or ()
        if self._metadata.get("jpeg_encoding", True) and len(shape) > 1 and _is_encoded(values, space):
            return _decoded(values)
        is_flat = values.ndim == 2 and values.shape[1] == np.prod(shape)
        return values.reshape(len(values), *shape) if is_flat else values

    def _episode(self, index: int, fields: Sequence[Any], masks: Any) -> Episode:
        observations, actions, *rest = fields
        rewards, terminations = map(self._array, rest)
        where = f"{self.name}, episode {index}"
        if len(terminations) != self.lengths[index]:
            raise UsageError(f"{where}: terminations has {len(terminations):,} rows for {self.lengths[index]:,} steps.")
        observations, actions = self._values(observations, self.spaces[0]), self._values(actions, self.spaces[1])
        masks = None if masks is None else self._array(masks)
        return Episode(observations, actions, rewards, bool(terminations[-1:].any()), masks, where)


def _is_encoded(values: np.ndarray, space: Space[Any]) -> bool:
    """Data sets older than Minari's JPEG option hold plain pictures without saying so."""
    return values.ndim <= 2 and needs("minari.dataset.minari_storage").is_image_space(space)


def _decoded(frames: np.ndarray) -> np.ndarray:
    image = needs("PIL.Image")
    return np.stack([np.asarray(image.open(io.BytesIO(bytes(frame)), formats=["JPEG"])) for frame in frames])


class _Hdf5(_Minari):
    def read(self, indices: Iterable[int]) -> Iterator[Episode]:
        with _reading(self.name), self._open() as file:
            for index in indices:
                with _reading(f"{self.name}, episode {index}"):
                    group = self._child(file, f"episode_{index}")
                    fields = [self._child(group, key) for key in ("observations", "actions", "rewards", "terminations")]
                    infos = self._child(group, "infos") if "infos" in list(group) else ()
                    masks = next((self._child(infos, key) for key in MASK_NAMES if key in list(infos)), None)
                    yield self._episode(index, fields, masks)

    def _open(self) -> Any:
        return needs("h5py").File(plain_path(self._folder, "main_data.hdf5"), "r")

    def _index(self, episodes: int) -> Iterator[tuple[int, Any]]:
        with self._open() as file:
            for index in range(episodes):
                group = self._child(file, f"episode_{index}")
                about = {key: group.attrs[key] for key in _NAMES if key in group.attrs}
                yield len(self._child(group, "rewards")), about

    def _child(self, node: Any, key: str | int) -> Any:
        h5py = needs("h5py")
        for name in (f"_index_{key}" if isinstance(key, int) else key).split("/"):
            link = node.get(name, getlink=True)
            if link is None:
                raise KeyError(f"{node.name} has no {name}")
            node = node[name] if isinstance(link, h5py.HardLink) else None
            if node is None or (isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)):
                raise StorageError(f"{self.name}: {name} is a link to other data. A data set must hold all its own.")
        return node

    def _array(self, node: Any) -> np.ndarray:
        return node[()]


class _Arrow(_Minari):
    def read(self, indices: Iterable[int]) -> Iterator[Episode]:
        for index in indices:
            with _reading(f"{self.name}, episode {index}"):
                table = self._table(index)
                columns = {name: table[name].combine_chunks() for name in table.column_names}
                # A table has a row per observation, so the last row of the other columns is padding.
                steps = self.lengths[index]
                padded = (columns[key][: max(steps, len(table) - 1)] for key in ("actions", "rewards", "terminations"))
                infos = [field.name for field in columns["infos"].type] if "infos" in columns else ()
                masks = next((columns["infos"].field(key) for key in MASK_NAMES if key in infos), None)
                yield self._episode(index, [columns["observations"], *padded], masks)

    def _table(self, index: int) -> Any:
        kind = self._metadata["data_format"]
        with needs("pyarrow").OSFile(str(plain_path(self._folder, str(index), f"part-0.{kind}"))) as file:
            if kind == "parquet":
                table = needs("pyarrow.parquet").ParquetFile(file).read(use_threads=False)
            else:
                ipc = needs("pyarrow.ipc")
                table = ipc.open_file(file, options=ipc.IpcReadOptions(use_threads=False)).read_all()
        table.validate(full=True)
        return table

    def _index(self, episodes: int) -> Iterator[tuple[int, Any]]:
        for index in range(episodes):
            about = json.loads(plain_path(self._folder, str(index), METADATA).read_bytes())
            yield about["total_steps"], about

    def _child(self, node: Any, key: str | int) -> Any:
        return node.field(str(key))

    def _array(self, node: Any) -> np.ndarray:
        if hasattr(node, "flatten"):
            return self._array(node.flatten()).reshape(len(node), -1)
        return node.to_numpy(zero_copy_only=False)
