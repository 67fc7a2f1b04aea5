import json
import shutil
import sys

import h5py
import minari
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from support.recordings import episodes_of, rows_of
from support.runs import assert_same

from rollick.datasets import Episode, Labels, MinariWriter, open_sources
from rollick.errors import StorageError, UsageError
from rollick.spaces import ActionLayout, Layout, Seat

NESTED = spaces.Dict(
    {"arm": spaces.Tuple([spaces.Box(-9, 9, (2, 2)), spaces.Discrete(5)]), "on": spaces.MultiBinary(3)}
)
BOX, CHOICE = spaces.Box(-9, 9, (2,)), spaces.Discrete(3)


def by_minari(folder, data_format="hdf5", space=BOX, observations=None, infos=None):
    """Two episodes of two steps, as Minari itself writes them. The first is terminated, the second truncated."""
    observations = np.ones((3, 2), np.float32) if observations is None else observations
    storage = MinariStorage.new(folder / "data", space, CHOICE, data_format=data_format)
    for ends in (True, False):
        flags = {"terminations": [False, ends], "truncations": [False, not ends]}
        buffer = EpisodeBuffer(observations=observations, actions=[2, 0], rewards=[0.5, -1], infos=infos, **flags)
        storage.update_episodes([buffer])
    storage.update_metadata({"dataset_id": "toy-v0", "minari_version": minari.__version__})
    return folder


def edit_metadata(folder, **changes):
    path = folder / "data" / "metadata.json"
    metadata = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in metadata.items() if value is not None}))


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_what_minari_wrote_is_read_with_its_nesting_masks_and_endings(tmp_path, data_format):
    arm = np.arange(12, dtype=np.float32).reshape(3, 2, 2), np.array([4, 0, 1])
    observations, masks = {"arm": arm, "on": np.eye(3, dtype=np.int8)}, np.tri(3, dtype=np.int8)[::-1]
    found = episodes_of(by_minari(tmp_path, data_format, NESTED, observations, {"action_mask": masks}))
    assert [each.terminated for each in found] == [True, False]
    for each in found:
        assert_same(
            [each.observations, each.actions, each.rewards, each.masks], [observations, [2, 0], [0.5, -1], masks]
        )


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_jpeg_pictures_are_decoded_as_minari_does(tmp_path, data_format):
    pictures = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
    by_minari(tmp_path, data_format, spaces.Box(0, 255, (32, 32, 3), np.uint8), pictures)
    assert_same(episodes_of(tmp_path)[0].observations, minari.MinariDataset(tmp_path / "data")[0].observations)


def test_a_filtered_minari_object_is_a_source(tmp_path):
    by_minari(tmp_path, infos={"action_mask": np.array([[0, 0, 1], [1, 1, 0], [0, 0, 0]])})
    dataset = minari.MinariDataset(tmp_path / "data").filter_episodes(lambda each: each.truncations[-1])
    (rows,) = rows_of(dataset, masked=True)
    assert (rows.terminated, rows.columns["mask"][0].tolist()) == (False, [0, 0, 1])


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_an_episode_without_its_last_observation_is_named(tmp_path, data_format):
    by_minari(tmp_path, data_format, observations=np.ones((2, 2), np.float32))
    with pytest.raises(UsageError, match=f"{tmp_path.name}, episode 0: observation has 2 rows, but 2 steps need 3"):
        rows_of(tmp_path)


def test_the_environment_that_a_data_set_names_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "named_by_data.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    edit_metadata(by_minari(tmp_path), env_spec=EnvSpec("Toy-v0", "named_by_data:Env").to_json())
    assert len(rows_of(tmp_path)) == 2
    edit_metadata(tmp_path, observation_space=None)
    with pytest.raises(UsageError, match="does not state its spaces"):
        open_sources(tmp_path)
    assert "named_by_data" not in sys.modules


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_an_hdf5_file_cannot_lead_to_another_file(tmp_path, kind):
    for name in ("own", "other"):
        (tmp_path / name).mkdir()
        by_minari(tmp_path / name)
    other, key = str(tmp_path / "other/data/main_data.hdf5"), "episode_1/observations"
    with h5py.File(tmp_path / "own/data/main_data.hdf5", "a") as file:
        del file[key]
        if kind == "link":
            file[key] = h5py.ExternalLink(other, key)
        elif kind == "storage":
            file.create_dataset(key, (3, 2), np.float32, external=[(other, 0, 24)])
        else:
            layout = h5py.VirtualLayout((3, 2), np.float32)
            layout[:] = h5py.VirtualSource(other, key, (3, 2))
            file.create_virtual_dataset(key, layout)
    with pytest.raises(StorageError, match="observations is a link to other data"):
        episodes_of(tmp_path / "own")


@pytest.mark.usefixtures("links")
def test_a_symbolic_link_and_a_damaged_episode_are_refused(tmp_path):
    data = by_minari(tmp_path, "arrow") / "data"
    (data / "0/part-0.arrow").write_bytes(b"ARROW1")
    with pytest.raises(StorageError, match="episode 0 cannot be read"):
        episodes_of(tmp_path)
    shutil.rmtree(data / "0")
    (data / "0").symlink_to(data / "1")
    with pytest.raises(StorageError, match="is a link"):
        open_sources(tmp_path)


def test_a_writer_that_dies_in_an_episode_leaves_those_before_it(tmp_path, monkeypatch):
    writer = MinariWriter(tmp_path, Seat(Layout(BOX), ActionLayout(CHOICE)), BOX, "")
    episode = Episode(np.ones((2, 2), np.float32), np.array([1]), np.array([0.5]))
    writer.add(episode, Labels())
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("os.replace", lambda *_: sys.exit())
        writer.add(episode, Labels())
    assert len(episodes_of(tmp_path)) == len(list(minari.MinariDataset(tmp_path / "data"))) == 1
