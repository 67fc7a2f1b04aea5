import gc
import subprocess
import sys

import pytest

from rollick import startup

# Each takes from a twentieth of a second to over one. Numba's `arraymath` comes with all that it needs to compile.
SLOW = ["scipy.special", "scipy.linalg", "numba.np.arraymath", "torch._dynamo", "sympy", "pandas", "matplotlib", "ray"]
TRAIN = "rollick.Trainer('CartPole-v1', out='run{}').train(64)"
ACT = "rollick.load('run0').act(numpy.zeros(4))"


@pytest.mark.heavy
def test_training_and_acting_import_nothing_slow_once_compiled(tmp_path):
    def slow_imports(*statements):
        script = ";".join(["import sys, numpy, rollick", *statements, f"print({set(SLOW)} & {{*sys.modules}})"])
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip()

    slow_imports(TRAIN.format(0), ACT)
    assert slow_imports(ACT, TRAIN.format(1)) == "set()"


@pytest.mark.parametrize("enabled", [True, False])
def test_the_garbage_collector_rests_during_imports_and_is_left_as_it_was(monkeypatch, enabled):
    monkeypatch.delitem(sys.modules, "torch")
    gc.enable() if enabled else gc.disable()
    try:
        with pytest.raises(ImportError), startup.importing():
            assert not gc.isenabled()
            raise ImportError
        assert (gc.isenabled(), gc.get_freeze_count()) == (enabled, 0)
    finally:
        gc.enable()
