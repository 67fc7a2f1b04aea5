import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from safetensors.torch import save_file
from support.models import Laplace, TwoLayerHead, regularised

import rollick

pytestmark = pytest.mark.heavy

QUICK = {"n_steps": 32, "batch_size": 128, "n_epochs": 4, "learning_rate": 0.01, "net_arch": [16]}


class Quiz(gymnasium.Env):
    """One question an episode."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.question = self.ask(self.np_random)
        return self.question, {}

    def step(self, action):
        return self.question, float(self.mark(action)), True, False, {}


class Boiler(Quiz):
    """The pressure is 1,000 give or take 1, and the right power goes from 600 to 900 with it."""

    observation_space = spaces.Box(0, 2000, (1,))
    action_space = spaces.Box(500, 1000, (1,))

    def ask(self, random):
        return random.uniform(999, 1001, 1).astype(np.float32)

    def mark(self, action):
        return -abs(action[0] - (750 + 150 * (self.question[0] - 1000)))


class Shop(Quiz):
    """One of twenty goods is to be chosen. Its worth is the feature that the customer wishes for."""

    observation_space = spaces.Dict(goods=spaces.Box(0, 1, (20, 2)), wish=spaces.Discrete(2))
    action_space = spaces.Discrete(20)

    def ask(self, random):
        return {"goods": random.random((20, 2), np.float32), "wish": random.integers(2)}

    def mark(self, action):
        return self.question["goods"][action, self.question["wish"]]


def score(env, steps, **settings):
    with rollick.Trainer(env, rollick.PPO(**QUICK, **settings), n_envs=8, seed=0, out=None) as trainer:
        trainer.train(steps=steps)
    return rollick.evaluate(trainer.policy, env, episodes=100).mean_return


@pytest.mark.parametrize("distribution", ["gaussian", "squashed", "beta", Laplace])
def test_observations_near_a_thousand_and_actions_in_physical_units_are_learned(distribution):
    assert score(Boiler, 3072, distribution=distribution) > -25  # the best constant power gives -75


class Order(gymnasium.Env):
    """The best order is 500, and nothing says how large one may be."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Box(0, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(min(action[0], 500) - 0.1 * action[0]), True, False, {}


def test_by_default_an_action_without_a_bound_finds_its_scale_and_is_exported_in_it(tmp_path):
    with rollick.Trainer(Order, steps=10_000, out=tmp_path / "run") as trainer:
        trainer.train()
    policy = rollick.load(tmp_path / "run")
    assert 400 < policy.act([0.5])[0] < 2000
    runtime = pytest.importorskip("onnxruntime")
    rollick.export(policy, tmp_path / "policy.onnx")
    session = runtime.InferenceSession(tmp_path / "policy.onnx")
    exported = session.run(["action"], {"observation": np.float32([[0.5]])})[0]
    np.testing.assert_allclose(exported[0], policy.act([0.5]), rtol=1e-4)


def test_parametric_actions_are_learned():
    assert score(Shop, 4096, head="parametric") > 0.92  # the best is 20 / 21; ignoring the wish gives 0.86


def test_own_parts_survive_saving_resuming_and_loading(tmp_path):
    ppo = rollick.PPO(**QUICK, encoder=regularised, head=TwoLayerHead, distribution=Laplace)
    for name, steps in (("whole", 512), ("halved", 256)):
        with rollick.Trainer(Boiler, ppo, n_envs=8, seed=0, out=tmp_path / name) as trainer:
            trainer.train(steps=steps)
    with rollick.Trainer.resume(tmp_path / "halved", env=Boiler) as trainer:
        trainer.train(steps=512)
    whole = rollick.load(tmp_path / "whole")
    np.testing.assert_equal(trainer.policy.state_dict(), whole.state_dict())
    assert trainer.policy.act([1000.5]) == whole.act([1000.5])


@pytest.mark.parametrize("given", [{}, {"normalize_observations": True}])
def test_an_encoder_from_a_file_reads_raw_values_unless_told_otherwise(tmp_path, given):
    encoder, path = torch.nn.Linear(4, 2), str(tmp_path / "encoder.safetensors")
    save_file(encoder.state_dict(), path)
    settings = {"encoder": encoder, "encoder_weights": path, "n_steps": 32, "n_epochs": 1, "preset": False}
    with rollick.Trainer("CartPole-v1", **settings, **given) as trainer:
        trainer.train(32)
    seen = trainer.policy.preprocess(np.float32([1, 2, 0.25, 4]))
    assert (np.ravel(seen).tolist() == [1, 2, 0.25, 4]) == (not given)
