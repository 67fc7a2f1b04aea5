import json

import pytest
from support.runs import assert_resumes_exactly, assert_same, command
from support.tools import QUICK, quick_run, read_csv
from support.toys import Constant

import rollick
from rollick.runs import read_metrics

pytestmark = pytest.mark.heavy

SETS = {
    "long": {"env_kwargs": {"length": 9}, "episodes": 3},
    "cut": {"max_episode_steps": 2},
    "fresh": "support.toys:Constant",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    kept = {"eval_every": 16, "checkpoint_every": 16, "keep_checkpoints": 0}
    out = tmp_path_factory.mktemp("sets") / "run"
    return quick_run(out, "support.toys:Constant", 64, env_kwargs={"reward": -2.0}, eval_sets=SETS, **kept)


@pytest.fixture(scope="module")
def cue(tmp_path_factory):
    kept = {"checkpoint_every": 256, "keep_checkpoints": 0, "learning_rate": 0.01}
    return quick_run(tmp_path_factory.mktemp("cue") / "run", "support.toys:Cue", 1024, **kept)


def evaluated(*arguments):
    code, out, err = command("evaluate", *arguments, "--json")
    assert code == 0, err
    return json.loads(out)


def test_a_set_takes_the_runs_arguments_under_its_own_unless_it_names_an_environment(run):
    reports = read_metrics(run)
    assert len(reports) == 4
    for report in reports:
        returns = [report[f"eval/{name}mean_return"] for name in ("", "long/", "cut/", "fresh/")]
        assert returns == [-10, -18, -4, 5]
        assert [report[f"eval/long/{name}"] for name in ("mean_length", "return_low", "return_high")] == [9, -18, -18]
    evaluation = rollick.evaluate(run)
    assert [each.episodes for each in (evaluation, *evaluation.sets.values())] == [10, 3, 10, 10]


def test_sets_change_nothing_in_training_and_resume_exactly(tmp_path):
    sets = {"eval_sets": {"short": {"max_episode_steps": 9}}, "eval_every": 32, "eval_deterministic": False}
    assert_resumes_exactly(tmp_path, "CartPole-v1", steps=96, **QUICK, **sets)
    plain = quick_run(tmp_path / "plain", "CartPole-v1", 96)
    assert_same(rollick.load(plain).state_dict(), rollick.load(tmp_path / "run").state_dict())


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ({"odd": "CartPole-v1"}, "In the evaluation set 'odd': agent observes"),
        ({"odd": {"env_kwargs": {"lenght": 1}}}, "In the evaluation set 'odd': .*lenght"),
        ({"odd": {"env_kwarg": {}}}, "env_kwargs"),
        ({"default": {}}, "Choose another"),
    ],
)
def test_a_set_that_cannot_work_is_refused_at_the_start(sets, message):
    with pytest.raises(rollick.UsageError, match=message):
        rollick.Trainer(Constant, eval_sets=sets, **QUICK)


def test_every_nth_checkpoint_is_swept_over_the_sets_up_to_the_latest(run, tmp_path):
    code, out, _ = command("evaluate", run, "--checkpoints", 2, "--out", tmp_path / "sweep.csv")
    rows = [(row["steps"], row["set"], float(row["mean_return"])) for row in read_csv(tmp_path / "sweep.csv")]
    returns = {"default": -10, "long": -18, "cut": -4, "fresh": 5}
    assert rows == [(steps, *pair) for steps in ("32", "64") for pair in returns.items()]
    assert (code, out.count("\n")) == (0, 9)


def test_a_sweep_gives_what_each_checkpoint_gives_alone(cue):
    options = ("--episodes", 60, "--sample")
    rows = evaluated(cue, "--checkpoints", "all", *options)["checkpoints"]
    alone = [evaluated(cue, "--checkpoint", row["steps"], *options)["success_rate"] for row in rows]
    assert [row["success_rate"] for row in rows] == alone
    assert alone[0] < alone[-1]


def test_arguments_and_sets_can_be_changed_afterwards(run):
    assert evaluated(run, "env_kwargs.length=3", "--eval-set", "default")["mean_return"] == -6
    assert evaluated(run, "eval_sets.new.env_kwargs.reward=7", "--eval-set", "new")["mean_return"] == 35


def test_another_environment_gets_none_of_the_runs_arguments(tmp_path):
    run = quick_run(tmp_path / "run", "CartPole-v1", env_kwargs={"sutton_barto_reward": True})
    assert evaluated(run)["mean_return"] == -1
    other = evaluated(run, "--env", "rollick/CartPole-v1")
    assert other["mean_return"] == other["mean_length"]


def test_episodes_histograms_and_the_trace_agree(cue, tmp_path):
    files = ("--out", tmp_path / "episodes.csv", "--trace", tmp_path / "trace.csv")
    result = evaluated(cue, "--episodes", 30, "--actions", "env_kwargs.delay=2", *files)
    episodes, trace = read_csv(tmp_path / "episodes.csv"), read_csv(tmp_path / "trace.csv")
    assert [(row["episode"], row["step"]) for row in trace] == [(str(e), str(s)) for e in range(30) for s in range(3)]
    for episode, first, last in zip(episodes, trace[::3], trace[2::3], strict=True):
        won = float(first[f"observation[{last['action']}]"])
        assert float(episode["return"]) == float(episode["success"]) == float(last["reward"]) == won
        assert (first["terminated"], last["terminated"]) == ("False", "True")
    taken = [row["action"] for row in trace]
    assert result["actions"] == {"agent": {"action": {action: taken.count(action) for action in "012"}}}


def test_a_trace_pays_the_loser_on_its_own_last_move(tmp_path):
    run = quick_run(tmp_path / "run", "rollick/ConnectFour-v0")
    evaluated(run, "--episodes", 1, "--sample", "--trace", tmp_path / "trace.jsonl")
    rows = sorted(map(json.loads, (tmp_path / "trace.jsonl").read_text().splitlines()), key=lambda row: row["step"])
    assert [row["reward"] for row in rows] == [0] * (len(rows) - 2) + [-1, 1]


def test_continuous_actions_are_counted_in_ranges_of_their_own_units(tmp_path):
    run = quick_run(tmp_path / "run", "support.toys:Thermostat")
    counts = evaluated(run, "--actions")["actions"]["agent"]["action[0]"]
    assert list(counts)[::9] == ["200 to 220", "380 to 400"]
    assert counts["280 to 300"] + counts["300 to 320"] == 10  # an untrained policy stays in the middle


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--eval-set", "lung"], "Did you mean 'long'"),
        (["--checkpoints", "0"], "every Nth"),
        (["--checkpoints", "all", "--actions"], "does not combine"),
        (["--out", "x.txt"], ".csv or .json"),
        (["--trace", "x.json"], ".csv or .jsonl"),
        (["--episodes", "0", "--trace", "x.csv"], "at least one episode"),
        (["env_kwarg.length=3"], "env_kwargs"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(run, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    code, out, err = command("evaluate", run, *arguments)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not list(tmp_path.iterdir())


def test_what_an_evaluation_cannot_use_is_refused_with_the_reason(tmp_path):
    with rollick.Trainer("CartPole-v1", out=tmp_path, engine="eager") as trainer:
        trainer.save()
    with pytest.raises(rollick.UsageError, match="learning_rate belongs to training"):
        rollick.evaluate(tmp_path, learning_rate=1)
    with pytest.raises(rollick.UsageError, match="checkpoint is chosen from a run folder"):
        rollick.evaluate(trainer.policy, "CartPole-v1", checkpoint="best")
