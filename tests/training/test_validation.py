import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.runs import assert_same

import rollick
from rollick.training.validation import is_clearly_above

QUICK = {"algo": "ppo", "n_steps": 200, "n_epochs": 2, "learning_rate": 0.01, "net_arch": [], "eval_episodes": 4}


class Lever(gymnasium.Env):
    """Pays `prize` for pulling, five times."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, prize=1.0):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.zeros(1, np.float32), self.prize * action, self.time == 5, False, {}


class Sabotage(rollick.Callback):
    """Turns the policy round at step 3,000."""

    every = 3000

    def on_interval(self, trainer):
        if trainer.steps == 3000:
            with torch.no_grad():
                trainer.policy.head.output.bias.copy_(torch.tensor([20.0, -20.0]))


def test_one_odd_episode_is_no_clear_difference():
    usual = np.full(10, 500.0)
    assert not is_clearly_above(usual, np.array([500.0] * 9 + [20]))
    assert is_clearly_above(usual, np.array([500.0] * 7 + [20] * 3))
    assert is_clearly_above(usual, usual - 1)
    assert not is_clearly_above(usual, usual - 1, margin=2)


def test_a_run_with_no_budget_ends_once_it_has_stopped_improving():
    with rollick.Trainer(Lever, patience=3000, **QUICK) as trainer:
        reports = trainer.iterate()
        assert trainer.describe()["Run"][1] == "ends when it stops improving, or after 0:01:00 of training"
        list(reports)
        # It is perfect at the first evaluation, at step 2,000, and they come at most 15% and a rollout apart.
        assert 5000 <= trainer.steps <= 5950
        assert trainer.train(steps=8000).steps == 8000


def test_a_run_that_has_found_nothing_goes_on():
    class Enough(rollick.Callback):
        every = 10_000

        def on_interval(self, trainer):
            trainer.stop()

    with rollick.Trainer(Lever, patience=1000, env_kwargs={"prize": 0}, callbacks=[Enough()], **QUICK) as trainer:
        assert trainer.train().steps == 10_000


@pytest.mark.parametrize("settings", [{}, {"eval_every": 2000}])
def test_a_late_collapse_is_not_what_is_loaded(tmp_path, settings):
    run = tmp_path / "run"
    with rollick.Trainer(Lever, out=run, steps=3000, callbacks=[Sabotage()], **QUICK | settings) as trainer:
        trainer.train()
        assert trainer.summary()["default_checkpoint"] == "best"
    assert rollick.load(run, checkpoint="latest").act([0.0]) == 0
    assert rollick.load(run).act([0.0]) == 1
    assert rollick.evaluate(run, Lever).mean_return == 5
    with rollick.Trainer.resume(run, env=Lever, callbacks=[]) as trainer:
        assert (trainer.steps, trainer.policy.act([0.0])) == (3000, 0)


@pytest.mark.parametrize(("limit", "default"), [({"steps": 3000}, "latest"), ({}, "best")])
def test_one_failed_episode_counts_against_the_latest_only_where_there_is_no_budget(tmp_path, limit, default):
    class Stop(rollick.Callback):
        every = 3000

        def on_interval(self, trainer):
            trainer.session.evaluation.returns = lambda *_: np.array([5.0, 5.0, 5.0, 0.0])
            trainer.stop()

    with rollick.Trainer(Lever, out=tmp_path / "run", callbacks=[Stop()], **QUICK | limit) as trainer:
        trainer.train()
        assert trainer.summary()["default_checkpoint"] == default


class Rigged(Lever):
    """Pulling pays in all episodes but those with one of the `unlucky` seeds, where it costs."""

    def __init__(self, unlucky=()):
        self.unlucky = unlucky

    def reset(self, *, seed=None, options=None):
        self.prize, self.seeded = -1.0 if seed in self.unlucky else 1.0, seed
        return super().reset()


def test_a_policy_that_was_best_only_in_the_usual_episodes_loses_the_run_off(tmp_path):
    class Pull(rollick.Callback):
        """It never pulls before step 2,500, and always does from then on."""

        every = 500

        def on_interval(self, trainer):
            with torch.no_grad():
                trainer.policy.head.output.bias.copy_(torch.tensor([20.0, -20.0]) * (1 if trainer.steps < 2500 else -1))

    usual = []

    class Telling(Rigged):
        def step(self, action):
            usual.append(self.seeded)
            return super().step(action)

    rollick.evaluate("random", Telling, episodes=4)
    settings = QUICK | {"steps": 3000, "callbacks": [Pull()], "env_kwargs": {"unlucky": usual}}
    with rollick.Trainer(Rigged, out=tmp_path, **settings) as trainer:
        trainer.train()
        assert trainer.evaluate().mean_return == -5
    assert rollick.load(tmp_path, checkpoint="best").act([0.0]) == 0
    assert rollick.load(tmp_path).act([0.0]) == 1


@pytest.mark.parametrize("settings", [{}, {"callbacks": [Sabotage()], "eval_share": 0}])
def test_otherwise_the_latest_is_loaded(tmp_path, settings):
    with rollick.Trainer(Lever, out=tmp_path / "run", steps=3000, **QUICK | settings) as trainer:
        trainer.train()
    assert_same(rollick.load(tmp_path / "run").state_dict(), trainer.policy.state_dict())


def test_a_resumed_run_ends_at_the_same_step(tmp_path):
    run = tmp_path / "run"
    with rollick.Trainer(Lever, out=run, patience=3000, checkpoint_every=1000, keep_checkpoints=0, **QUICK) as whole:
        whole.train()
    with rollick.Trainer.resume(run, 3000, env=Lever) as resumed:
        resumed.train()
    assert resumed.steps == whole.steps
    assert_same(resumed.policy.state_dict(), whole.policy.state_dict())


def test_a_run_on_recordings_gives_its_best_policy_too(tmp_path):
    demos = rollick.record(Lever, lambda observation: 1, 20, out=tmp_path / "demos")
    settings = {"eval_every": 1000, "net_arch": [], "learning_rate": 0.01, "callbacks": [Sabotage()]}
    with rollick.Trainer(Lever, "bc", dataset=demos, out=tmp_path / "run", **settings) as trainer:
        trainer.train(5000)
    assert (trainer.policy.act([0.0]), rollick.load(tmp_path / "run").act([0.0])) == (0, 1)


def test_a_budget_in_steps_bounds_evaluations_whose_episodes_outlast_those_of_training(tmp_path):
    class Tightrope(Lever):
        """Ends at the first pull, which only an exploring policy tries."""

        calls = 0

        def step(self, action):
            Tightrope.calls += 1
            return np.zeros(1, np.float32), 0.0, bool(action), False, {}

    settings = QUICK | {"learning_rate": 0, "max_episode_steps": 500, "steps": 4000}
    with rollick.Trainer(Tightrope, out=tmp_path / "run", **settings) as trainer:
        Tightrope.calls = 0
        trainer.train()
    assert Tightrope.calls <= 4400
