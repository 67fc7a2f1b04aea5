import gc
import importlib
import sys
import weakref

import numpy as np
import pytest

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


_COPY = native.record("target source size")


@native.Kernel
def _copy(context):
    copy = native.record_at(context, _COPY, 0)
    native.copy_bytes(copy.target, copy.source, copy.size)
    return 0


def test_a_copy_of_any_size_moves_those_bytes_and_no_others():
    source = np.arange(1, 41, dtype=np.uint8)
    for size in range(40):
        target = np.zeros(50, np.uint8)
        _copy.bind(native.Records(_COPY, [{"target": target[5:], "source": source, "size": size}])).run()
        np.testing.assert_array_equal(target, np.pad(source[:size], (5, 45 - size)))


COMPILED = """
from rollick import native

@native.jit
def triple(x):
    return 3 * x

@native.Kernel
def seven(context):
    return 7
"""
DAMAGE = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "zeroed within": lambda content: content[:100] + bytes(len(content[100:-100])) + content[100:][-100:],
}


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_file_is_compiled_and_written_again(tmp_path, monkeypatch, ending, damage):
    (tmp_path / "cached_code.py").write_text(COMPILED)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    def hits():
        module = importlib.import_module("cached_code")
        assert (module.triple(2), module.seven.compiled.ctypes(0)) == (6, 7)
        del sys.modules["cached_code"]
        return module.triple.stats.cache_hits.total() + module.seven.compiled.cache_hits

    assert hits() == 0
    for path in tmp_path.rglob(f"*.{ending}"):
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [hits(), hits()] == [0, 2]


@pytest.mark.parametrize(
    "statement",
    [
        "import rollick.parts.used",
        "import math, rollick.parts.used as used",
        "from rollick.parts.used import SIZE",
        "from rollick.parts import (\n    used,\n)",
        "from .parts import used",
        "def early():\n    pass\nfrom rollick.parts import used\ndef late():\n    pass",
        "from rollick import between",
        "if True:\n    from rollick.parts import used",
    ],
)
def test_the_cache_key_follows_every_form_of_import(tmp_path, monkeypatch, statement):
    package = tmp_path / "rollick"
    (package / "parts").mkdir(parents=True)
    monkeypatch.setattr(native, "_PACKAGE", package)

    def key(used="", other=""):
        files = {"kernel": statement, "between": "from rollick.parts import used", "parts/used": used, "other": other}
        for name, text in (files | {"__init__": "", "parts/__init__": ""}).items():
            (package / f"{name}.py").write_text(text)
        native._read.cache_clear()
        return native._digest.__wrapped__(package / "kernel.py")

    assert key() == key(other="SIZE = 1") != key(used="SIZE = 1")
