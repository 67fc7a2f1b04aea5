import json

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.models import stirred
from support.tools import QUICK

import rollick
from rollick.loading.policies import policy_from_state, policy_to_state

pytestmark = pytest.mark.heavy


class Drift(gymnasium.Env):
    """Every episode shows the same 11 numbers, and pays each action times the step's number."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.sin([self.time], dtype=np.float32), float(action[0]) * self.time, self.time == 10, False, {}


def trained(env=Drift, **settings):
    with rollick.Trainer(env, **QUICK | settings) as trainer:
        torch.manual_seed(0)
        return stirred(trainer.policy)


def play(act):
    env, total, over = Drift(), 0, False
    observation, _ = env.reset()
    while not over:
        observation, reward, over, *_ = env.step(act(observation))
        total += reward
    return total


@pytest.mark.parametrize("settings", [{}, {"memory": "gru", "memory_size": 4, "frame_stack": 2}])
def test_a_loaded_policy_and_its_export_earn_in_the_bare_environment_what_was_scored(tmp_path, settings):
    policy = policy_from_state(policy_to_state(trained(frame_skip=3, **settings)))
    scored = rollick.evaluate(policy, Drift, 1).mean_return
    for _ in range(2):  # an episode ends while an action is held
        policy.reset()
        assert play(policy.act) == pytest.approx(scored, abs=1e-4)
    runtime = pytest.importorskip("onnxruntime")
    (exported,) = rollick.export(policy, tmp_path / "policy.onnx")
    session = runtime.InferenceSession(exported.path)
    feed = {"memory": np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)}

    def act(observation):
        action, feed["memory"] = session.run(["action", "next_memory"], feed | {"observation": observation[None]})
        return action[0]

    assert play(act) == pytest.approx(scored, abs=1e-3)
    assert "Do outside" not in exported.notes


def test_a_batch_holds_its_actions_and_must_keep_its_size():
    policy, observations = trained(frame_skip=2), np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3, 1)
    first = policy.act(observations[0])
    kept, first[:] = first.copy(), 9
    assert (policy.act(observations[1]) == kept).all()
    assert (policy.act(observations[2]) != kept).all()
    with pytest.raises(rollick.UsageError, match=r"frame_skip=2.*reset"):
        policy.act(observations[3, 0])


def test_a_policy_that_was_stored_without_a_hold_decides_at_every_call():
    state = policy_to_state(trained(frame_skip=3))
    del state["seat"]["hold"]
    policy = policy_from_state(state)
    assert policy.act(np.float32([0.5])) != policy.act(np.float32([-0.5]))


def test_a_clone_holds_its_action_as_long_as_the_recorded_player_did(tmp_path):
    pytest.importorskip("minari")
    recording = rollick.record(Drift, trained(frame_skip=3), 2, out=tmp_path / "demos")
    with rollick.Trainer(None, "bc", dataset=recording, out=tmp_path / "run", net_arch=[4]) as trainer:
        trainer.train(64)
    clone = rollick.load(tmp_path / "run")
    assert play(clone.act) == pytest.approx(rollick.evaluate(clone, Drift, 1).mean_return, abs=1e-4)
    with pytest.raises(rollick.UsageError, match="frame_skip=3"):
        rollick.evaluate(tmp_path / "run", Drift)


def test_an_atari_policy_holds_its_action_only_where_the_game_does_not(tmp_path):
    pytest.importorskip("ale_py")
    small = {"n_envs": 1, "resize": 8, "frame_stack": 1, "encoder": "flatten", "batch_size": 8}
    screens = np.random.default_rng(0).integers(0, 256, (9, 1, 1), np.uint8) * np.ones((210, 160), np.uint8)
    skipping = trained("ALE/Pong-v5", env_kwargs={"continuous": True}, **small)
    holding = trained("ALE/Pong-v5", env_kwargs={"continuous": True, "frameskip": 1}, **small)
    holding.load_state_dict(skipping.state_dict())
    decided = [skipping.act(each) for each in (screens[0], screens[3:5].max(0), screens[7:9].max(0))]
    assert len(np.unique(decided, axis=0)) == 3
    np.testing.assert_array_equal([holding.act(each) for each in screens], np.repeat(decided, 4, 0)[:9])
    pytest.importorskip("onnxruntime")
    assert "next_memory" in json.dumps(rollick.export(holding, tmp_path / "policy.onnx")[0].notes)
