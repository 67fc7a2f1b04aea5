import gc
import weakref

import numpy as np

from rollick import native

_PAIR = native.record("source target")


@native.Kernel
def _double(context):
    pair = native.record_at(context, _PAIR, 0)
    native.at(pair.target, np.int64)[0] = 2 * native.at(pair.source, np.int64)[0]
    return 0


def test_what_a_routine_points_to_lives_as_long_as_it_can_be_run():
    source, target = np.array([21]), np.array([0])
    watched = weakref.ref(source)
    run = _double.bind(native.Records(_PAIR, [{"source": source, "target": target}])).run
    del source
    gc.collect()
    assert watched() is not None
    run()
    assert target[0] == 42
    del run
    assert watched() is None
