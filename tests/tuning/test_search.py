"""Searches on this machine."""

import csv
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.runs import command

import rollick
from rollick.settings import dump_yaml, read_config
from rollick.tuning.plan import Scoring, make_plan
from rollick.tuning.search import _rehearse
from rollick.tuning.trial import Trial

pytest.importorskip("optuna")

from rollick.tuning.study import Study

CUE = {
    "env": "support.trials:Moody", "net_arch": [16], "n_envs": 4, "n_steps": 16, "n_epochs": 2, "steps": 2048,
    "learning_rate": 0, "eval_episodes": 30,
}  # fmt: skip


def config_file(folder, settings=CUE, **search):
    (folder / "cue.yaml").write_text(dump_yaml(settings | {"search": {"seeds": 1, "jobs": 1} | search}))
    return folder / "cue.yaml"


def table(folder):
    with (folder / "trials.csv").open() as file:
        return {int(row["trial"]): row for row in csv.DictReader(file)}


def open_study(folder, **search):
    return closing(Study(make_plan({"env": "CartPole-v1", "search": search}), folder, lambda line: None))


def test_a_search_stops_bad_trials_outlives_failing_ones_and_writes_a_config_that_learns(tmp_path):
    space = {"learning_rate": {"grid": [1e-2, 0]}, "env_kwargs.mood": {"grid": ["fine", "raise"]}}
    out = tmp_path / "odd ?name%20"
    code, printed, _ = command("tune", config_file(tmp_path, space=space), "--out", out)
    assert code == 0
    assert "Trial 1 is the best of 5, with 1." in printed
    trials = table(out)
    assert [trials[number]["state"] for number in range(5)] == ["complete", "complete", "failed", "stopped", "failed"]
    assert (trials[3]["trained_steps"], next(iter(trials))) == ("512", 1)
    assert "hung up" in trials[2]["error"]
    with rollick.Trainer.from_settings(read_config(out / "best.yaml")) as trainer:
        trainer.train()
        assert trainer.evaluate().mean_return == 1
    assert (out / "study.db").is_file()
    assert "adding --resume" in command("tune", tmp_path / "cue.yaml", "--out", out)[2]
    assert "n_epochs cannot change" in command("tune", tmp_path / "cue.yaml", "n_epochs=3", "--out", out, "--resume")[2]


@pytest.mark.slow
def test_a_killed_search_goes_on_from_its_trials_last_check_and_outlives_a_crash(tmp_path):
    settings = CUE | {"learning_rate": 1e-2, "env_kwargs": {"once": str(tmp_path / "killed")}}
    space = {"env_kwargs.mood": {"grid": ["kill", "crash", "fine"]}}
    arguments = ["tune", config_file(tmp_path, settings, space=space, scheduler="none"), "--out", tmp_path / "out"]
    # From here the test's own modules can be imported.
    assert subprocess.run([sys.executable, "-m", "rollick", *arguments], cwd=Path(__file__).parents[1]).returncode == -9
    assert read_config(tmp_path / "out/trials/1/trial.yaml")["check"] == 2
    assert command(*arguments, "--resume")[0] == 0
    trials = table(tmp_path / "out")
    assert [trials[number]["state"] for number in range(4)] == ["complete", "complete", "failed", "complete"]
    assert "status 7" in trials[2]["error"]
    killed, straight = (rollick.load(tmp_path / f"out/trials/{number}/seed-1000").state_dict() for number in (1, 3))
    assert all((killed[name] == straight[name]).all() for name in killed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["NoSuchWorld-v0"], "NoSuchWorld"), (["CartPole-v1", "search.metric=mean_lenght"], "Did you mean 'mean_length'")],
)
def test_what_would_fail_every_trial_is_refused_before_there_is_a_folder(tmp_path, arguments, message):
    code, _, complaint = command("tune", *arguments, "--out", tmp_path / "out")
    assert code == 2
    assert message in complaint
    assert not (tmp_path / "out").exists()


