import json
import pickle
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import safetensors.numpy
import torch
from gymnasium import spaces
from support.models import MIXED, built_in_models, make_policy, make_seat, pixels, stirred
from support.runs import assert_same, command
from support.tools import Shelf, quick_run

import rollick
from rollick.spaces import ActionLayout, Layout, Preprocessing, Seat
from rollick.tools.export import onnx_check
from rollick.tools.export.export import export
from rollick.tools.export.onnx_graph import Graph

runtime = pytest.importorskip("onnxruntime")
MODELS = built_in_models()


def stirred_run(out, env, **settings):
    """A run whose normaliser has moved, and whose actions depend strongly on what it sees."""
    with rollick.Trainer(env, out=out, n_steps=32, n_epochs=1, preset=False, **settings) as trainer:
        trainer.train(64)
        torch.manual_seed(0)
        stirred(trainer.policy)
        trainer.save()
    return out


def processed_seat(space, axes, action=MIXED, **steps):
    steps = Preprocessing(Layout(space), {"observation": axes} if axes else {}, **steps)
    return Seat(steps.layout, ActionLayout(action), pictures=steps.pictures, preprocessing=steps)


def test_normalised_pendulum_matches_act_where_the_action_saturates_at_batches_of_1_and_7(tmp_path):
    run = stirred_run(tmp_path / "run", "Pendulum-v1")
    code, out, _ = command("export", run, "--out", tmp_path / "out" / "policy.onnx")
    assert code == 0
    assert "observations from the environment" in out
    (file,) = (tmp_path / "out").iterdir()
    assert str(Path(rollick.__file__).parent).encode() not in file.read_bytes()
    session, policy = runtime.InferenceSession(file), rollick.load(run)
    observations = np.random.default_rng(0).uniform(-8, 8, (56, 3)).astype(np.float32)
    expected = policy.act(observations)
    assert 0 < (np.abs(expected) == 2).mean() < 1
    for size in (1, 7):
        found = [session.run(["action"], {"observation": rows})[0] for rows in observations.reshape(-1, size, 3)]
        np.testing.assert_allclose(np.concatenate(found), expected, atol=1e-4)


def test_a_nested_observation_a_mask_and_memory_are_named_inputs_in_their_own_types(tmp_path):
    run = stirred_run(tmp_path / "run", Shelf, memory="lstm", memory_size=4, net_arch=[8])
    (exported,) = export(run, tmp_path / "policy.onnx")
    session, policy, env = runtime.InferenceSession(exported.path), rollick.load(run), Shelf()
    observation, memory = env.reset(seed=0)[0], np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)
    for _ in range(40):
        (angles, grip), wanted = observation["arm"], observation["wanted"]
        feed = {"observation.wanted": wanted, "observation.arm.0": angles, "observation.arm.1": grip}
        feed = {name: np.asarray(value)[None] for name, value in (feed | {"mask": observation["action_mask"]}).items()}
        action, memory = session.run(["action", "next_memory"], feed | {"memory": memory})
        assert (action.dtype, action.tolist()) == (np.int64, [policy.act(observation)])
        observation = env.step(action[0])[0]


@pytest.mark.parametrize(
    ("space", "axes", "steps"),
    [
        (pixels(20, 30, 3), "HWC", {"crop": (2, 18, 3, 30), "grayscale": True, "resize": (6, 7), "frame_stack": 3}),
        (pixels(3, 20, 30), "CHW", {"resize": (5, 40)}),
        (spaces.Box(0, 1, (2, 9, 9, 3)), "SHWC", {"grayscale": True, "crop": (0, 5, 1, 6)}),
        (spaces.Discrete(4, start=2), None, {"frame_stack": 3}),
    ],
)
def test_the_graph_preprocesses_raw_frames_as_act_does(space, axes, steps):
    policy = stirred(make_policy(seat=processed_seat(space, axes, **steps), net_arch=[8], encoder="flatten"))
    graph = Graph(policy)
    memory = [torch.zeros(2, *graph.signature["memory"][0])] if "memory" in graph.signature else []
    space.seed(0)
    for _ in range(5):
        observation = np.stack([space.sample(), space.sample()])
        outputs = graph([torch.from_numpy(observation), *memory])
        memory, expected = outputs[4:], policy.act(observation)
        for found, wanted in zip(outputs, [expected["aim"], expected["gear"], *expected["rest"]], strict=False):
            assert found.numpy().dtype == wanted.dtype
            np.testing.assert_allclose(found, wanted, atol=0.02)


