import os
import threading

import numpy as np
import pytest
import torch
from support.tapes import assert_matches_torch, floats, taped

from rollick.engine import threads


@pytest.fixture(autouse=True)
def _one_thread_afterwards():
    yield
    threads.plan_for_threads(1)
    threads.use_threads(1)


def shared_steps(program):
    return [timing.kernel for timing in program.profile(1)].count("parallel")


@pytest.mark.parametrize("shape", [(200_003,), (517, 331), (9, 3, 85, 87), (2, 100_001)])
def test_large_maps_are_shared_and_no_bit_changes(shape):
    rng = np.random.default_rng(0)
    arrays = floats(rng, *shape, special=True), floats(rng, shape[-1]), floats(rng, *shape[::-1])

    def function(x, row, flipped):
        return torch.addcmul(x.tanh(), x, row) - flipped.permute(*reversed(range(x.ndim)))

    alone = assert_matches_torch(function, *arrays)
    threads.plan_for_threads(3)
    threads.use_threads(3)
    shared = taped(function, *arrays)
    np.testing.assert_equal(shared(), alone.outputs)
    assert shared_steps(shared) > shared_steps(alone) == 0


def counting_program():
    """Each run adds 1 to every element of a tensor, so a part that is skipped or made twice stays in sight."""
    threads.plan_for_threads(4)
    total = torch.zeros(1 << 19)
    program = taped(lambda one: total.add_(one)[:1], np.ones((), np.float32))
    assert shared_steps(program) == 1
    return program, total


def test_every_part_is_made_once_while_helpers_come_and_go():
    program, total = counting_program()
    before = threading.active_count()
    for count in (4, 1, 2, 7, 3, 1):
        threads.use_threads(count)
        assert threading.active_count() == before + count - 1
        for _ in range(200):
            program.run()
    assert total.unique().tolist() == [1200]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows cannot fork.")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_by_without_its_parents_helpers():
    program, total = counting_program()
    threads.use_threads(3)
    program.run()
    if not (child := os.fork()):
        try:
            for count in (1, 2):
                program.run()
                threads.use_threads(count)
        finally:
            os._exit(int(total.numpy().min()))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
