import re
import shutil
from pathlib import Path

import pytest
from support.runs import command

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).parents[2]


def test_the_manuals_five_commands_beat_the_timer_on_the_test_days(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    pytest.importorskip("onnxruntime")
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "battery", tmp_path / "battery"))
    page = (ROOT / "docs" / "battery.md").read_text(encoding="utf-8")
    assert Path("battery.yaml").read_text() in page
    lines = re.findall(r"^rollick (.*)", page, re.MULTILINE)
    results = [command(*line.split()) for line in lines]
    assert [code for code, *_ in results] == [0] * 5
    assert "runs/battery is better than battery.py:timer" in results[1][1]
    assert all(Path(name).stat().st_size for name in ("day.png", "report.html", "battery.onnx"))
