import json
import math
import struct

import numpy as np
import pytest

from rollick.errors import StorageError, UsageError
from rollick.runs import RunFolder, read_metrics


def events(run):
    """(step, tag, value) of every scalar, as parsed and checked by tensorboardX."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    scalars = []
    for path in sorted((run.path / "tensorboard").iterdir()):
        content, parsed = path.read_bytes(), []
        while content:
            size, size_check = struct.unpack("<QI", content[:12])
            record, (check,) = content[12 : 12 + size], struct.unpack_from("<I", content, 12 + size)
            assert (size_check, check) == (masked_crc32c(content[:8]), masked_crc32c(record))
            parsed.append(Event.FromString(record))
            content = content[16 + size :]
        assert parsed[0].file_version == "brain.Event:2"
        scalars += [(event.step, value.tag, value.simple_value) for event in parsed for value in event.summary.value]
    return scalars


def test_a_report_is_a_line_of_strict_json(run):
    run.metrics.write({"steps": np.int64(8), "loss": math.nan, "by": {"é": np.float32(0.5)}, "all": np.array([np.inf])})
    expected = {"steps": 8, "loss": None, "by": {"é": 0.5}, "all": [None]}
    assert json.loads((run.path / "metrics.jsonl").read_text(), parse_constant=pytest.fail) == expected
    assert read_metrics(run.path) == read_metrics(run.path / "metrics.jsonl") == [expected]


def test_tensorboard_gets_every_number(run):
    run.metrics.write({"steps": 0, "return": -1.5, "phase": "easy", "loss": math.nan, "eval": {"é" * 99: 3}})
    run.metrics.write({"steps": 2**40, "huge": -1e300})
    assert events(run) == [(0, "return", -1.5), (0, "eval/" + "é" * 99, 3), (2**40, "huge", -math.inf)]


def test_a_rewind_cuts_both_back_and_keeps_the_rest_aside(run):
    for step in (100, 200, 300):
        run.metrics.write({"steps": step, "x": 1})
    aside = run.rewind(200)
    run.metrics.write({"steps": 300, "x": 2})
    assert events(run) == [(100, "x", 1), (200, "x", 1), (300, "x", 2)]
    assert [row["x"] for row in read_metrics(run.path)] == [1, 1, 2]
    assert read_metrics(aside) == [{"steps": 300, "x": 1}]
    run.rewind(199)
    assert events(run) == [(100, "x", 1)]


@pytest.mark.parametrize("rewind", [False, True])
def test_a_half_written_report_is_ignored_then_dropped(run, rewind):
    for step in (1, 2):
        run.metrics.write({"steps": step, "x": step})
    run.close()
    for path in [run.path / "metrics.jsonl", *(run.path.glob("tensorboard/*") if rewind else [])]:
        path.write_bytes(path.read_bytes()[:-3])
    assert read_metrics(run.path) == [{"steps": 1, "x": 1}]
    with RunFolder.open(run.path, write=True) as resumed:
        if rewind:
            resumed.rewind(2)
        resumed.metrics.write({"steps": 3, "x": 3})
    assert [row["steps"] for row in read_metrics(run.path)] == [1, 3]
    assert [step for step, _, _ in events(run)] == ([1, 3] if rewind else [1, 2, 3])


def test_a_damaged_line_is_named_and_a_rewind_removes_it(run):
    assert read_metrics(run.path) == []
    (run.path / "metrics.jsonl").write_bytes(b'{"steps": 1}\n\0\0\xff\n{"steps": 2}\n')
    with pytest.raises(StorageError, match="line 2 is not a report"):
        read_metrics(run.path)
    run.rewind(2)
    assert read_metrics(run.path) == [{"steps": 1}, {"steps": 2}]
    with pytest.raises(UsageError, match="There is no run or metrics file"):
        read_metrics(run.path / "missing")
