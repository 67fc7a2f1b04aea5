"""Cost limits and vector rewards."""

import re

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from pettingzoo import ParallelEnv
from support.runs import assert_resumes_exactly, command

import rollick
from rollick.experience.rows import COMPLETE, CUT
from rollick.experience.sampling import BatchShape, Sampler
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


class Engines(gymnasium.Env):
    """Two throttles earn their roots and cost their values, for ten steps."""

    observation_space, action_space = spaces.Discrete(1), spaces.Box(0, 1, (2,))

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, np.sqrt(action).sum(), False, self.steps == 10, {"left": action[0], "right": action[1]}


class Convoy(ParallelEnv):
    """`Speeding` with a toll of 1 for two drivers. The first leaves unseen after 2 steps, and the second after 4."""

    possible_agents, metadata = ("a", "b"), {}

    def observation_space(self, agent):
        return Speeding.observation_space

    def action_space(self, agent):
        return Speeding.action_space

    def reset(self, seed=None, options=None):
        self.agents, self.steps = ["a", "b"], 0
        return {"a": 0, "b": 0}, {}

    def step(self, actions):
        self.steps += 1
        self.agents = ["a", "b"][self.steps // 2 :]
        ended = {agent: agent not in self.agents for agent in actions}
        infos = {agent: {"cost": 2.0 * action + 1} for agent, action in actions.items()}
        return dict.fromkeys(self.agents, 0), actions, ended, {}, infos


def speeding(**options):
    return TimeLimit(Speeding(**options), 10)


@pytest.mark.parametrize(("form", "more"), [("info", {}), ("six", {}), ("rare", {}), ("info", {"frame_skip": 2})])
def test_an_episodes_cost_is_reported_in_training_and_evaluation(form, more):
    with rollick.Trainer(speeding, env_kwargs={"form": form}, cost_limit=50, **PPO, **more) as trainer:
        metrics, evaluation = trainer.train(200).metrics, trainer.evaluate(3)
    assert metrics["info/episode_cost"] == pytest.approx(2 * metrics["mean_return"]) and metrics["mean_return"] > 0
    assert evaluation.costs == {"cost": 2 * evaluation.mean_return} and evaluation.within_limits


def episodes(totals):
    """Rows that are each a whole episode."""
    after = np.stack([totals, np.ones(len(totals))], 1)[:, :, None]
    return {"costs": 0 * after, "next.costs": after, "next.kind": np.full(len(totals), CUT)}


@pytest.mark.parametrize("unit", [1e-3, 1e6])
def test_the_prices_are_those_of_a_hand_calculation_in_any_units(unit):
    limits = Lagrangian({"cost": unit}, period=1000)
    limits.count(np.full(1000, 2.0), episodes(np.full(1000, 1.8 * unit)))
    # The error is 1, and smoothed 0.3, so the multiplier is 0.025 + (0.5 + 0.1) * 0.3. A cost is worth a reward.
    np.testing.assert_allclose(limits.prices, [1 / 1.205, 0.205 * 2 / (1.8 * unit) / 1.205])


def test_a_rare_accident_counts_in_full():
    """One episode in 20 has it, where one in 50 may. Each moves the controller."""
    limits = Lagrangian({"crash": 0.02}, period=1)
    for episode in range(200):
        limits.count(np.ones(1), episodes([episode % 20 == 0]))
    assert limits.metrics()["multiplier/crash"] > 10


@pytest.mark.parametrize("n_steps", [1, 3])
def test_replayed_steps_are_charged_at_the_prices_of_the_moment(n_steps):
    settings = {"preset": False, "learning_starts": 10**6, "gamma": 0.5, "n_steps": n_steps, "normalize_rewards": False}
    with rollick.Trainer(speeding, "dqn", env_kwargs={"toll": 1.0}, cost_limit=1, **settings) as trainer:
        trainer.train(100)
        replay = trainer.roster.learning[0].learner.lanes
    shape, actions = BatchShape(64, n_steps), replay.columns["action"][:, 0]
    sampler = Sampler(replay, shape, [batch := shape.example(replay, [])])
    replay.prices[:] = 0.5, 3
    sampler.run()
    for row, reward in zip(sampler.rows, batch["reward"], strict=True):
        rows = [row]
        while len(rows) < n_steps and replay.columns["kind"][after := replay.columns["next"][rows[-1]]] == COMPLETE:
            rows.append(after)
        assert reward == sum(0.5**step * (0.5 * a - 3 * (2 * a + 1)) for step, a in enumerate(actions[rows]))


@pytest.mark.heavy
@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_replay_keeps_two_limits_in_a_few_thousand_steps(algo):
    """The best throttles are 0.3 and 0.6."""
    with rollick.Trainer(Engines, algo, cost_limit={"left": 3, "right": 6}, steps=3000, net_arch=[16]) as trainer:
        trainer.train()
        costs = trainer.evaluate(1).costs
    assert 2 < costs["left"] < 3 and 4.5 < costs["right"] < 6


def test_each_seat_of_a_game_has_its_own_costs():
    with rollick.Trainer(Convoy, cost_limit=50, **PPO) as trainer:
        trainer.train(400)
        metrics, evaluation = trainer.train(800).metrics, trainer.evaluate(3)
    assert metrics["info/episode_cost"] == pytest.approx(2 * metrics["mean_return"] + 3, abs=0.5)
    assert evaluation.costs == {"cost": 2 * evaluation.mean_return + 3}


def test_an_agent_is_told_costs_and_learns_to_keep_their_limit():
    settings = PPO | {"n_envs": 1, "learning_rate": 0.02, "n_steps": 500, "report_every": 10**6}
    with rollick.Agent(Speeding.observation_space, Speeding.action_space, cost_limit=0.1, **settings) as agent:
        actions = []
        for _ in range(25_000):
            actions.append(agent.ask(0))
            agent.tell(actions[-1], cost=0.5 * actions[-1])
            agent.end()
        agent.ask(0)
        for cost, message in (({"fuel": 1}, "'fuel' has no limit"), (np.nan, "one finite number")):
            with pytest.raises(rollick.UsageError, match=message):
                agent.tell(1, cost=cost)
        assert agent.stage.metrics()["info/episode_cost"] == pytest.approx(np.mean(actions) / 2)
        assert agent.roster.learning[0].rewarder.limits.metrics()["multiplier/cost"] > 0.5


def test_a_cost_that_never_appears_is_named():
    with rollick.Trainer(speeding, cost_limit={"cost": 1, "cots": 1}, **PPO) as trainer:
        assert trainer.train(400).metrics["multiplier/cots"] == 0
        with pytest.raises(rollick.UsageError, match="names 'cots', but no step's info has had it"):
            trainer.train(1200)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Convoy, PPO | {"policies": {"fast": {"seats": "a"}, "slow": {"seats": "b"}}}, "several policies"),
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


def test_a_policy_is_chosen_only_if_its_cost_is_a_standard_error_under_the_limit():
    infos = [{"episode_cost": cost} for cost in (2, 2, 6, 6)]  # 4, give or take 1
    near, far = (rollick.Evaluation({}, infos=infos, limits={"cost": limit}) for limit in (4.9, 5))
    assert near.within_limits and not near.safely_within_limits and far.safely_within_limits


def test_a_search_that_a_broken_limit_would_win_is_refused(tmp_path):
    with pytest.raises(rollick.UsageError, match="cost_limit does not combine with a search"):
        rollick.tune({"env": speeding, "steps": 200, "cost_limit": 5, **PPO}, out=tmp_path / "search")


@pytest.mark.heavy
@pytest.mark.parametrize("settings", [PPO | {"workers": 1}, {"algo": "dqn", "preset": False, "net_arch": [8]}])
def test_resumes_exactly(tmp_path, settings):
    assert_resumes_exactly(tmp_path, speeding, steps=3600, cost_limit=4, **settings)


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
