import base64
import json
import pickle
import sys
import zipfile

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.runs import command

import rollick

sb3 = pytest.importorskip("stable_baselines3")
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize  # noqa: E402

VECTOR, THREE = spaces.Box(-5, 20, (4,)), spaces.Discrete(3)
LEVERS = spaces.Box(np.float32([-2, 0]), np.float32([2, 10]))
PHOTO, PLANES = spaces.Box(0, 255, (44, 52, 3), np.uint8), spaces.Box(0, 255, (2, 44, 52), np.uint8)
PARTS = spaces.Dict({"gear": THREE, "arm": VECTOR, "dials": spaces.MultiDiscrete([2, 3]), "view": PHOTO})
NARROW = {"features_extractor_kwargs": {"features_dim": 8}}


class Noise(gymnasium.Env):
    def __init__(self, observations=VECTOR, actions=THREE):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed or 0)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.time += 1
        return self.observation_space.sample(), float(np.sum(action)), self.time == 5, False, {}


def saved(path, algo, env, policy="MlpPolicy", steps=4, **options):
    """A model that has seen a few steps, and whose actions depend strongly on what it sees."""
    small = {"n_steps": 4, "batch_size": 4} if algo == "PPO" else {} if algo == "A2C" else {"buffer_size": 8}
    options["policy_kwargs"] = {"net_arch": [8, 6]} | options.get("policy_kwargs", {})
    model = getattr(sb3, algo)(policy, env, seed=0, **small | options)
    if steps:
        model.learn(steps)
    with torch.no_grad():
        for name, values in model.policy.named_parameters():
            values.normal_(0, 0.1 if "bias" in name else 1.5 * values[0].numel() ** -0.5)
    model.save(path)
    return model


def assert_same_actions(policy, model, space, normalise=lambda values: values):
    space.seed(1)
    observations = [space.sample() for _ in range(1000)]
    is_dict = isinstance(space, spaces.Dict)
    batch = (
        {key: np.stack([each[key] for each in observations]) for key in space} if is_dict else np.stack(observations)
    )
    expected = model.predict(normalise(batch), deterministic=True)[0]
    assert len(np.unique(expected, axis=0)) > 1
    np.testing.assert_allclose(policy.act(batch), expected, atol=1e-4)
    return batch


@pytest.mark.parametrize(
    ("algo", "policy", "observations", "actions", "options"),
    [
        ("PPO", "MlpPolicy", VECTOR, LEVERS, {"net_arch": {"pi": [7], "vf": [5, 4]}, "activation_fn": torch.nn.ELU}),
        ("PPO", "MlpPolicy", spaces.Discrete(9), spaces.MultiDiscrete([3, 4]), {}),
        ("A2C", "MlpPolicy", spaces.Box(-2, 3, (2, 3, 4)), spaces.MultiBinary(3), {}),
        ("A2C", "CnnPolicy", PLANES, LEVERS, NARROW | {"share_features_extractor": False, "net_arch": []}),
        ("PPO", "MultiInputPolicy", PARTS, LEVERS, {"features_extractor_kwargs": {"cnn_output_dim": 8}}),
        ("DQN", "MlpPolicy", spaces.Box(-5, 5, (4,)), THREE, {}),
        ("DQN", "MlpPolicy", spaces.Box(0, 255, (5, 6, 3), np.uint8), spaces.Discrete(20), {}),
        ("SAC", "MlpPolicy", VECTOR, LEVERS, {}),
        ("SAC", "CnnPolicy", PHOTO, LEVERS, NARROW),
        ("TD3", "MlpPolicy", VECTOR, LEVERS, {}),
        ("DDPG", "MlpPolicy", VECTOR, LEVERS, {}),
    ],
)
def test_a_model_gives_its_own_actions_on_a_thousand_observations(
    tmp_path, algo, policy, observations, actions, options
):
    model = saved(tmp_path / "model.zip", algo, Noise(observations, actions), policy, policy_kwargs=options)
    imported = rollick.load(tmp_path / "model.zip")
    assert (type(imported.settings).__name__, imported.seat.observation.space) == (algo, observations)
    batch = assert_same_actions(imported, model, observations)
    if algo in ("PPO", "A2C"):
        values = model.policy.predict_values(model.policy.obs_to_tensor(batch)[0]).detach()[:, 0]
        np.testing.assert_allclose(imported.value(batch), values, atol=1e-4)


