import runpy
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from support.tools import QUICK, quick_run

import rollick
from rollick.runs import read_metrics

TRACKER = Path(__file__).parents[2] / "examples" / "own_tracker.py"


def test_a_file_gets_plain_lines_for_each_call_of_train(capsys):
    with rollick.Trainer("CartPole-v1", callbacks=["progress"], report_every=16, **QUICK) as trainer:
        trainer.train(32)
        trainer.train(64)
    assert [line[:4] for line in capsys.readouterr().err.split("\n")] == [" 50%", "100%", " 75%", "100%", ""]


def test_a_terminal_gets_a_bar_and_its_own_output_back(capsys, monkeypatch):
    monkeypatch.setattr(stderr := sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    quick_run(None, "CartPole-v1", 32, callbacks=["progress"], report_every=16)
    assert sys.stderr is stderr
    assert "━" in capsys.readouterr().err


def test_in_a_notebook_one_output_is_updated_in_place(monkeypatch):
    made, updates = [], []

    def display(data, raw, display_id):
        made.append(data)
        return SimpleNamespace(update=lambda data, raw: updates.append(data))

    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None)))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    quick_run(None, "CartPole-v1", 64, callbacks=["progress"], report_every=16)
    assert (len(made), len(updates)) == (1, 3)
    assert '<progress value="1.000">' in updates[-1]["text/html"]
    assert updates[-1]["text/plain"].startswith("64 steps")


def test_the_example_tracker_gets_every_report_once_even_after_going_back(tmp_path):
    callbacks = [{"name": f"{TRACKER}:Tracker", "path": str(tmp_path / "metrics.db")}]
    run = quick_run(tmp_path / "run", "CartPole-v1", 48, callbacks=callbacks, report_every=16, checkpoint_every=16)
    with rollick.Trainer.resume(run, 16) as trainer:
        trainer.train(48)
    with closing(sqlite3.connect(tmp_path / "metrics.db")) as database:
        rows = database.execute("select steps, value from metrics where name = 'entropy'").fetchall()
    assert rows == [(report["steps"], report["entropy"]) for report in read_metrics(run)]


def test_the_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(TRACKER))["main"](256)
    assert (tmp_path / "metrics.db").stat().st_size
