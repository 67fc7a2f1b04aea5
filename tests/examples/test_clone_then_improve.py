import runpy
from pathlib import Path


def test_ppo_improves_on_the_clone_of_a_clumsy_controller():
    returns = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "clone_then_improve.py"))["main"]()
    assert returns["cloned"] > 0.7 * returns["recorded"]
    assert returns["improved"] > 1.5 * returns["cloned"]