def test_images_play_with_their_channels_at_either_end_where_the_file_cannot_tell(tmp_path):
    model = saved(tmp_path / "model.zip", "PPO", Noise(PLANES, LEVERS), "CnnPolicy", 0, policy_kwargs=NARROW)
    assert_same_actions(rollick.load(tmp_path / "model.zip"), model, PLANES)
    assert rollick.evaluate(tmp_path / "model.zip", lambda: Noise(PLANES, LEVERS), 1).lengths == [5]


@pytest.mark.parametrize(("algo", "dtype"), [("PPO", np.float32), ("SAC", np.float64)])
def test_the_statistics_of_vecnormalize_are_needed_found_and_trusted(tmp_path, algo, dtype):
    space, path = spaces.Box(100, 120, (4,), dtype), tmp_path / "model.zip"
    env = VecNormalize(DummyVecEnv([lambda: Noise(space, LEVERS)]), clip_obs=1.5)
    model = saved(path, algo, env, steps=8)
    with pytest.raises(rollick.UsageError, match=r"trained with VecNormalize.*model\.zip:vecnormalize\.pkl"):
        rollick.load(path, trust=True)
    env.save(tmp_path / "stats.pkl")
    assert_same_actions(rollick.load(f"{path}:{tmp_path / 'stats.pkl'}", trust=True), model, space, env.normalize_obs)
    env.save(tmp_path / "vec_normalize.pkl")
    with pytest.raises(rollick.UsageError, match=r"vec_normalize\.pkl.*--trust"):
        rollick.load(path)
    assert_same_actions(rollick.load(path, trust=True), model, space, env.normalize_obs)


def test_statistics_beside_an_off_policy_model_count_only_if_they_are_its_own(tmp_path):
    space = spaces.Box(-30, 30, (4,))
    env = VecNormalize(DummyVecEnv([lambda: Noise(space, LEVERS)]))
    normalised, plain = (
        saved(tmp_path / "a.zip", "TD3", env, steps=8),
        saved(tmp_path / "b.zip", "TD3", Noise(space, LEVERS)),
    )
    env.save(tmp_path / "vecnormalize.pkl")
    assert_same_actions(rollick.load(tmp_path / "a.zip", trust=True), normalised, space, env.normalize_obs)
    assert_same_actions(rollick.load(tmp_path / "b.zip"), plain, space)


@pytest.mark.parametrize("algo", ["PPO", "SAC"])
def test_a_model_works_wherever_a_run_does_without_its_library(tmp_path, monkeypatch, algo):
    path, env = tmp_path / "model.zip", gymnasium.make("Pendulum-v1")
    model = saved(path, algo, env)
    for name in [name for name in sys.modules if name.startswith("stable_baselines3")]:
        monkeypatch.setitem(sys.modules, name, None)
    code, out, _ = command("evaluate", path, "--env", "Pendulum-v1", "--episodes", 1, "--json")
    assert (code, json.loads(out)["mean_length"]) == (0, 200)
    with rollick.Trainer("Pendulum-v1", algo.lower(), init_from=path, n_envs=1) as trainer:
        assert_same_actions(trainer.policy, model, env.observation_space)
    if algo == "PPO" and pytest.importorskip("onnxruntime"):
        assert rollick.export(path, tmp_path / "policy.onnx")[0].notes["Source"] == ["model.zip at step 4"]


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_nothing_in_a_file_is_run_and_what_cannot_be_imported_is_named(tmp_path):
    saved(tmp_path / "model.zip", "PPO", Noise(), policy_kwargs={"activation_fn": torch.nn.Softplus})
    with pytest.raises(rollick.UsageError, match="Softplus"):
        rollick.load(tmp_path / "model.zip")
    with pytest.raises(rollick.UsageError, match="plays as it is"):
        rollick.load(tmp_path / "model.zip", simulations=16)
    with zipfile.ZipFile(tmp_path / "model.zip") as old, zipfile.ZipFile(tmp_path / "odd.zip", "w") as new:
        entry = {":serialized:": base64.b64encode(pickle.dumps(Touch(str(tmp_path / "touched")))).decode()}
        new.writestr("data", json.dumps(json.loads(old.read("data")) | {"action_space": entry}))
        new.writestr("policy.pth", old.read("policy.pth"))
    (tmp_path / "junk.zip").write_text("no archive")
    for name, words in (("odd", "open space"), ("junk", "cannot be read as a Stable"), ("none", "no file")):
        with pytest.raises(rollick.RollickError, match=words):
            rollick.load(tmp_path / f"{name}.zip")
    assert not (tmp_path / "touched").exists()
