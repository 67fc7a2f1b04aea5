import pytest

from rollick.runs import RunFolder


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ROLLICK_HOME", str(tmp_path / "home"))


@pytest.fixture
def run(tmp_path, own_home):
    with RunFolder.create(tmp_path / "run", "toy") as folder:
        yield folder
