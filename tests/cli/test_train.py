import json
import re
import shutil
import subprocess
import sys

import pytest
from support.runs import assert_same, command

import rollick

QUICK = ("n_steps=16", "n_epochs=1")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_first_command_of_the_readme_solves_cartpole_on_the_tape():
    code, out, err = command("train", "CartPole-v1")
    assert code == 0
    for line in (
        "ppo, as steps are cheap",
        "actor 4-64-64-2 tanh",
        "9,155 parameters",
        "rollouts of 16 x 64",
        "minibatches of 256",
        "tape, 1 thread",
    ):
        assert line in err
    assert "\x1b" not in err
    assert "It has stopped improving." in out
    assert "The run is in runs/ppo-CartPole-v1-1" in out
    _, out, _ = command("evaluate", "runs/ppo-CartPole-v1-1", "--episodes", 100, "--json")
    result = json.loads(out)
    assert result["episodes"] == 100
    assert result["mean_return"] >= 495


def test_the_command_line_a_file_and_python_give_the_same_run(tmp_path):
    command("train", "Acrobot-v1", "--steps", "5e2", "--seed", 3, "--out", "shell", "learning_rate=1e-3", *QUICK)
    (tmp_path / "é x.toml").write_text('env = "Acrobot-v1"\nsteps = 500\nseed = 3\nlearning_rate = 1e-3\n')
    command("train", "é x.toml", "--out", "file", *QUICK)
    with rollick.Trainer("Acrobot-v1", steps=500, seed=3, learning_rate=1e-3, n_steps=16, n_epochs=1) as trainer:
        trainer.train()
    for run in ("shell", "file"):
        assert_same(rollick.load(run).state_dict(), trainer.policy.state_dict())


def test_resume_goes_on_and_says_when_there_is_nothing_to_do():
    command("train", "CartPole-v1", "--steps", 256, "--out", "run", *QUICK)
    assert "give a larger --steps" in command("resume", "run")[2]
    code, out, err = command("resume", "run", "--steps", 512, "ent_coef=0.1")
    assert code == 0
    assert "resumed at step 256: exact" in err
    assert "Trained 512 steps" in out
    assert "reached episodes=1 already" in command("resume", "run", "--steps", 9999, "episodes=1")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "CartPol-v1"], "CartPole-v1"),
        (["train", "CartPole-v1", "--algo", "pp0"], "Did you mean 'ppo'"),
        (["train", "CartPole-v1", "num_envs=4"], "Did you mean 'n_envs'"),
        (["train", "CartPole-v1", "--steps", "many"], "'steps'"),
        (["train", "CartPole-v1", "--seed", "1", "seed=2"], "given twice"),
        (["train", "CartPole-v1", "env=Acrobot-v1"], "given twice"),
        (["tune", "CartPole-v1", "--trials", "2", "search.trials=3"], "given twice"),
        (["train", "CartPole-v1", "--seeds", "1-2", "seed=3"], "--seeds does not combine"),
        (["train", "CartPole-v1", "--learning-rate", "0.1"], "write learning_rate=VALUE"),
        (["train", "CartPole-v1", "--stesp=5"], "Did you mean --steps?"),
        (["record", "CartPole-v1", "env=Acrobot-v1", "--out", "demos"], "given twice"),
        (["arena", "rollick/TicTacToe-v0", "random", "random", "trust=true"], "Unknown setting 'trust'"),
        (["train", "CartPole-v1", "out=here"], "--out"),
        (["train", "CartPole-v1", "--resume"], "--out"),
        (["train", "CartPole-v1", "--time", "1s", "--no-preset", "gamma=linear(0.9, 1)"], "schedule_steps"),
        (["train", "CartPole-v1", "callbacks=[{name: export, evry: 9}]"], "Did you mean 'every'"),
        (["train", "CartPole-v1", "callbacks=[{name: video, every: soon}]"], "'every'"),
        (["train", "CartPole-v1", "callbacks=[{name: video, format: avi}]"], "'format'"),
        (["train", "CartPole-v1", "callbacks=[{name: log_episodes, onein: 9}]"], "Did you mean 'one_in'"),
        (["train", "missing.yaml"], "Cannot read missing.yaml"),
        (["train", "CartPole-v1", "[bold]x\x1b[2J=1"], r"[bold]x\x1b[2J"),
        (["train"], "Name an environment"),
        (["resume", "nowhere"], "nowhere is not a run"),
        (["evaluate", "nowhere"], "nowhere is not a run"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_folder(tmp_path, arguments, message):
    code, out, err = command(*arguments)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not list(tmp_path.iterdir())


def test_the_config_of_someone_elses_run_needs_trust():
    command("train", "CartPole-v1", "--steps", 128, "--out", "own", *QUICK)
    shutil.copytree("own", "theirs")
    assert command("train", "own/config.yaml")[0] == 0
    code, _, err = command("train", "theirs/config.yaml")
    assert (code, "--trust" in err) == (2, True)
    assert command("train", "theirs/config.yaml", "--trust")[0] == 0
    # Each of these gets past the question of trust, to a mistake that is quick to find.
    for arguments in (["check"], ["tune"], ["watch", "--untrained", "--out", "clip.gif"]):
        assert "--trust" in command(*arguments, "theirs/config.yaml", "gama=1")[2]
        assert "Did you mean 'gamma'" in command(*arguments, "theirs/config.yaml", "gama=1", "--trust")[2]
    assert "rollick resume" in command("train", "own")[2]


def test_the_last_lines_give_each_learners_return():
    policies = "policies={one: {seats: player_1}, two: {seats: player_2}}"
    _, out, _ = command("train", "rollick/TicTacToe-v0", "--no-preset", "--steps", 1, "engine=eager", policies, *QUICK)
    one, two = re.search(r"each learner: one (\S+), two (\S+)\.\n", out).groups()
    assert float(one) == -float(two)


def test_check_reports_findings_and_the_engine():
    code, out, _ = command("check", "CartPole-v1")
    assert code == 0
    assert "restored exactly" in out
    assert "tape, 1 thread" in out


def test_a_terminal_gets_a_bar(monkeypatch):
    monkeypatch.setattr("rollick.cli.progress._is_terminal", lambda: True)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    _, _, err = command("train", "CartPole-v1", "--steps", 2000, *QUICK)
    assert "━" in err
    assert "2,000 steps  return" in err


def test_help_imports_nothing_heavy():
    script = "import sys, rollick.cli as c; c.make_app(); print({'torch', 'numpy', 'pydantic'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
