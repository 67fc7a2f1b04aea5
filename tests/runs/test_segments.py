import tracemalloc

import numpy as np
import pytest

from rollick.errors import StorageError
from rollick.runs import RunFolder, Segments


def save(run, step, rows, versions, rows_per_segment=2, **options):
    replay = Segments(np.array(rows, np.uint8), versions, rows_per_segment)
    run.checkpoints.save(step, {"learner": {"replay": replay}}, **options)


def load(run, which="latest"):
    stored = run.checkpoints.load(which).parts["learner"]["replay"]
    array = np.full(stored.shape, 99, stored.dtype)
    stored.read_into(array)
    return array.tolist()


def inodes(run):
    return {path.stat().st_ino for path in (run.path / "checkpoints" / "segments").iterdir()}


def test_only_changed_segments_are_written(run):
    save(run, 1, [1, 2, 3, 4, 5], [1, 1, 1])
    first = inodes(run)
    save(run, 2, [1, 2, 7, 7, 5], [1, 2, 1])
    assert (len(first), len(inodes(run)), len(inodes(run) - first)) == (3, 4, 1)
    assert (load(run, 1), load(run, 2)) == ([1, 2, 3, 4, 5], [1, 2, 7, 7, 5])
    assert run.checkpoints.load().parts["learner"]["replay"].versions.tolist() == [1, 2, 1]


def test_a_resumed_run_shares_the_segments_that_it_read(run):
    save(run, 1, [1, 2, 3, 4], [1, 1])
    first = inodes(run)
    run.close()
    with RunFolder.open(run.path, write=True) as resumed:
        load(resumed)
        resumed.rewind(1)
        save(resumed, 2, [1, 2, 3, 4], [1, 1])
    assert inodes(run) == first


def test_version_zero_is_not_stored_and_loads_as_zeros(run):
    save(run, 1, [1, 2, 0, 0], [1, 0])
    assert (len(inodes(run)), load(run)) == (1, [1, 2, 0, 0])


def test_a_segment_goes_with_the_last_checkpoint_that_needs_it(run):
    save(run, 1, [1, 1, 9, 9], [1, 1], milestone=True)
    for step in (2, 3, 4):
        save(run, step, [step, step, 9, 9], [step, 1], keep=1)
    assert (len(inodes(run)), load(run, 1), load(run, 4)) == (3, [1, 1, 9, 9], [4, 4, 9, 9])


@pytest.mark.parametrize("order", [("load", "rewind"), ("rewind", "load"), ("load",), ("rewind",)])
def test_a_version_that_comes_round_again_holds_the_new_rows(run, order):
    save(run, 1, [1, 1], [1])
    save(run, 2, [2, 2], [2])
    for action in order:
        load(run, 1) if action == "load" else run.rewind(1)
    save(run, 3, [3, 3], [2], keep=1)
    assert load(run) == [3, 3]


def test_checkpoints_set_aside_keep_their_segments(run):
    save(run, 1, [1, 1, 1, 1], [1, 1])
    save(run, 2, [1, 1, 2, 2], [1, 2])
    aside = run.rewind(1)
    save(run, 2, [5, 5, 6, 6], [2, 2], keep=1)
    assert load(RunFolder.open(aside)) == [1, 1, 2, 2]


def test_equal_versions_in_another_layout_or_place_share_nothing(run):
    save(run, 1, [1, 2, 3, 4], [1, 1])
    save(run, 2, [5, 6, 7, 8], [1, 1], rows_per_segment=3)
    assert load(run) == [5, 6, 7, 8]
    run.checkpoints.save(3, {name: {"replay": Segments(np.full(1, ord(name)), [1], 1)} for name in "ab"})
    array = np.zeros(1, int)
    run.checkpoints.load().parts["b"]["replay"].read_into(array)
    assert array.tolist() == [ord("b")]


def test_a_segment_lost_from_the_disk_is_written_again(run):
    save(run, 1, [1, 2], [1])
    next((run.path / "checkpoints" / "segments").iterdir()).write_bytes(b"")
    save(run, 2, [1, 2], [1])
    assert load(run) == [1, 2]


def test_saving_and_loading_do_not_double_the_memory(run):
    array = np.random.default_rng(0).random((32, 16_384))
    target = np.zeros_like(array)
    tracemalloc.start()
    try:
        run.checkpoints.save(1, {"learner": {"replay": Segments(array, np.ones(32, int), 1)}})
        run.checkpoints.load().parts["learner"]["replay"].read_into(target)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(target, array)
    assert peak < array.nbytes / 3


def test_segments_fill_an_array_without_a_file():
    array = np.full(3, 9)
    Segments(np.array([1, 2, 3]), [4, 0], 2).read_into(array)
    assert array.tolist() == [1, 2, 0]


def test_a_mismatch_is_an_error(run):
    save(run, 1, [1, 2], [1])
    with pytest.raises(StorageError, match=r"uint8 \(2,\) does not fit one of uint8 \(4,\)"):
        run.checkpoints.load().parts["learner"]["replay"].read_into(np.zeros(4, np.uint8))
    with pytest.raises(ValueError, match="5 rows in segments of 2 do not make 2"):
        Segments(np.zeros(5), [1, 1], 2)
