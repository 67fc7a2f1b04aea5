"""Real models from Hugging Face, against what transformers itself makes of the same pictures."""

import gymnasium
import numpy as np
import pytest
import torch
from support.models import make_policy, pixels

import rollick
from rollick.settings import Part

pytestmark = pytest.mark.heavy

transformers = pytest.importorskip("transformers")

SIDE = 56
#: A transformer would enlarge each picture to 224 pixels, which makes training and export 16 times as slow.
OPTIONS = {"microsoft/resnet-50": {}, "facebook/dinov2-small": {"resolution": SIDE}}


class Lamp(gymnasium.Env):
    """Pays for telling how bright the left half of a picture is."""

    observation_space, action_space = pixels(SIDE, SIDE, 3), gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.picture = self.np_random.integers(0, 256, (SIDE, SIDE, 3), np.uint8)
        return self.picture, {}

    def step(self, action):
        return self.picture, float(action[0] * (self.picture[:, :28].mean() - 127.5)), True, False, {}


@pytest.fixture(scope="module", params=OPTIONS)
def original(request):
    """A model's name, and a function from pictures to transformers' own features of them."""
    try:
        model = transformers.AutoModel.from_pretrained(request.param)
    except OSError:
        pytest.skip(f"Hugging Face cannot be reached, so {request.param} is not tested.")
    kind = transformers.ConvNextImageProcessorPil if "resnet" in request.param else transformers.BitImageProcessorPil
    processor = kind.from_pretrained(request.param)

    @torch.no_grad()
    def features(pictures):
        inputs = processor(list(pictures), do_resize=False, do_center_crop=False, return_tensors="pt")
        return model(**inputs).pooler_output.flatten(1)

    return request.param, features


def pictures(count, side=SIDE):
    return np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)


@torch.no_grad()
def encoded(policy, observations):
    return policy.actor.encode(policy.inputs({"observation": torch.tensor(observations)}))


def trained(name, out, frozen):
    settings = {"n_envs": 2, "n_steps": 2, "batch_size": 4, "n_epochs": 1, "learning_rate": 1e-3, "eval_every": 0}
    encoder = {"name": "pretrained", "model": name, **OPTIONS[name]}
    with rollick.Trainer(Lamp, "ppo", out=out, encoder=encoder, freeze_encoder=frozen, **settings) as trainer:
        trainer.train(4)
        return trainer.policy


def test_features_are_the_models_own_at_its_own_size(original):
    name, features = original
    policy = make_policy(pixels(224, 224, 3), encoder=Part("pretrained", model=name), freeze_encoder=True)
    torch.testing.assert_close(encoded(policy, pictures(1, 224)), features(pictures(1, 224)), atol=1e-3, rtol=1e-3)


def test_a_frozen_model_is_still_itself_after_training_loading_and_export(original, tmp_path, monkeypatch):
    (name, features), runtime = original, pytest.importorskip("onnxruntime")
    trained(name, tmp_path / "run", frozen=True)
    monkeypatch.delattr("transformers.AutoModel.from_pretrained")
    policy, expected = rollick.load(tmp_path / "run"), features(pictures(3))
    torch.testing.assert_close(encoded(policy, pictures(3)), expected, atol=1e-3, rtol=1e-3)
    rollick.export(policy, tmp_path / "policy.onnx")
    (actions,) = runtime.InferenceSession(tmp_path / "policy.onnx").run(["action"], {"observation": pictures(3)})
    with torch.no_grad():
        np.testing.assert_allclose(actions, policy.head(policy.actor.layers(expected), {}), atol=1e-4)


def test_fine_tuning_moves_the_features_and_the_run_keeps_them(original, tmp_path):
    name, features = original
    tuned = encoded(trained(name, tmp_path, frozen=False), pictures(2))
    assert tuned.isfinite().all()
    assert not torch.allclose(tuned, features(pictures(2)), atol=1e-3)
    assert torch.equal(encoded(rollick.load(tmp_path), pictures(2)), tuned)