def test_a_study_that_is_opened_again_hands_out_its_unfinished_trials_and_then_new_ones(tmp_path):
    with open_study(tmp_path, trials=3) as study:
        first = [study.start() for _ in range(3)]
        study.finish(1, "It broke.")
    with open_study(tmp_path, trials=3) as study:
        *again, (number, values) = iter(study.start, None)
    assert again == [first[0], first[2]]
    assert number == 3
    assert values not in [values for _, values in first]


def test_early_stopping_compares_a_trial_with_the_first_which_itself_never_stops(tmp_path):
    with open_study(tmp_path, trials=3) as study:
        for _ in range(4):
            study.start()
        verdicts = {}
        for number, check, score in [(0, 1, 5), (1, 1, 4), (2, 1, 6), (2, 2, 9), (0, 2, 1)]:
            study.report(number, {"score": score, "check": check, "steps": check})
            verdicts[number] = study.is_hopeless(number)
        assert "trial 2 has passed 2 of 4 checks" in study.status()
    assert verdicts == {0: False, 1: True, 2: False}


def test_the_table_keeps_text_from_being_a_formula_and_numbers_as_numbers(tmp_path):
    space = {"env_kwargs.label": {"grid": ["=1+1"]}, "env_kwargs.wind": {"grid": [-0.5]}}
    with open_study(tmp_path, space=space) as study:
        study.start(), study.start()
        study.finish(1, "@SUM(A1)")
    row = table(tmp_path)[1]
    assert (row["env_kwargs.label"], row["env_kwargs.wind"], row["error"]) == ("'=1+1", "-0.5", "'@SUM(A1)")


def test_the_sampler_takes_the_first_trial_for_the_nearest_point_of_the_space(tmp_path):
    space = {"vf_coef": {"uniform": [0, 1]}, "max_grad_norm": {"uniform": [1, 2]}, "gamma": {"choice": [0.5, 0.97]}}
    with open_study(tmp_path, space=space | {"memory": {"choice": ["lstm", "gru"]}}) as study:
        assert study.start() == (0, {})
        assert study._study.trials[0].params == {"vf_coef": 0.5, "max_grad_norm": 1, "gamma": "0.97"}


@pytest.mark.slow
def test_the_sampler_closes_in_on_the_best_value(tmp_path):
    errors = []
    with open_study(tmp_path, trials=30, checks=1, space={"gamma": {"uniform": [0, 1]}}) as study:
        for number, values in iter(study.start, None):
            errors.append(abs(values.get("gamma", 1) - 0.8))
            study.report(number, {"score": -errors[-1], "check": 1, "steps": 1})
            study.finish(number)
    # Blind draws would be 0.34 away on average.
    assert sum(errors[-15:]) / 15 < 0.2


def test_a_trial_goes_on_from_a_copy_of_another_with_its_own_coefficients(tmp_path):
    scoring = Scoring(seeds=2, checks=2)
    with closing(Trial(tmp_path / "able", CUE | {"steps": 4096}, {"learning_rate": 1e-2}, scoring)) as able:
        assert able.advance() == {"score": 1, "check": 1, "steps": 2048, "done": False}
        able.copy_to(tmp_path / "copy")
    with closing(Trial(tmp_path / "heir", CUE | {"steps": 4096}, {}, scoring)) as heir:
        heir.replace_with(tmp_path / "copy")
        assert heir.advance() == {"score": 1, "check": 2, "steps": 4096, "done": True}
    for seed in (1000, 1001):
        before, after = (rollick.load(tmp_path / name / f"seed-{seed}").parameters() for name in ("able", "heir"))
        assert all((old == new).all() for old, new in zip(before, after, strict=True))


def test_a_callback_that_writes_to_its_trials_folder_is_not_refused():
    _rehearse(make_plan(CUE | {"callbacks": ["log_episodes"], "engine": "eager"}), False, print)