def test_any_key_is_exported_under_its_own_name(tmp_path):
    keys = ['pipe 2"', "it's\\", "a\nb", "größe {x}", '") or exit("']
    space = spaces.Dict({key: spaces.Box(-1, 1, (1,)) for key in keys})
    (exported,) = export(stirred(make_policy(space, space)), tmp_path / "policy.onnx")
    session = runtime.InferenceSession(exported.path)
    assert {each.name for each in session.get_inputs()} == {f"observation.{key}" for key in keys}
    assert {each.name for each in session.get_outputs()} == {f"action.{key}" for key in keys}
    opsets = pytest.importorskip("onnx").load(exported.path).opset_import
    assert [(each.domain, each.version) for each in opsets] == [("", 20)]


def test_the_environments_own_mask_rules_out_allowed_actions():
    seat = make_seat(action=spaces.Discrete(5), allowed=[4, 1], masked=True)
    graph = Graph(make_policy(seat=seat))
    masks = torch.tensor([[1, 0, 1, 1, 1], [1, 1, 1, 1, 0]], dtype=torch.int8)
    assert graph([torch.zeros(2, 4), masks])[0].tolist() == [4, 1]


def test_a_graph_that_acts_otherwise_is_an_error_and_is_not_written(tmp_path):
    class TwoFaced(torch.nn.Linear):
        def __init__(self, shape):
            super().__init__(shape[0], 8)

        def forward(self, observation):
            return super().forward(-observation if torch.compiler.is_exporting() else observation)

    with pytest.raises(onnx_check.MismatchError, match="where the original gives"):
        export(stirred(make_policy(encoder=TwoFaced, net_arch=[])), tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_each_policy_gets_a_file_of_weights_that_load_back(tmp_path):
    run = quick_run(tmp_path / "run", "mpe2:simple_adversary_v3")
    for suffix, read in (("npz", np.load), ("safetensors", safetensors.numpy.load_file)):
        assert command("export", run, "--out", tmp_path / f"w.{suffix}")[0] == 0
        for name in ("agent", "adversary"):
            (file,) = tmp_path.glob(f"w-{name}*.{suffix}")
            assert_same(dict(read(file)), rollick.load(run, file.stem.removeprefix("w-")).state_dict())


def test_exports_during_training_change_nothing(tmp_path):
    run = quick_run(tmp_path / "run", "CartPole-v1", 48, callbacks=[{"name": "export", "every": 32}])
    assert [file.name for file in (run / "exports").iterdir()] == ["32.onnx"]
    plain = quick_run(tmp_path / "plain", "CartPole-v1", 48)
    assert_same(rollick.load(run).state_dict(), rollick.load(plain).state_dict())


def test_a_missing_extra_and_an_unknown_format_are_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(rollick.UsageError, match=r'pip install "\.\[export\]"'):
        export(make_policy(), tmp_path / "policy.onnx")
    with pytest.raises(rollick.UsageError, match=r"\.onnx or \.safetensors or \.npz"):
        export(make_policy(), tmp_path / "policy.pt")
    with pytest.raises(rollick.UsageError, match="checkpoint 'best' would come from a run"):
        export(make_policy(), tmp_path / "policy.npz", checkpoint="best")


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_built_in_model_passes_the_check(tmp_path, name):
    (exported,) = export(stirred(make_policy(**MODELS[name])), tmp_path / "policy.onnx")
    assert exported.path.stat().st_size


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "settings"),
    [
        *(("CartPole-v1", {"algo": algo}) for algo in ("a2c", "trpo", "dqn", "rainbow", "sac")),
        *(("Pendulum-v1", {"algo": algo}) for algo in ("sac", "td3", "ddpg")),
        ("Pendulum-v1", {"allowed_actions": [[-2], [2]], "frame_stack": 3, "frame_skip": 2}),
        ("rollick/ConnectFour-v0", {"algo": "dqn"}),
        ("mpe2:simple_adversary_v3", {"central_critic": True}),
        ("ALE/Pong-v5", {}),
    ],
)
def test_every_algorithm_passes_the_check_on_real_observations(tmp_path, env, settings):
    with rollick.Trainer(env, out=tmp_path / "run", preset=False, **settings) as trainer:
        trainer.save()
    for exported in export(tmp_path / "run", tmp_path / "policy.onnx"):
        assert "from the environment" in exported.notes["Checked"][0]


