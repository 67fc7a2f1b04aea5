import shutil

import numpy as np
import pytest
import torch
from support.rewards import TINY, paid, rows_learned_from
from support.runs import assert_resumes_exactly, assert_same, command
from support.toy_envs import Counter
from support.toys import Constant, Cue, Thermostat

import rollick
from rollick import RollickError, UsageError
from rollick.rewards.intrinsic import BonusOptions

pytestmark = pytest.mark.heavy

RAW = {"scale": 1, "normalize": "none"}
SILENT = {"env_kwargs": {"length": 3, "reward": 0}}


class Steady(rollick.Bonus):
    class Options(BonusOptions):
        size: float = 1.0

    def measure(self, step):
        return {"bonus": torch.full([len(step.action)], self.options.size)}


class Hot(rollick.Bonus):
    def measure(self, step):
        return {"bonus": step.action[:, 0]}


def height(observation, factor=1):
    return factor * observation[:, 0]


def test_bonuses_are_summed_with_the_weighted_reward_and_logged_apart_from_the_return():
    motivation = [{"name": Steady, "size": 2, **RAW}, {"name": Steady, "size": 3, "scale": -0.25}]
    rewards, metrics = paid(Constant, 6, motivation=motivation, extrinsic_scale=10)
    assert rewards.tolist() == [10 + 2 - 0.25] * 6
    assert (metrics["bonus/Steady/paid"], metrics["bonus/Steady.1/paid"], metrics["bonus/Steady.1/raw"]) == (
        2,
        -0.25,
        3,
    )
    assert metrics["mean_return"] == 5


def test_a_bonus_starts_late_and_follows_its_schedule():
    rewards, _ = paid(Constant, 24, **SILENT, motivation={"name": Steady, "start": 6, "scale": "linear(4, 0)"})
    assert rewards[::6].tolist() == [0, 2, 1, 0]


def test_rows_that_wait_for_their_episode_to_end_are_paid_once():
    settings = {"n_envs": 2, "max_episode_steps": 30, "whole_episodes": True, "motivation": {"name": Steady, **RAW}}
    with rollick.Trainer("CartPole-v1", preset=False, **TINY | settings) as trainer:
        lanes = trainer.roster.learning[0].learner.lanes
        for steps in (30, 60, 90, 120):
            trainer.train(steps)
            waiting = lanes.take(np.arange(lanes.shared["head"][0]))
            assert set(waiting["reward"][waiting["next"] >= 0]) <= {2}


ON_POLICY = {"n_steps": 64, "gamma": 0}
OFF_POLICY = {"batch_size": 32, "buffer_size": 300, "gamma": 0, "learning_rate": 0.01}


@pytest.mark.parametrize(
    "algo, steps, settings",
    [
        ("ppo", 1500, ON_POLICY | {"learning_rate": 3e-3}),
        ("a2c", 3000, ON_POLICY | {"learning_rate": 3e-3}),
        ("trpo", 1500, ON_POLICY),
        ("dqn", 600, OFF_POLICY),
        ("td3", 400, OFF_POLICY),
        ("sac", 400, OFF_POLICY | {"ent_coef": 0.01}),
    ],
)
def test_every_algorithm_learns_from_a_bonus_alone(algo, steps, settings):
    env, observation = (Cue, np.float32([0, 1, 0, 1])) if algo == "dqn" else (Thermostat, np.float32([250]))
    with rollick.Trainer(
        env, algo, net_arch=[16], motivation={"name": Hot, **RAW}, extrinsic_scale=0, **settings
    ) as run:
        run.train(steps)
    action = run.policy.act(observation)
    assert action == 0 if algo == "dqn" else action > 370


def test_a_shaping_function_sees_each_transition_as_the_environment_did():
    seen = []

    def shaping(batch):
        fields = ["observation", "next_observation", "action", "reward", "terminated", "truncated", "success", "step"]
        seen.extend(zip(*(getattr(batch, name).tolist() for name in fields), strict=True))
        return 10 * batch.step

    rewards, metrics = paid(Counter, 12, env_kwargs={"length": 4}, allowed_actions=[2], shaping=shaping)
    assert seen == [([t, 0], [t + 1, 0], 2, 2, t == 3, False, t == 3, t) for t in range(4)] * 3
    assert rewards.tolist() == [2, 12, 22, 32] * 3
    assert (metrics["mean_return"], metrics["shaping/function"]) == (8, 15)


@pytest.mark.parametrize("ending, last", [("terminated", 0 - 4), ("truncated", 3 - 4)])
def test_a_potential_is_zero_only_after_a_true_ending(ending, last):
    settings = {"env_kwargs": {"ending": ending}, "allowed_actions": [0], "gamma": 0.5}
    rewards, _ = paid(Counter, 6, **settings, potential={"name": height, "factor": 2})
    assert rewards.tolist() == [1 - 0, 2 - 2, last] * 2


@pytest.mark.parametrize(
    "ending, action, within, penalty",
    [
        ("terminated", 0, None, 5),
        ("terminated", 0, 3, 5),
        ("terminated", 0, 2, 0),
        ("truncated", 0, None, 0),
        ("terminated", 2, None, 0),  # a success
    ],
)
def test_only_an_early_failure_is_penalised(ending, action, within, penalty):
    settings = {"env_kwargs": {"ending": ending}, "allowed_actions": [action]}
    rewards, metrics = paid(Counter, 6, **settings, failure_penalty=5, failure_within=within)
    assert rewards.tolist() == [action, action, action - penalty] * 2
    assert metrics["mean_return"] == 3 * action


