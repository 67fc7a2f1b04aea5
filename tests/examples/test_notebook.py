from pathlib import Path

import pytest

TOUR = Path(__file__).parents[2] / "examples" / "tour.ipynb"

INTERRUPTED = """
import signal

class Interrupt(rollick.Callback):
    def on_report(self, trainer, report):
        if report.steps == 128:
            signal.raise_signal(signal.SIGINT)

settings = dict(max_episode_steps=5, n_envs=2, n_steps=32, report_every=64, workers=1, callbacks=[Interrupt()])
with rollick.Trainer(Parking, "ppo", **settings) as trainer:
    try:
        trainer.train(256)
    except KeyboardInterrupt:
        stopped = trainer.steps
    assert (stopped, trainer.train(256).steps) == (128, 256)
assert policy.act([0.5, 0.0])[0] < 0 < policy.act([-0.5, 0.0])[0]
"""


def test_the_tour_runs_shows_its_results_and_survives_an_interrupt(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(TOUR, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(INTERRUPTED))
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    bar, curves, clip, *_ = (each.data["text/html"] for each in outputs if "text/html" in each.get("data", ()))
    assert '<progress value="1.000">' in bar
    assert "<polyline" in bar
    assert "data:image/png" in curves
    assert "data:image/gif" in clip
