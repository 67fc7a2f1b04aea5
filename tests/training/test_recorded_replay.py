import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.runs import assert_resumes_exactly

import rollick
from rollick.errors import UsageError

SMALL = {"net_arch": [16], "batch_size": 32, "learning_starts": 16, "n_envs": 1, "train_freq": 1, "adapt": False}
QUICK = {"dqn": {"target_update_interval": 20, "loss": "mse"}, "sac": {"tau": 0.1}, "td3": {"tau": 0.1}}


class Unpaid(gymnasium.Env):
    """Every episode is one step that pays nothing."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, continuous=False):
        self.action_space = spaces.Box(10, 20, (1,)) if continuous else spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 0.0, True, False, {}


def paid(actions, rewards):
    return {"obs": np.zeros((len(actions), 1)), "action": actions, "reward": rewards, "terminated": [1] * len(actions)}


def trained(algo, dataset, steps, **settings):
    settings = SMALL | QUICK[algo] | {"learning_rate": "linear(0.02, 0)", "gradient_steps": 1} | settings
    with rollick.Trainer(Unpaid, algo, dataset=dataset, **settings) as trainer:
        trainer.train(steps)
        return trainer.policy


@pytest.mark.parametrize("frame_stack", [1, 2])
def test_half_of_every_batch_is_recorded_however_little_there_is(frame_stack):
    policy = trained("dqn", paid([0], [4.0]), 500, frame_stack=frame_stack)
    assert policy.q_values([0.0])[0] == pytest.approx(2, abs=0.02)


def test_a_recorded_time_limit_is_bootstrapped_from():
    # q = 0 / 2 + (3 + 0.5 q) / 2
    episode = {"observations": np.zeros((2, 1)), "actions": [0], "rewards": [3.0], "truncated": True}
    assert trained("dqn", [episode], 800, gamma=0.5).q_values([0.0])[0] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_the_actor_learns_what_only_the_recording_pays_for(algo):
    actions = np.linspace(10, 20, 64)[:, None]
    policy = trained(algo, paid(actions, 2 * (actions[:, 0] - 15)), 500, env_kwargs={"continuous": True})
    assert policy.act([0.0]) > 18


def test_a_run_resumes_exactly_and_only_with_its_data(tmp_path):
    np.savez(tmp_path / "log.npz", **paid([0] * 9, np.arange(9.0)))
    settings = SMALL | {"dataset": tmp_path / "log.npz", "normalize_rewards": True}
    assert_resumes_exactly(tmp_path, Unpaid, "dqn", steps=100, **settings)
    with rollick.Trainer(Unpaid, "dqn", out=tmp_path / "other", **settings) as trainer:
        trainer.train(20)
    np.savez(tmp_path / "log.npz", **paid([0] * 9, np.ones(9)))
    with pytest.raises(UsageError, match="not what it was"):
        rollick.Trainer.resume(tmp_path / "other", env=Unpaid)


@pytest.mark.parametrize("setting", [{"prioritized_replay": True}, {"memory": "gru"}, {"motivation": "rnd"}])
def test_what_a_recording_cannot_serve_is_refused(setting):
    with pytest.raises(UsageError, match=f"{next(iter(setting))} does not combine with a dataset"):
        rollick.Trainer(Unpaid, "dqn", dataset=paid([0], [1.0]), **SMALL | setting)