def test_each_policy_of_a_game_has_rewards_of_its_own():
    policies = {"x": {"seats": "player_1", "shaping": lambda batch: batch.step}, "o": {"seats": "player_2"}}
    with rollick.Trainer(
        "rollick/TicTacToe-v0", **TINY, preset=False, policies=policies, extrinsic_scale=1e-9
    ) as trainer:
        seen = [rows_learned_from(trainer, "reward", "first", policy=name) for name in policies]
        metrics = trainer.train(60).metrics
    (shaped, first), (plain, _) = (each() for each in seen)
    assert (np.diff(shaped.round())[first[1:] == 0] == 1).all()
    assert not plain.round().any()
    assert "x/shaping/function" in metrics


class Fading:
    def __init__(self, rate):
        self.rate, self.size = rate, 1.0

    def __call__(self, batch):
        self.size *= self.rate
        return self.size / (1 + batch.step)

    def state_dict(self):
        return {"size": self.size}

    def load_state_dict(self, state):
        self.size = state["size"]


@pytest.mark.parametrize(
    "algo, names, settings",
    [
        ("ppo", ["random", "icm", "counts"], {"n_steps": 20, "n_epochs": 1}),
        ("dqn", ["progress", "e3b"], {"buffer_size": 200, "train_freq": 2}),
    ],
)
def test_bonuses_and_shaping_resume_exactly(tmp_path, algo, names, settings):
    options = {"progress": {"regions": 4, "split_after": 20, "buffer_size": 100}}
    motivation = [{"name": name, **options.get(name, {})} for name in names]
    shaping = {"name": Fading, "rate": 0.99}
    common = {"preset": False, "n_envs": 2, "net_arch": [8], "engine": "tape", "failure_penalty": 1}
    assert_resumes_exactly(
        tmp_path, "rollick/CartPole-v1", algo, steps=600, motivation=motivation, shaping=shaping, **common, **settings
    )


def test_a_loaded_bonus_is_the_one_that_was_trained(tmp_path):
    motivation = {"name": "progress", "batch_size": 6, "split_after": 5}
    with rollick.Trainer(Thermostat, **TINY, motivation=motivation, out=tmp_path / "run") as trainer:
        trainer.train(24)
        trained = trainer.roster.learning[0].rewarder.bonuses["progress"]
    loaded = rollick.load_motivation(tmp_path / "run")["progress"]
    assert_same(trained.to_state(), loaded.to_state())
    assert len(loaded.tree) > 1
    measured = loaded.inspect([250.0], [350.0], [250.0])
    assert_same(measured, trained.inspect([250.0], [350.0], [250.0]))
    assert measured["context"].tolist() == [250, 0.5]
    with pytest.raises(UsageError, match="as many observations as actions"):
        loaded.inspect([[250.0]] * 3, [[350.0]] * 2, [[250.0]] * 3)


def test_a_strangers_bonus_is_imported_only_with_trust(tmp_path, monkeypatch):
    with rollick.Trainer(Constant, **TINY, motivation={"name": Steady, "size": 4}, out=tmp_path / "run") as trainer:
        trainer.train(6)
    monkeypatch.setenv("ROLLICK_HOME", str(tmp_path / "elsewhere"))
    run = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    with pytest.raises(UsageError, match="--trust"):
        rollick.load_motivation(run)
    for permission in ({"trust": True}, {"motivation": Steady}):
        assert rollick.load_motivation(run, **permission)["Steady"].inspect([1], 0, [1])["bonus"] == 4


def test_the_command_line_takes_a_bonus_with_options(tmp_path):
    tiny = ["n_steps=8", "n_epochs=1", "engine=eager", "--no-preset", "--steps", 8, "--out", tmp_path / "run"]
    code, out, err = command("train", "rollick/CartPole-v1", "motivation={name: rnd, scale: 0.5}", *tiny)
    assert code == 0
    assert "bonus rnd x 0.5" in out + err


class Wide(rollick.Bonus):
    def measure(self, step):
        return {"bonus": step.action}


class Bare(rollick.Bonus):
    def measure(self, step):
        return step.action[:, 0]


class Infinite(rollick.Bonus):
    def measure(self, step):
        return {"bonus": step.action[:, 0] / 0}


class Idle(Hot):
    def __init__(self, senses, options):
        super().__init__(senses, options)
        self.layers = self.network(1, 1)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"motivation": "novelity"}, "Did you mean 'novelty'"),
        ({"motivation": {"name": "rnd", "scael": 1}}, "motivation.rnd.scael.*Did you mean 'scale'"),
        ({"motivation": {"name": "counts", "learning_rate": 1}}, "motivation.counts.learning_rate"),
        ({"motivation": {"name": "rnd", "keys": ["x"]}}, "Dict observation"),
        ({"motivation": height}, "not a bonus"),
        ({"motivation": Wide}, r"shape \[6, 2\] for 6 rows"),
        ({"motivation": Bare}, "must return a dict"),
        ({"motivation": Infinite}, "Infinite is not finite at step 6"),
        ({"motivation": Idle}, "no loss"),
        ({"extrinsic_scale": 0}, "nothing to learn from"),
        ({"failure_within": 5}, "without a failure_penalty"),
        ({"shaping": lambda batch: 1.0}, "a number for each"),
        ({"shaping": lambda batch: batch.reward * np.nan}, "not finite"),
        ({"potential": lambda observation: 1 if observation[:, 0] else 0}, "potential <lambda> raised ValueError"),
        ({"shaping": {"name": Fading, "speed": 1}}, "cannot be made"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(RollickError, match=message):
        paid(Constant, 6, **settings)


def test_a_schedule_in_shares_needs_a_budget_in_steps():
    with (
        rollick.Trainer(Constant, **TINY, motivation={"name": "counts", "scale": "linear(1, 0)"}) as trainer,
        pytest.raises(UsageError, match="counts's scale"),
    ):
        trainer.train(time=1)
