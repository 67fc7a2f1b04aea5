"""Cost limits and vector rewards."""

import re

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from support.runs import assert_resumes_exactly, command

import rollick
from rollick.experience.rows import CUT
from rollick.rewards.limits import Lagrangian

PPO = {"algo": "ppo", "preset": False, "net_arch": [8], "n_envs": 2, "n_steps": 100, "n_epochs": 1}


class Speeding(gymnasium.Env):
    """Action 1 earns 1 and costs 2, and every step costs `toll`. The forms are the ways in which it says so."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, form="info", toll=0.0):
        self.form, self.toll = form, toll

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        cost = 2.0 * action + self.toll
        if self.form == "six":
            return 0, action, cost, False, False, {}
        if self.form == "vector":
            return 0, np.array([action, cost]), False, False, {}
        return 0, action, False, False, {"cost": cost} if cost or self.form == "info" else {}


def speeding(**options):
    return TimeLimit(Speeding(**options), 10)


@pytest.mark.parametrize(("form", "more"), [("info", {}), ("six", {}), ("rare", {}), ("info", {"frame_skip": 2})])
def test_an_episodes_cost_is_reported_in_training_and_evaluation(form, more):
    with rollick.Trainer(speeding, env_kwargs={"form": form}, cost_limit=50, **PPO, **more) as trainer:
        metrics, evaluation = trainer.train(200).metrics, trainer.evaluate(3)
    assert metrics["info/episode_cost"] == pytest.approx(2 * metrics["mean_return"]) and metrics["mean_return"] > 0
    assert evaluation.costs == {"cost": 2 * evaluation.mean_return} and evaluation.within_limits


def test_the_penalty_is_that_of_a_hand_calculation_in_any_units():
    def penalised(unit):
        """A thousand episodes of one step, with a reward of 2 and twice the cost that is aimed at."""
        costs = np.zeros((1000, 2, 1))
        rows = {"costs": costs, "next.costs": costs + np.array([[1.8 * unit], [1]]), "next.kind": np.full(1000, CUT)}
        return Lagrangian({"cost": unit}).penalised(np.full(1000, 2.0), rows)

    # The error is 1, and smoothed 0.3, so the multiplier is 0.01 + (0.2 + 0.1) * 0.3. A cost is worth a reward.
    for unit in (1e-3, 1e6):
        np.testing.assert_allclose(penalised(unit), 2 * (1 - 0.1) / 1.1)


def test_a_cost_that_never_appears_is_named():
    with rollick.Trainer(speeding, cost_limit={"cost": 1, "cots": 1}, **PPO) as trainer:
        assert trainer.train(400).metrics["multiplier/cots"] == 0
        with pytest.raises(rollick.UsageError, match="names 'cots', but no step's info has had it"):
            trainer.train(1200)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (speeding, {"algo": "dqn"}, "cost_limit does not combine with dqn"),
        ("rollick/TicTacToe-v0", PPO, "cost_limit does not combine with .* single Gymnasium"),
    ],
)
def test_what_a_limit_does_not_combine_with_is_refused(env, settings, message):
    with pytest.raises(rollick.UsageError, match=message):
        rollick.Trainer(env, cost_limit=1, **settings)


@pytest.mark.heavy
def test_neither_the_best_policy_nor_the_target_is_one_above_the_limit(tmp_path):
    settings = PPO | {"learning_rate": 0, "eval_every": 200, "eval_episodes": 2, "target_return": 10, "cost_limit": 5}
    with rollick.Trainer(speeding, out=tmp_path, **settings) as trainer:
        bias = trainer.policy.head.output.bias.detach()
        bias[0] = 9
        trainer.train(200)
        bias[1] = 99
        report = trainer.train(600)
    assert (report.steps, report.metrics["eval/mean_return"], report.metrics["eval/within_limits"]) == (600, 10, 0)
    assert rollick.load(tmp_path, checkpoint="best").act(0) == rollick.load(tmp_path).act(0) == 0
    assert "cost is 0, which is within the limit of 5" in str(rollick.verdict(tmp_path))
    assert re.search(
        r"episode cost +within limits[^0-9]+2 +10 .* 20 +0",
        command("evaluate", f"{tmp_path}", "--checkpoint", "latest")[1],
    )
    compared = rollick.compare([tmp_path, lambda observation: 1], episodes=2)
    assert [note for note in compared.notes if note.endswith("with cost 20.")] == compared.notes != []


def test_a_search_that_a_broken_limit_would_win_is_refused(tmp_path):
    with pytest.raises(rollick.UsageError, match="cost_limit does not combine with a search"):
        rollick.tune({"env": speeding, "steps": 200, "cost_limit": 5, **PPO}, out=tmp_path / "search")


@pytest.mark.heavy
def test_resumes_exactly_in_a_worker(tmp_path):
    assert_resumes_exactly(tmp_path, speeding, steps=3600, cost_limit=4, workers=1, **PPO)


def test_a_vector_reward_is_weighed_and_each_objective_reported():
    options = {"form": "vector", "toll": 1}
    with rollick.Trainer(speeding, env_kwargs=options, reward_weights=[1, -0.25], **PPO) as trainer:
        metrics = trainer.train(200).metrics
    assert metrics["info/return_1"] == pytest.approx(2 * metrics["info/return_0"] + 10)
    assert metrics["mean_return"] == pytest.approx(metrics["info/return_0"] - 0.25 * metrics["info/return_1"])


@pytest.mark.parametrize(
    ("form", "settings", "advice"),
    [
        ("vector", {}, r"reward_weights=\[1, 1\]"),
        ("vector", {"reward_weights": [1, 1, 1]}, "there are 3 reward_weights"),
        ("six", {}, "cost_limit=25"),
    ],
)
def test_several_objectives_without_their_setting_say_how_to_give_it(form, settings, advice):
    with (
        pytest.raises(rollick.RollickError, match=advice),
        rollick.Trainer(speeding, env_kwargs={"form": form}, **PPO, **settings) as trainer,
    ):
        trainer.train(200)
