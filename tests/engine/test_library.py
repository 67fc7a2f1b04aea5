"""The kernels' cache, and the same kernels on other processors."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rollick.engine.kernels import library

pytestmark = pytest.mark.heavy

SCRIPT = """
import sys, torch
from rollick.engine import Adam, Engine, compile_kernels
compile_kernels(print)
weight = torch.nn.Parameter(torch.ones(3))
optimizer = Adam([weight], 0.1)
print(Engine("tape").record(lambda _: {"norm": optimizer.minimize(weight[0] * 2)}, {})()["norm"])
print("torch._dynamo" in sys.modules)
"""


def output_of(*arguments, **variables):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


def test_a_later_process_compiles_nothing_and_imports_no_dynamo():
    library.compile_kernels()
    assert output_of("-c", SCRIPT) == ["2.0", "False"]


def test_with_nowhere_to_write_it_compiles_says_so_and_works(tmp_path):
    (tmp_path / "file").touch()
    announcement, *rest = output_of("-c", SCRIPT, NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"))
    assert announcement.startswith("Compiling")
    assert rest == ["2.0", "False"]


def test_a_read_only_install_keeps_its_kernels_with_the_user_and_damage_is_noticed(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    (tmp_path / "__pycache__").touch()
    paths = library.cache_paths(tmp_path)
    library.write(paths, b"machine code")
    assert library.read(paths) == b"machine code"
    (kept,) = (tmp_path / "user" / "rollick").iterdir()
    kept.write_bytes(kept.read_bytes()[:-1])
    assert library.read(paths) is None


def test_editing_any_source_of_the_kernels_changes_their_name(tmp_path):
    for source in Path(library.__file__).parent.glob("*.py"):
        shutil.copy(source, tmp_path)
    names = [library.cache_paths(tmp_path)[0].name]
    for source in tmp_path.glob("*.py"):
        source.write_text(source.read_text() + "#")
        names.append(library.cache_paths(tmp_path)[0].name)
    assert len(set(names)) == len(names) > 2


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="These are x86 processors.")
@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx,+avx2,+fma"), ("generic", "")])
def test_the_kernels_hold_with_narrower_vectors(name, features, tmp_path):
    parts = ("kernels", "tape", "convolutions", "optimizers")
    tests = [str(Path(__file__).with_name(f"test_{each}.py")) for each in parts]
    output_of(
        "-m", "pytest", "-q", *tests, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features, NUMBA_CACHE_DIR=str(tmp_path)
    )