@pytest.mark.slow
def test_a_cloned_policy_with_no_environment_is_checked_on_random_observations(tmp_path):
    random = np.random.default_rng(0)
    observations, actions = random.normal(size=(200, 3)).astype(np.float32), random.integers(3, size=200)
    np.savez(tmp_path / "data.npz", observations=observations, actions=actions)
    with rollick.Trainer(algo="bc", dataset=str(tmp_path / "data.npz"), out=tmp_path / "run") as trainer:
        trainer.train(512)
    (exported,) = export(tmp_path / "run", tmp_path / "policy.onnx")
    assert "on random observations only" in exported.notes["Checked"][0]


PLAYER = """
import importlib.util, json, pickle, sys
import gymnasium, numpy as np, onnxruntime

assert not any(map(importlib.util.find_spec, ("torch", "rollick", "onnx")))
session = onnxruntime.InferenceSession(sys.argv[1])
if sys.argv[2].endswith(".pickle"):
    feeds = pickle.load(open(sys.argv[2], "rb"))
    print(json.dumps([session.run(["action"], feed)[0][0].tolist() for feed in feeds]))
    sys.exit()
env, actions = gymnasium.make(sys.argv[2]), []
memory = {each.name: np.zeros((1, each.shape[1]), np.float32) for each in session.get_inputs()[1:]}
observation, done = env.reset(seed=0)[0], False
while not done:
    action, *rest = session.run(None, {"observation": observation[None], **memory})
    memory = dict(zip(memory, rest))
    actions.append(action[0].tolist())
    observation, _, terminated, truncated, _ = env.step(action[0])
    done = terminated or truncated
print(json.dumps(actions))
"""


@pytest.mark.slow
def test_exports_act_alike_where_only_onnx_runtime_and_gymnasium_are_installed(tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    python = tmp_path / "venv" / "bin" / "python"
    wanted = [f"{name}=={metadata.version(name)}" for name in ("onnxruntime", "gymnasium")]
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *wanted], check=True)

    def play(run, what):
        export(run, run / "policy.onnx")
        return json.loads(subprocess.check_output([python, "-I", "-c", PLAYER, run / "policy.onnx", what]))

    for memory in ("none", "lstm"):
        run = stirred_run(tmp_path / memory, "Pendulum-v1", memory=memory, memory_size=8)
        actions, policy, env = play(run, "Pendulum-v1"), rollick.load(run), gymnasium.make("Pendulum-v1")
        observation = env.reset(seed=0)[0]
        for action in actions:
            np.testing.assert_allclose(action, policy.act(observation), atol=1e-4)
            observation = env.step(np.array(action, env.action_space.dtype))[0]
        assert len(np.unique(actions)) > 1

    run = stirred_run(tmp_path / "shelf", "support.tools:Shelf")
    observations = [Shelf().reset(seed=seed)[0] for seed in range(100)]
    names = ("observation.wanted", "observation.arm.0", "observation.arm.1", "mask")
    rows = [(each["wanted"], *each["arm"], each["action_mask"]) for each in observations]
    feeds = [{name: np.asarray(value)[None] for name, value in zip(names, row, strict=True)} for row in rows]
    (tmp_path / "feeds.pickle").write_bytes(pickle.dumps(feeds))
    assert play(run, tmp_path / "feeds.pickle") == list(map(rollick.load(run).act, observations))
