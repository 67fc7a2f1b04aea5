"""Nothing that was learned from a wrong tape stands, in the trainer or in its folder."""

import os

import gymnasium
import pytest
from support.runs import assert_same
from torch import nn

import rollick
from rollick.engine import RecordingRefused
from rollick.runs import read_metrics

SMALL = {"preset": False, "net_arch": [8], "n_envs": 1, "report_every": 64, "steps": 320}
PPO = {"algo": "ppo", "n_steps": 64, "n_epochs": 1, **SMALL}
DQN = {"algo": "dqn", "learning_starts": 32, "train_freq": 16, **SMALL}
STATE = {"gain": 1.0}


class Hidden(nn.Module):
    """Its gain is where no fingerprint looks."""

    def forward(self, x):
        return x * float(os.getenv("GAIN"))


class Visible(nn.Module):
    def forward(self, x):
        return x * STATE["gain"]


@pytest.fixture(autouse=True)
def plain_gains(monkeypatch):
    monkeypatch.setenv("GAIN", "1")
    monkeypatch.setitem(STATE, "gain", 1.0)


def spoil(trainer, at):
    for report in trainer.iterate():
        if report.steps == at:
            os.environ["GAIN"] = "-3"


def assert_close(found, expected):
    for name, value in expected.items():
        assert found[name] == pytest.approx(value, abs=1e-5), name


def eager_weights(settings, at):
    os.environ["GAIN"] = "1"
    with rollick.Trainer("CartPole-v1", encoder=Hidden, engine="eager", **settings) as trainer:
        spoil(trainer, at)
        return trainer.policy.state_dict()


@pytest.mark.parametrize("settings", [PPO, DQN], ids=["ppo", "dqn"])
def test_the_end_of_a_run_is_checked_and_what_a_stale_tape_taught_is_learned_again(settings):
    with rollick.Trainer("CartPole-v1", encoder=Hidden, **settings) as trainer:
        policy = trainer.policy
        with pytest.warns(RuntimeWarning) as heard:
            spoil(trainer, 128)
        assert "eagerly from step 128" in str(heard[-1].message)
        assert trainer.steps == 320 and trainer.policy is policy
    assert_close(policy.state_dict(), eager_weights(settings, 128))


def test_no_checkpoint_or_line_of_metrics_comes_from_a_stale_tape(tmp_path):
    trainer = rollick.Trainer("CartPole-v1", encoder=Hidden, out=tmp_path / "run", checkpoint_every=192, **PPO)
    with trainer, pytest.warns(RuntimeWarning) as heard:
        spoil(trainer, 192)
    assert "eagerly from step 192" in str(heard[-1].message)
    assert [row["steps"] for row in read_metrics(trainer.path)] == [64, 128, 192, 256, 320]
    with rollick.Trainer.resume(trainer.path, encoder=Hidden) as resumed:
        assert_close(resumed.policy.state_dict(), eager_weights(PPO, 192))


@pytest.mark.parametrize("ending", ["save", "close"])
def test_a_run_that_is_broken_off_keeps_only_what_a_check_covers(tmp_path, ending):
    with rollick.Trainer("CartPole-v1", encoder=Hidden, out=tmp_path / "run", **PPO) as trainer:
        reports = trainer.iterate()
        next(reports), next(reports)
        good, os.environ["GAIN"] = trainer.policy.state_dict(), "-3"
        next(reports)
        with pytest.warns(RuntimeWarning):
            getattr(trainer, ending)()
    with rollick.Trainer.resume(trainer.path, encoder=Hidden) as resumed:
        assert resumed.steps == 128
        assert_same(resumed.policy.state_dict(), good)


def test_where_the_tape_is_demanded_a_stale_one_is_an_error_and_is_not_saved(tmp_path):
    trainer = rollick.Trainer("CartPole-v1", encoder=Hidden, out=tmp_path / "run", engine="tape", **PPO)
    with pytest.warns(RuntimeWarning), pytest.raises(RecordingRefused), trainer:
        spoil(trainer, 128)
    assert trainer.folder.checkpoints.steps() == [128]


class Meddling(gymnasium.Wrapper):
    def step(self, action):
        STATE["gain"] = -3.0
        return super().step(action)


def test_a_tape_that_the_environment_outdates_between_two_reports_is_not_learned_from():
    def weights(engine):
        with rollick.Trainer(
            lambda: Meddling(gymnasium.make("CartPole-v1")), encoder=Visible, engine=engine, **PPO
        ) as trainer:
            STATE["gain"] = 1.0
            trainer.train(64)
            return trainer.policy.state_dict()

    with pytest.warns(RuntimeWarning) as heard:
        found = weights("auto")
    assert "eagerly from step 0" in str(heard[-1].message)
    assert_close(found, weights("eager"))


def test_what_a_callback_changes_on_hearing_of_episodes_reaches_the_next_update():
    class Anneal(rollick.Callback):
        def on_episodes(self, trainer, episodes):
            STATE["gain"] *= -2

    def weights(engine):
        STATE["gain"] = 1.0
        with rollick.Trainer("CartPole-v1", encoder=Visible, callbacks=[Anneal()], engine=engine, **PPO) as trainer:
            trainer.train(128)
            return trainer.policy.state_dict()

    assert_close(weights("tape"), weights("eager"))
