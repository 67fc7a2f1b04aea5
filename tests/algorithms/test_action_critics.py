"""What SAC and TD3 must both get right."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.bandits import Aim, learner_of, trained
from support.critics import linear_learner, metrics_of
from support.models import MIXED, VECTOR, make_seat, pixels, regularised
from support.runs import assert_resumes_exactly, assert_same

import rollick
from rollick import SAC, TD3, UsageError

both = pytest.mark.parametrize("algo", ["sac", "td3"])
TINY = {"net_arch": [16], "batch_size": 32, "buffer_size": 2000, "learning_starts": 20, "preset": False, "adapt": False}
QUICK = TINY | {"learning_rate": 5e-3, "learning_starts": 200}


class Steady(gymnasium.Env):
    """Pays 1 a step for five steps, whatever is done. Its observations mean nothing."""

    def __init__(self, observation=None, action=None, terminates=False):
        self.observation_space = spaces.Discrete(1) if observation is None else observation
        self.action_space = spaces.Box(-1, 1, (1,)) if action is None else action
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1 << 30)))
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        return self.observation_space.sample(), 1.0, self.terminates and self.steps == 5, self.steps == 5, {}


@pytest.mark.parametrize("algorithm", [SAC(ent_coef=0), TD3()], ids=["sac", "td3"])
@pytest.mark.parametrize(("terminates", "value"), [(False, 10), (True, 1 / (1 - 0.9 * 0.8))])
def test_time_limit_is_bootstrapped_from_unless_the_episode_also_terminates(algorithm, terminates, value):
    settings = TINY | {"gamma": 0.9, "tau": 0.5, "net_arch": [], "learning_rate": "linear(0.1, 0)", "batch_size": 64}
    policy = trained(lambda: Steady(terminates=terminates), algorithm, 600, **settings)
    assert policy.value(0) == pytest.approx(value, rel=0.1)


@pytest.mark.parametrize("algo", ["sac", "td3", "ddpg"])
def test_learns_actions_in_physical_units_from_observations_near_1000(algo):
    world = {"space": spaces.Box(100, 300, (1,)), "offset": 1000}
    assert Aim(**world).miss(trained(lambda: Aim(**world), algo, 1500, **QUICK)) < 0.2


def test_sac_learns_a_mixed_action():
    class Geared(Aim):
        def __init__(self):
            super().__init__(spaces.Tuple([spaces.Box(0, 4, ()), spaces.Discrete(3, start=5)]))

        def error(self, action, goal):
            return abs(action[0] / 2 - 1 - goal) + (action[1] != 6)

    assert Geared().miss(trained(Geared, "sac", 1500, **QUICK, ent_coef=0.01)) < 0.2


@both
def test_warm_up_is_uniform_over_the_bounds(algo):
    with rollick.Trainer(Aim, algo, n_envs=16, **TINY | {"learning_starts": 900}) as trainer:
        trainer.train(800)
        columns = learner_of(trainer).lanes.columns
    actions = columns["action"][columns["first"] > 0, 0]
    np.testing.assert_allclose(np.quantile(actions, [0.1, 0.3, 0.5, 0.7, 0.9]), [-0.8, -0.4, 0, 0.4, 0.8], atol=0.15)


@pytest.mark.parametrize(
    ("algo", "action"),
    [("sac", MIXED), ("td3", spaces.Dict(b=spaces.Box(0, 1, (2, 2), np.float64), a=spaces.Box(-3, 5, ())))],
)
def test_nested_spaces_with_a_picture_and_a_key_for_the_critics(tmp_path, algo, action):
    observation = spaces.Dict(view=pixels(9, 9, 3), gear=spaces.Discrete(3, start=2), wind=VECTOR)
    settings = TINY | {"batch_size": 4, "critic_keys": ["wind"], "encoder": {"name": "cnn", "channels": [2]}}
    with rollick.Trainer(lambda: Steady(observation, action), algo, out=tmp_path / "run", **settings) as trainer:
        trainer.train(24)
    policy, seen = rollick.load(tmp_path / "run"), observation.sample()
    chosen = policy.act({key: seen[key] for key in ("view", "gear")})
    assert action.contains(chosen)
    assert_same(chosen, trainer.policy.act(seen))
    assert policy.value(seen) != policy.value(seen | {"wind": seen["wind"] + 1})


@both
def test_dropout_and_batch_norm_leave_act_repeatable_and_reach_the_targets(algo):
    with rollick.Trainer(Aim, algo, encoder=regularised, tau=1, **TINY) as trainer:
        trainer.train(29)
        policy, target = trainer.policy, learner_of(trainer).target_critics.module
    assert policy.act(np.float32([0.1])) == policy.act(np.float32([0.1]))
    means = [critics.first.encoder.module[1].running_mean for critics in (policy.critics, target)]
    assert means[0].any()
    assert_same(*means)


@pytest.mark.parametrize(("source", "algo"), [("td3", "sac"), ("sac", "ddpg"), ("ppo", "sac")])
def test_actor_of_another_algorithm_arrives(tmp_path, source, algo):
    settings = {"n_steps": 32, "distribution": "squashed"} if source == "ppo" else TINY
    with rollick.Trainer(Aim, source, out=tmp_path / "first", **settings) as first:
        first.train(32)
    with rollick.Trainer(Aim, algo, init_from=str(tmp_path / "first"), init_only="actor", buffer_size=100) as second:
        observations = np.float32([[-0.3], [0.4]])
        np.testing.assert_allclose(second.policy.act(observations), first.policy.act(observations), atol=1e-6)


@pytest.mark.parametrize(
    ("env", "algo", "settings"),
    [
        ("Pendulum-v1", "sac", {"prioritized_replay": True, "n_steps": 3, "noise_correlation": 0.5}),
        ("rollick/TicTacToe-v0", "sac", {"n_envs": 2, "target_update_interval": 4, "ent_coef": "linear(0.2, 0)"}),
        ("Pendulum-v1", "td3", {"policy_delay": 3, "noise_std": "linear(0.3, 0.1)", "buffer_size": 64}),
        ("Pendulum-v1", "ddpg", {"action_noise": "ornstein_uhlenbeck", "n_envs": 2}),
    ],
)
def test_resumes_exactly(tmp_path, env, algo, settings):
    assert_resumes_exactly(tmp_path, env, algo, steps=140, **TINY | settings)


@pytest.mark.parametrize("algorithm", [SAC, TD3])
def test_unbounded_actions_are_refused_with_an_algorithm_that_takes_them(algorithm):
    with pytest.raises(UsageError, match=f"{algorithm.__name__} needs bounded actions.*use ppo or trpo"):
        algorithm().make_policy(make_seat(action=spaces.Box(0, np.inf, (2,))), 0)


@both
def test_unrolled_memories_are_those_that_acting_had_at_both_ends_of_each_transition(algo):
    """Before any update, and with a GRU, whose output is its state."""
    settings = TINY | {"learning_starts": 1000, "normalize_observations": False, "n_steps": 2, "n_envs": 2}
    settings |= {"memory": "gru", "memory_size": 3, "sequence_length": 3, "burn_in": 2}
    with rollick.Trainer(lambda: Steady(VECTOR), algo, **settings) as trainer:
        trainer.train(60)
        learner, policy = learner_of(trainer), trainer.policy
    sampler, update = learner._loop.routines[:2]
    sampler.run()
    batch, real = {key: torch.from_numpy(rows) for key, rows in update.inputs.items()}, sampler.rows >= 0
    start, end = (each(batch, policy.actor, policy.critics) for each in (learner.at_start, learner.at_end))
    columns = learner.lanes.columns
    for found, skip in ((start, 1), (end, 3)):
        rows, known = sampler.rows, real.copy()
        for _ in range(skip):
            rows = columns["next"][rows]
            known &= (rows >= 0) & (columns["next"][rows] >= 0)
        states = torch.cat([found["recalled.actor"], found["recalled.critic"]], 1).detach().numpy()
        assert known.sum() > 3
        np.testing.assert_allclose(states[known], columns["memory"][rows[known]], atol=1e-5)


@both
def test_a_run_with_memory_resumes_exactly(tmp_path, algo):
    settings = TINY | {"memory": "lstm", "memory_size": 4, "sequence_length": 2, "batch_size": 4, "train_freq": 4}
    assert_resumes_exactly(tmp_path, "Pendulum-v1", algo, steps=90, **settings)


def test_importance_weights_scale_the_loss_but_not_the_reported_error():
    learner = linear_learner(TD3, spaces.Box(-1, 1, (1,)), prioritized_replay=True)
    row = {"observation": [0], "next_observation": [0], "action": [0], "reward": 3, "discount": 0, "weight": 0.5}
    metrics = metrics_of(learner, [learner.critic_step], **row)
    assert (metrics["critic_loss"], metrics["td_error"]) == (4.5, 3)


def test_an_export_with_memory_acts_as_the_policy_does(tmp_path):
    """`export` itself compares the two, and raises if they differ."""
    pytest.importorskip("onnxruntime")
    with rollick.Trainer("Pendulum-v1", "sac", memory="gru", memory_size=4, **TINY) as trainer:
        rollick.export(trainer.policy, tmp_path / "agent.onnx")
    assert (tmp_path / "agent.onnx").exists()
