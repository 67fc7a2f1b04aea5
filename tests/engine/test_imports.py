import importlib

import numpy as np

from rollick.engine import Engine

MODULE = """
calls = []
def register():
    calls.append(1)
register()
FACTOR = 3
"""


def test_a_module_that_is_first_imported_while_recording_does_not_stop_the_tape(tmp_path, monkeypatch):
    (tmp_path / "imported_late.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    scale = {"by": 1}

    def later(values):
        return values * scale["by"]

    def triple(batch):
        return {"y": later(batch["x"] * importlib.import_module("imported_late").FACTOR)}

    engine = Engine("tape")
    program = engine.record(triple, {"x": np.ones(2, np.float32)})
    assert program()["y"].tolist() == [3, 3]
    scale["by"] = 2
    engine.check()
    assert program()["y"].tolist() == [6, 6]
