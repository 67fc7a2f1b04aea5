import runpy
from pathlib import Path

import numpy as np
import pytest

import rollick
from rollick.envs.compiled import as_python

pytestmark = pytest.mark.heavy

EXAMPLE = str(Path(__file__).parents[3] / "examples" / "compiled_world.py")


def test_following_the_apple_catches_it():
    env, caught = as_python(runpy.run_path(EXAMPLE)["orchard"], "rgb_array"), 0
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        for step in range(16):
            observation, reward, terminated, *_ = env.step(1 + int(np.sign(observation[1] - observation[0])))
            assert terminated == (step == 15)
        caught += reward
    assert caught >= 18
    assert env.render().shape == (280, 480, 3)


def test_the_example_trains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert isinstance(runpy.run_path(EXAMPLE, run_name="__main__")["trainer"], rollick.Trainer)
