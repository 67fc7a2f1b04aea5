import numpy as np
import pytest
from gymnasium import spaces
from support.recordings import episodes_of, rows_of

from rollick.datasets import open_sources
from rollick.datasets.guessing import guess_spaces
from rollick.errors import StorageError, UsageError

OBSERVATIONS = np.arange(8.0).reshape(4, 2)
GOOD = {"observations": OBSERVATIONS, "actions": [0, 1, 0], "rewards": [1, 2, 3]}


@pytest.mark.parametrize("save", [None, np.savez, np.savez_compressed])
def test_transitions_split_at_both_kinds_of_ending(tmp_path, save):
    data = {
        "observations": np.asfortranarray(OBSERVATIONS),
        "next_observations": OBSERVATIONS + np.array([[2], [100], [100], [100]]),
        "actions": np.array([0, 1, 2, 0]),
        "terminals": np.array([0, 1, 0, 0], bool),
        "timeouts": np.array([0, 1, 1, 0], bool),
    }
    if save:
        save(tmp_path / "data.npz", **data)
    found = episodes_of(tmp_path / "data.npz" if save else data)
    assert [(each.observations[:, 0].tolist(), each.actions.tolist(), each.terminated) for each in found] == [
        ([0, 2, 102], [0, 1], True),
        ([4, 104], [2], False),
        ([6, 106], [0], False),
    ]


def test_dotted_names_in_an_npz_file_are_a_dict(tmp_path):
    np.savez(tmp_path / "data.npz", **{"obs.arm": OBSERVATIONS, "obs.grip": np.ones(4), "actions": np.zeros(3)})
    (rows,) = rows_of(tmp_path / "data.npz")
    assert {key: values.shape for key, values in rows.columns.items()} == {
        "observation.arm": (4, 2),
        "observation.grip": (4,),
    }


def test_an_npz_file_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "data.npz", observations=np.array([{}, {}]), actions=np.zeros(2))
    with pytest.raises(StorageError, match=r"observations\.npy holds Python objects"):
        open_sources(tmp_path / "data.npz")


def test_cloning_needs_no_last_observation():
    (rows,) = rows_of([{"observations": OBSERVATIONS, "actions": [0, 1, 0, 1]}])
    assert (len(rows.actions), rows.rewards) == (4, None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": OBSERVATIONS[:3]}, "observation has 3 rows, but 3 steps need 4. Add the observation"),
        ({"observations": np.zeros((4, 3))}, r"observation has shape \(3,\)"),
        ({"observations": [[0, 0], [0], [0, 0], [0, 0]]}, "observations does not have the same shape"),
        ({"observations": np.where(OBSERVATIONS == 5, np.nan, 0)}, r"observation\[1\] is nan at step 2"),
        ({"rewards": [1, 2]}, r"reward has shape \(2,\)"),
        ({"rewards": [1, np.inf, 2]}, "reward is inf at step 1"),
        ({"actions": [0, -1, 0]}, r"action is -1 at step 1, which is not in Discrete\(2\)"),
        ({"actions": ["a", "b", "a"]}, "action is not an array of numbers"),
        ({"masks": [[1, 1], [1, 0], [1, 1]]}, "the action at step 1 is one that its mask forbids"),
        ({"masks": np.ones((3, 5))}, r"The mask has shape \(3, 5\)"),
        ({"terminated": [0, 1, 0]}, "goes on after it is terminated at step 1"),
    ],
)
def test_a_faulty_episode_is_named_with_its_field(change, message):
    with pytest.raises(UsageError, match=f"^dataset, episode 1:? {message}"):
        rows_of([GOOD, GOOD | change], spaces.Box(-9, 9, (2,)), spaces.Discrete(2), masked=True)


def test_a_continuous_action_may_touch_its_bound_but_not_pass_it():
    box = spaces.Box(-0.7, 0.7, (1,))
    (rows,) = rows_of([GOOD | {"actions": [-0.7, 0.35, 0.7]}], spaces.Box(-9, 9, (2,)), box)
    np.testing.assert_allclose(rows.actions.ravel(), [-1, 0.5, 1], rtol=1e-6)
    with pytest.raises(UsageError, match=r"action\[0\] is 0.71 at step 2"):
        rows_of([GOOD | {"actions": [0, 0, 0.71]}], spaces.Box(-9, 9, (2,)), box)


@pytest.mark.parametrize(
    ("change", "kind", "expected"),
    [
        ({}, "auto", spaces.Discrete(2)),
        ({"actions": [-1, 1, 0]}, "auto", spaces.Discrete(3, start=-1)),
        ({"masks": np.ones((3, 5))}, "auto", spaces.Discrete(5)),
        ({"actions": [[0, 2], [1, 0], [0, 0]]}, "auto", spaces.MultiDiscrete([2, 3])),
        ({"actions": [[0.5], [2], [1]]}, "auto", spaces.Box(0.5, 2, (1,))),
        ({"actions": [1000, 3000, 2000]}, "auto", spaces.Box(1000, 3000, ())),
        ({}, "continuous", spaces.Box(0, 1, ())),
    ],
)
def test_actions_of_unstated_spaces_are_judged_by_their_values(change, kind, expected):
    assert guess_spaces(open_sources([GOOD | change]), kind)[1] == expected


def test_observations_that_float32_would_blur_stay_exact():
    (rows,) = rows_of([GOOD | {"observations": OBSERVATIONS + 1.7e9}])
    assert rows.columns["observation"].tolist() == (OBSERVATIONS + 1.7e9).tolist()
    assert guess_spaces(open_sources([GOOD]), "auto")[0].dtype == np.float32


def test_a_d4rl_file_is_read_by_its_path_and_no_link_is_followed(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "hopper.hdf5", "w") as file:
        file["observations"], file["actions"], file["rewards"] = OBSERVATIONS, np.ones((4, 1)), np.arange(4.0)
        file["terminals"], file["timeouts"] = [False, True, False, False], [False, False, True, False]
        file["infos/qpos"], file["metadata/algorithm"] = np.zeros((4, 6)), "SAC"
    found = episodes_of(tmp_path / "hopper.hdf5")
    assert [(each.rewards.tolist(), each.terminated) for each in found] == [([0, 1], True), ([2], False), ([3], False)]
    with h5py.File(tmp_path / "linked.h5", "w") as file:
        file["observations"], file["actions"] = h5py.ExternalLink(tmp_path / "hopper.hdf5", "observations"), [0] * 4
    with pytest.raises(UsageError, match="has no 'observations'"):
        open_sources(tmp_path / "linked.h5")
