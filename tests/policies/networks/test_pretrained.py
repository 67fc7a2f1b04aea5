import json
import shutil
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from safetensors.torch import load_file, save_file
from support.models import VECTOR, make_batch, make_policy, pixels, rebuilt, samples

from rollick.errors import UsageError
from rollick.policies import restoring
from rollick.settings import Part

pytestmark = pytest.mark.heavy

transformers = pytest.importorskip("transformers")

PHOTO = pixels(40, 40, 3)
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
PATCHES = {"image_size": 16, "patch_size": 8}


def pretrained(model, observation=PHOTO, options=None, **settings):
    return make_policy(observation, encoder=Part("pretrained", model=str(model), **options or {}), **settings)


def features(policy, batch):
    return policy.actor.encode(policy.inputs(batch))


def edited(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def resnet(tmp_path):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 6], depths=[1, 1], layer_type="basic")
    transformers.ResNetModel(config).save_pretrained(tmp_path / "resnet")
    return tmp_path / "resnet"


@pytest.mark.parametrize("frozen", [False, True])
def test_only_fine_tuning_reaches_the_weights_and_neither_moves_the_statistics(resnet, frozen):
    policy = pretrained(resnet, freeze_encoder=frozen)
    batch, before = make_batch(policy, 4), policy.state_dict()
    acting = policy.values(batch)
    with policy.learning():
        learning = policy.evaluate(batch)[1]
    learning.sum().backward()
    assert torch.equal(learning, acting)
    assert {each.grad is None for each in policy.actor.encoder.parameters()} == {frozen}
    np.testing.assert_equal(policy.state_dict(), before)


def test_each_grey_frame_of_a_stack_is_read_as_a_colour_picture(resnet):
    stack, single = pretrained(resnet, pixels(4, 40, 40)), pretrained(resnet)
    frames = make_batch(stack, 1)["observation"]
    coloured = frames[0, ..., None].expand(-1, -1, -1, 3)
    expected = features(single, {"observation": coloured}).reshape(1, -1)
    torch.testing.assert_close(features(stack, {"observation": frames}), expected)


def test_a_picture_in_a_dict_is_joined_with_the_rest_and_outlives_its_folder(resnet):
    space = spaces.Dict(view=PHOTO, speed=VECTOR)
    policy, seen = pretrained(resnet, space), samples(space, 1)[0]
    shutil.rmtree(resnet)
    assert policy.actor.encoded_size == 6 + 4
    assert rebuilt(policy).act(seen) == policy.probabilities(seen).argmax()


@pytest.mark.parametrize("options", [{}, {"resolution": 24}])
def test_a_transformer_gets_pictures_in_its_own_size_or_in_one_that_is_asked_for(tmp_path, options):
    config = transformers.ViTConfig(**TINY, **PATCHES)
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path)
    policy = pretrained(tmp_path, options=options)
    sizes = []
    embeddings = policy.actor.encoder.networks[0].model.embeddings
    embeddings.register_forward_hook(lambda module, given, output: sizes.append(output.shape[1]))
    assert features(policy, make_batch(policy, 2)).shape == (2, 8)
    assert sizes == [1 + (9 if options else 4)]


def test_clip_lends_its_half_for_pictures(tmp_path):
    words = {"vocab_size": 4, "bos_token_id": 1, "eos_token_id": 2}
    clip = transformers.CLIPModel(transformers.CLIPConfig(text_config=TINY | words, vision_config=TINY | PATCHES))
    clip.save_pretrained(tmp_path)
    policy = rebuilt(pretrained(tmp_path, pixels(16, 16, 3), picture_codes=0))
    batch = make_batch(policy, 2)
    expected = clip.vision_model(batch["observation"].permute(0, 3, 1, 2) / 255).pooler_output
    torch.testing.assert_close(features(policy, batch), expected)


def test_a_folders_own_code_is_never_run(resnet):
    (resnet / "own.py").write_text(f"open({str(resnet / 'ran')!r}, 'w')")
    edited(resnet / "config.json", auto_map={"AutoConfig": "own.Config", "AutoModel": "own.Model"})
    rebuilt(pretrained(resnet))
    edited(resnet / "config.json", model_type="own")
    with pytest.raises(UsageError, match="from its own code alone"):
        pretrained(resnet)
    assert not (resnet / "ran").exists()


@pytest.mark.parametrize("changes", [{"model_type": "timm_wrapper"}, {"backbone": "another"}, {"model_type": "own"}])
def test_a_saved_architecture_that_names_other_code_is_refused(resnet, changes):
    state = pretrained(resnet).state_dict()
    key = "actor.encoder.networks.0.architecture"
    architecture = json.loads(state[key].tobytes())
    architecture["config"] |= changes
    state[key] = np.frombuffer(json.dumps(architecture).encode(), np.uint8)
    with restoring({"policy": state}), pytest.raises(UsageError, match="from its own code alone"):
        pretrained(resnet)


def test_missing_weights_are_an_error(resnet):
    weights = load_file(resnet / "model.safetensors")
    del weights["embedder.embedder.convolution.weight"]
    save_file(weights, resnet / "model.safetensors", {"format": "pt"})
    with pytest.raises(UsageError, match=r"no weights for embedder\.embedder\.convolution\.weight"):
        pretrained(resnet)
    (resnet / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UsageError, match="could not be loaded"):
        pretrained(resnet)


def test_what_cannot_be_used_is_refused(resnet, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="needs the option model"):
        make_policy(PHOTO, encoder="pretrained")
    with pytest.raises(UsageError, match="set picture_codes=0"):
        pretrained(resnet, pixels(9, 9, 3))
    with pytest.raises(UsageError, match="could not be loaded"):
        pretrained(tmp_path / "absent")
    transformers.BertModel(transformers.BertConfig(**TINY, vocab_size=4)).save_pretrained(tmp_path / "bert")
    with pytest.raises(UsageError, match="does not read pictures"):
        pretrained(tmp_path / "bert")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(UsageError, match=r"pip install .*\[pretrained\]"):
        pretrained(resnet)


SCALE = {"image_mean": [0.25] * 3, "image_std": [0.5] * 3}


@pytest.mark.parametrize(
    ("file", "content", "expected"),
    [
        ("preprocessor_config.json", SCALE, (0.25, 0.5)),
        ("processor_config.json", {"image_processor": SCALE}, (0.25, 0.5)),
        ("preprocessor_config.json", SCALE | {"do_normalize": False}, (0, 1)),
    ],
)
def test_pictures_are_standardised_as_the_preprocessor_says_wherever_it_is_kept(resnet, file, content, expected):
    (resnet / file).write_text(json.dumps(content))
    (network,) = pretrained(resnet).actor.encoder.networks
    assert (network.mean[0].item(), network.deviation[0].item()) == expected
