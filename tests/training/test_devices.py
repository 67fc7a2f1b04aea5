import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from support.runs import assert_same
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import rollick
from rollick.config.run import RunSettings
from rollick.engine import Engine
from rollick.engine.primitives import watching
from rollick.errors import UsageError
from rollick.policies.networks.cnn import Cnn
from rollick.training.devices import choose_device, portable

PPO = {"n_envs": 8, "n_steps": 16, "n_epochs": 2, "learning_rate": 3e-3, "encoder": {"name": "cnn", "features": 16}}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA GPU.")


class Lamp(gymnasium.Env):
    """Pays for naming the half of the picture that is lit."""

    observation_space = spaces.Box(0, 255, (12, 12, 3), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.picture = int(self.np_random.integers(2)), np.zeros((12, 12, 3), np.uint8)
        self.picture[6 * self.side : 6 * self.side + 6] = 255
        return self.picture, {}

    def step(self, action):
        return self.picture, float(action == self.side), True, False, {}


def types_in_cnn(policy):
    seen = []
    cnn = next(module for module in policy.modules() if isinstance(module, Cnn))
    with cnn.register_forward_hook(lambda module, given, result: seen.append(result.dtype)):
        policy.probabilities(np.zeros((12, 12, 3), np.uint8))
    return set(seen)


def test_bf16_learns_on_the_tape_and_leaves_a_checkpoint_in_float32(tmp_path):
    with rollick.Trainer(Lamp, precision="bf16", engine="tape", out=tmp_path, **PPO) as trainer:
        trainer.train(1024)
        assert trainer.evaluate(20).mean_return == 1
        assert types_in_cnn(trainer.policy) == {torch.bfloat16}
        assert types_in_cnn(portable(trainer.policy)) == {torch.float32}
        weights = trainer.policy.state_dict()
    loaded = rollick.load(tmp_path)
    assert types_in_cnn(loaded) == {torch.float32}
    assert_same(loaded.state_dict(), weights)
    with rollick.Trainer.resume(tmp_path, env=Lamp, precision="float32") as trainer:
        assert types_in_cnn(trainer.policy) == {torch.float32}


def test_a_target_network_in_bf16_keeps_weights_of_its_own():
    with rollick.Trainer(Lamp, "dqn", precision="bf16", buffer_size=100, encoder=PPO["encoder"]) as trainer:
        target = trainer.roster.learning[0].learner.target.module
        own = [module for module in target.modules() if "forward" in vars(module)]
        assert own
        assert all(module.forward.args == (module,) for module in own)


def test_bf16_without_convolutions_is_refused():
    with pytest.raises(UsageError, match="precision=bf16 has no effect"):
        rollick.Trainer("CartPole-v1", precision="bf16")


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_missing_gpu_is_refused_with_the_cause(tmp_path, monkeypatch, device):
    monkeypatch.setattr(getattr(torch, device), "is_available", lambda: False)
    with pytest.raises(UsageError, match=f"device={device} is not possible: PyTorch .*(without|no such GPU)"):
        rollick.Trainer("CartPole-v1", device=device, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    with pytest.raises(UsageError, match="engine=tape runs on the CPU"):
        rollick.Trainer("CartPole-v1", device=device, engine="tape")


@pytest.mark.parametrize(
    ("device", "width", "has_gpu", "chosen"),
    [("auto", 64, True, "cpu"), ("auto", 1024, True, "cuda"), ("auto", 1024, False, "cpu"), ("cpu", 1024, True, "cpu")],
)
def test_only_auto_takes_a_gpu_and_only_for_a_large_network(monkeypatch, device, width, has_gpu, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    assert choose_device(torch.nn.Linear(width, width, device="meta"), RunSettings(device=device)) == chosen


class OneDevice(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), options=None):
        tensors = filter(torch.is_tensor, tree_leaves((args, options)))
        assert not any(each.is_cpu or each.dtype == torch.float64 for each in tensors), operation
        return operation(*args, **options or {})


@pytest.mark.parametrize(
    ("env", "algo", "settings"),
    [
        ("CartPole-v1", "ppo", {"memory": "gru", "sequence_length": 2, "target_kl": 0.1}),
        ("Pendulum-v1", "trpo", {"cg_max_steps": 1}),
        ("rollick/TicTacToe-v0", "rainbow", {}),
        ("rollick/TicTacToe-v0", "mmd", {}),
        (Lamp, "a2c", {"encoder": PPO["encoder"]}),
        ("Pendulum-v1", "sac", {}),
        ("Pendulum-v1", "td3", {}),
    ],
)
def test_no_recorded_function_leaves_a_tensor_on_the_cpu_or_needs_doubles(monkeypatch, env, algo, settings):
    """The meta device, which has shapes and no numbers, stands in for a GPU. Apple's have no doubles."""
    names = []

    def observe(primitive, arguments):
        is_draw = primitive.name == "draw"
        return torch.empty(arguments["shape"], device="meta") if is_draw else primitive.function(**arguments)

    def try_on_meta(function, example, name, device, capture):
        batch = {key: torch.from_numpy(value).to(device) for key, value in example.items()}
        with monkeypatch.context() as patch, OneDevice():
            patch.setattr(watching, "observer", observe)
            patch.setattr(torch.Tensor, "is_mps", True)
            outputs = {key: torch.zeros(value.shape) for key, value in function(batch).items()}
        names.append(name)
        return Engine("eager").record(lambda _: outputs, example, name)

    monkeypatch.setattr("rollick.engine.core.DeviceProgram", try_on_meta)
    monkeypatch.setattr("rollick.training.devices.choose_device", lambda *_: "meta")
    rollick.Trainer(env, algo, preset=False, **settings).close()
    assert {"update", "act"} <= set(names)


@needs_cuda
@pytest.mark.parametrize(("algo", "env"), [("ppo", "CartPole-v1"), ("dqn", "CartPole-v1"), ("sac", "Pendulum-v1")])
def test_cuda_graphs_train_as_eager_does_and_checkpoints_cross_both_ways(tmp_path, algo, env):
    settings = {"preset": False, "device": "cuda"} | ({"n_steps": 64} if algo == "ppo" else {"learning_starts": 200})
    weights = []
    for engine in ("eager", "auto"):
        with rollick.Trainer(env, algo, engine=engine, out=tmp_path / engine, **settings) as trainer:
            trainer.train(256)
            weights.append(trainer.policy.state_dict())
    assert trainer.summary()["engine"] == "cuda"
    for name, expected in weights[0].items():
        np.testing.assert_allclose(weights[1][name], expected, atol=1e-3, err_msg=name)
    assert_same(rollick.load(tmp_path / "auto").state_dict(), weights[1])
    for steps, device in ((320, "cpu"), (384, "cuda")):
        with rollick.Trainer.resume(tmp_path / "auto", device=device) as trainer:
            assert (trainer.train(steps).steps, trainer.policy.device.type) == (steps, device)
