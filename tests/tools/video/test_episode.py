import json
import re

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.runs import command
from support.tools import quick_run, read_csv

import rollick

NAMES = {"observation_names": ["hour", "$price$"], "action_names": ["sell", "hold", "buy"]}


class Market(gymnasium.Env):
    """Three steps. It reuses one `info`, which a reset empties, and only its last step has a profit."""

    observation_space, action_space = spaces.Box(0, 30, (2,)), spaces.Discrete(3, start=-1)

    def __init__(self):
        self.info = {}

    def reset(self, *, seed=None, options=None):
        self.time = 0
        self.info.clear()
        return np.float32([0, 0]), self.info

    def step(self, action):
        self.time += 1
        self.info |= {"day": "=monday", "stock": {"left": np.int64(9 - self.time)}, "scan": np.zeros(99)}
        self.info |= {"profit": 7.5} if self.time == 3 else {}
        return np.float32([self.time, 10 * self.time]), 1.0, self.time == 3, False, self.info


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return quick_run(tmp_path_factory.mktemp("market") / "run", f"{__file__}:Market", algo="ppo", **NAMES)


def test_a_trace_has_the_users_names_and_each_steps_info(run, tmp_path):
    files = "--trace", tmp_path / "trace.csv", "--out", tmp_path / "episodes.csv"
    code, out, _ = command("evaluate", run, "--episodes", 1, "--json", "--actions", *files)
    rows = read_csv(tmp_path / "trace.csv")
    columns = ("observation.$price$", "info.day", "info.stock.left", "info.profit")
    assert [[row[key] for key in columns] for row in rows] == [
        ["0.0", "'=monday", "8", ""],
        ["10.0", "'=monday", "7", ""],
        ["20.0", "'=monday", "6", "7.5"],
    ]
    assert all(NAMES["action_names"][int(row["action"]) + 1] == row["action.name"] for row in rows)
    assert (code, json.loads(out)["info/profit"]) == (0, 7.5)
    assert list(json.loads(out)["actions"]["agent"]["action"]) == NAMES["action_names"]
    assert read_csv(tmp_path / "episodes.csv")[0]["info.profit"] == "7.5"


@pytest.mark.parametrize("changes", [{}, {"workers": 1}, {"env": lambda: gymnasium.vector.SyncVectorEnv([Market])}])
def test_an_evaluation_has_each_episodes_last_info(run, changes):
    infos = rollick.evaluate(run, episodes=2, **changes).infos
    assert [(info["day"], info["stock.left"], info["profit"]) for info in infos] == [("=monday", 6, 7.5)] * 2


def test_the_picture_of_an_episode_has_a_named_panel_for_each_value(run, tmp_path):
    pytest.importorskip("matplotlib")
    assert rollick.watch(run, tmp_path / "episode.svg").tolist() == [3]
    texts = re.findall(r"<!-- (.*?) -->", (tmp_path / "episode.svg").read_text())
    panels = ["sees: hour", "sees: $price$", "does: action", "earns: reward", "earns: so far", "info: stock.left"]
    assert [text for text in texts if text in panels] == panels
    assert {"sell", "buy", "Market: return 3"} < set(texts)
    with pytest.raises(rollick.UsageError, match="fps is for a video"):
        rollick.watch(run, tmp_path / "episode.png", fps=3)


def test_names_that_do_not_fit_are_refused(run):
    with pytest.raises(rollick.UsageError, match="1 different names, but observation has 2 numbers"):
        rollick.evaluate(run, observation_names=["hour", "hour"])
    with pytest.raises(rollick.UsageError, match="action has 3 choices"):
        rollick.evaluate(run, action_names=["lever"])
