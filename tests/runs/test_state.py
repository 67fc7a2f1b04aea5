import json
import math

import numpy as np
import pytest
import safetensors.numpy

from rollick.errors import UsageError


def round_trip(run, state):
    run.checkpoints.save(1, {"part": state})
    return run.checkpoints.load().parts["part"]


def test_json_values_come_back_with_their_types(run):
    state = {
        "numbers": [0, -1, 2**200, 0.1, 1.0, -0.0, 5e-324, math.inf, -math.inf, math.nan],
        "others": [None, True, "", "é\n\ud800", [], {}],
        "keys": {"$": "array", "a.b": {3: "three", "3": {"$": "float", "value": "1"}}},
    }
    assert repr(round_trip(run, state)) == repr(state)


def test_tuples_and_numpy_scalars_come_back_plain(run):
    loaded = round_trip(run, {"pair": (np.uint64(2**64 - 1), np.bool_(True)), "by": {np.int8(1): np.float32(0.1)}})
    assert repr(loaded) == repr({"pair": [2**64 - 1, True], "by": {1: float(np.float32(0.1))}})


@pytest.mark.parametrize("kind", [np.random.PCG64, np.random.MT19937, np.random.Philox, np.random.SFC64])
def test_a_generator_continues_its_stream(run, kind):
    original, restored = kind(7), kind(0)
    restored.state = round_trip(run, original.state)
    assert restored.random_raw(4).tolist() == original.random_raw(4).tolist()


@pytest.mark.parametrize(
    "dtype",
    [
        *["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g", ">i4", ">f8", "c8", "c16"],
        *["U3", "S2", "M8[s]", [("a", "f4", (2,)), ("b", [("c", "u1")])]],
    ],
    ids=str,
)
def test_arrays_keep_dtype_shape_and_values(run, dtype):
    block = np.arange(24).reshape(2, 3, 4).astype(dtype)
    views = [block, block.T, block[:, ::-2], block[1, 1, 1, ...], block[:0], np.broadcast_to(block[0, 0], (2, 4))]
    for view, loaded in zip(views, round_trip(run, {"views": views})["views"], strict=True):
        assert (type(loaded), loaded.dtype, loaded.shape) == (np.ndarray, view.dtype, view.shape)
        assert np.array_equal(loaded, view)
        assert loaded.flags.writeable


def test_arrays_whose_paths_read_alike_stay_apart(run):
    state = {"a.b": np.array(1), "a": {"b": np.array(2)}, "__metadata__": np.array(3)}
    assert round_trip(run, state) == state


def test_other_programs_can_read_the_files(run):
    folder = run.checkpoints.save(1, {"policy.a": {"layer": {"weight": np.eye(2)}, "worst": -math.inf}})
    (arrays,) = folder.glob("policy.a-*.safetensors")
    assert safetensors.numpy.load_file(arrays)["layer.weight"].tolist() == [[1, 0], [0, 1]]
    for path in folder.glob("*.json"):
        json.loads(path.read_bytes(), parse_constant=pytest.fail)


@pytest.mark.parametrize("value", [object(), {1, 2}, b"bytes", np.array([None]), {(1, 2): 3}, np.clongdouble(1)])
def test_what_would_need_pickle_is_refused_by_its_place(run, value):
    with pytest.raises(UsageError, match=r"at trainer\.callbacks\.0\. "):
        run.checkpoints.save(1, {"trainer": {"callbacks": [value]}})
    assert list((run.path / "checkpoints").iterdir()) == []
