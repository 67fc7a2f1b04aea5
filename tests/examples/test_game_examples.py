import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]


def test_a_team_learns_to_beat_a_random_one(example):
    assert example("teams")(steps=60_000) > 0.75


def test_the_ladder_is_climbed(example):
    assert example("ladder")(steps=60_000)[0] == "after random"


def test_a_manager_learns_over_a_pretrained_worker(example):
    assert example("hierarchy")(steps=10_000) > 0.8
