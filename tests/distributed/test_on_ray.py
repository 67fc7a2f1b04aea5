"""Real Ray clusters, each in a network namespace that has only loopback."""

import csv
import importlib.util
import json

import pytest
from support.isolation import in_isolation, obstacle

from rollick.settings import dump_yaml, read_config

pytestmark = pytest.mark.skipif(importlib.util.find_spec("ray") is None, reason="Ray is not installed.")

CUE = {"env": "support.toys:Cue", "net_arch": [16], "n_envs": 4, "n_steps": 16, "n_epochs": 2, "steps": 2048}


def python(folder, *arguments):
    if reason := obstacle():
        pytest.skip(reason)
    done = in_isolation(*arguments, cwd=folder, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return done.stdout


def scene(name, folder):
    return json.loads(python(folder, "-m", "support.ray_scenes", name).splitlines()[-1])


def search(folder, *options, **section):
    config = CUE | {"learning_rate": 0, "eval_episodes": 30, "search": {"seeds": 1, "jobs": 1} | section}
    (folder / "cue.yaml").write_text(dump_yaml(config))
    python(folder, "-m", "rollick", "tune", "cue.yaml", "--ray", "local", "--out", "out", *options)
    with (folder / "out/trials.csv").open() as file:
        return {int(row["trial"]): row for row in csv.DictReader(file)}


def test_a_run_on_two_nodes_outlives_one_and_learns(tmp_path):
    found = scene("lose_a_node", tmp_path)
    assert found["nodes"] == 2
    assert [report["collectors/live"] for report in found["reports"]] == [2, 1, 2]
    before, _, after = found["reports"]
    assert after["collectors/replaced"] == 1
    assert before["mean_return"] < 0.6 < 0.9 < after["mean_return"]


def test_a_wrong_address_is_refused_with_its_cause(tmp_path):
    closed, silent, malformed = scene("wrong_addresses", tmp_path)
    assert "Connection refused" in closed
    assert "timed out" in silent
    assert "HOST:PORT" in malformed


@pytest.mark.slow
def test_a_local_cluster_trains_resumes_and_listens_only_on_loopback(tmp_path):
    found = scene("local_cluster", tmp_path)
    assert (found["exact"], found["score"]) == (True, 1)
    assert {address.removeprefix("::ffff:") for address in found["listening"]} <= {"127.0.0.1", "::1"}


@pytest.mark.slow
def test_a_local_cluster_stays_private_when_ray_was_imported_first(tmp_path):
    found = scene("imported_first", tmp_path)
    assert found["token"]
    assert {address.removeprefix("::ffff:") for address in found["listening"]} <= {"127.0.0.1", "::1"}


@pytest.mark.slow
def test_an_environments_error_comes_back_with_its_traceback(tmp_path):
    found = scene("failing_environment", tmp_path)
    assert "copy 2" in found["error"]
    assert "in break_down" in found["cause"]


@pytest.mark.slow
def test_asha_stops_a_bad_trial_and_outlives_a_failing_one(tmp_path):
    space = {"learning_rate": {"grid": [1e-2, 0]}, "env_kwargs.offset": {"grid": [0, "far"]}}
    trials = search(tmp_path, space=space)
    assert [trials[number]["state"] for number in range(5)] == ["complete", "complete", "failed", "stopped", "failed"]
    assert "far" in trials[2]["error"]
    assert read_config(tmp_path / "out/best.yaml")["learning_rate"] == 1e-2


@pytest.mark.slow
def test_in_a_population_the_worst_takes_over_the_best_ones_run(tmp_path):
    space = {"learning_rate": {"log_uniform": [5e-3, 2e-2]}, "net_arch": {"choice": [[24]]}}
    trials = search(tmp_path, "--scheduler", "pbt", space=space, trials=1)
    # The first cannot learn, as its rate is 0, and has another network.
    assert [float(trials[number]["score"]) for number in (0, 1)] == [1, 1]
    config = read_config(tmp_path / "out/trials/0/seed-1000/config.yaml")
    assert config["net_arch"] == [24]
    assert config["learning_rate"] == float(trials[0]["learning_rate"]) > 0


@pytest.mark.slow
def test_the_trainable_serves_a_tuner_of_ones_own(tmp_path):
    assert scene("own_tuner", tmp_path) == {"config": {"learning_rate": 1e-2}, "steps": 2048, "action": 2}
