"""What a run does when something goes wrong around it."""

import errno
import os
import shutil
import signal
import sys

import gymnasium
import numpy as np
import pytest
import torch
from support.runs import assert_same, learning_metrics
from support.toys import Constant, Faulty
from torch import nn

import rollick
from rollick.errors import EnvError, RollickError, StorageError, UsageError
from rollick.training.interrupts import Interrupted

QUICK = {"n_steps": 20, "n_envs": 2, "n_epochs": 1, "net_arch": [8], "preset": False, "report_every": 80}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("observation", r"CartPole-v1 \(copy 1\) returned NaN in observation\[2\] at step 106"),
        ("reward", r"CartPole-v1 \(copy 1\) returned infinity as the reward at step 106"),
        ("raise", r"copy 1.*the simulator hung up"),
    ],
)
def test_a_failing_environment_is_named_and_leaves_a_run_that_goes_on(tmp_path, monkeypatch, fault, message):
    with rollick.Trainer("CartPole-v1", out=tmp_path, wrappers=[{"name": Faulty, "fault": fault}], **QUICK) as trainer:
        trainer.train(80)
        sound = trainer.policy.state_dict()
        monkeypatch.setattr(Faulty, "countdown", 26)
        with pytest.raises(EnvError, match=message) as error:
            trainer.train(400)
    assert error.value.__notes__[-1].startswith("The run is saved at step 106: rollick resume ")
    saved = rollick.load(tmp_path).state_dict()
    assert_same(*({name: values for name, values in state.items() if "noise" not in name} for state in (sound, saved)))
    with rollick.Trainer.resume(tmp_path) as trainer:
        assert "2 of 2 environments restarted episodes" in trainer.session.notes[0]
        assert trainer.train().steps >= 400
        assert not trainer.summary()["exact"]
        assert all(np.isfinite(values).all() for values in trainer.policy.state_dict().values())


class Cornered(Constant):
    """Has no legal action at this time."""

    def __init__(self, when):
        super().__init__()
        self.when = when

    def action_masks(self):
        return np.full(2, self.time != self.when)


def test_a_mask_may_be_empty_only_in_a_final_observation():
    with rollick.Trainer(Cornered, env_kwargs={"when": 5}, **QUICK) as trainer:
        assert trainer.train(40).episodes == 8
    with rollick.Trainer(Cornered, env_kwargs={"when": 3}, **QUICK) as trainer:
        with pytest.raises(EnvError, match=r"\(copy 0\) returned a mask with no legal action at step 6"):
            trainer.train(40)
        with pytest.raises(UsageError, match="has failed"):
            trainer.train(40)


class Cusp(nn.Module):
    """Finite, with a gradient that is not."""

    def forward(self, values):
        return values + (values * 0).abs().sqrt()


@pytest.mark.parametrize("engine", ["tape", "eager"])
def test_a_gradient_that_is_not_finite_reaches_no_weight(tmp_path, engine):
    with rollick.Trainer(Constant, out=tmp_path, activation=Cusp, engine=engine, **QUICK) as trainer:
        before = [each.detach().clone() for each in trainer.policy.parameters()]
        with pytest.raises(RollickError, match="not finite at step 40"):
            trainer.train(400)
    assert all(map(torch.equal, before, trainer.policy.parameters()))


class Signalling(gymnasium.Wrapper):
    """Sends this process the signals planned for a step, counted over all copies."""

    plan = {}
    steps = 0

    def step(self, action):
        Signalling.steps += 1
        for number in Signalling.plan.get(Signalling.steps, ()):
            signal.raise_signal(number)
        return self.env.step(action)


@pytest.fixture
def send(monkeypatch):
    def send(step, *signals):
        monkeypatch.setattr(Signalling, "plan", {step: signals})
        monkeypatch.setattr(Signalling, "steps", 0)

    return send


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 133), (signal.SIGTERM, 160), (signal.SIGINT, 395)])
def test_a_signal_saves_in_mid_rollout_and_the_run_goes_on_exactly(tmp_path, send, number, step):
    settings = {"wrappers": [Signalling], "steps": 390, "memory": "gru", "memory_size": 4, **QUICK}
    with rollick.Trainer("CartPole-v1", out=tmp_path / "straight", **settings) as straight:
        straight.train()
    with rollick.Trainer("CartPole-v1", out=tmp_path / "run", **settings) as trainer:
        send(step, number)
        with pytest.raises(Interrupted, match=f"saved at step {step + step % 2}: rollick resume") as stop:
            trainer.train()
        assert stop.value.exit_code == 128 + number
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    send(0)
    with rollick.Trainer.resume(tmp_path / "run") as trainer:
        trainer.train()
    assert_same(trainer.policy.state_dict(), straight.policy.state_dict())
    assert_same(learning_metrics(tmp_path / "run"), learning_metrics(tmp_path / "straight"))


def test_a_second_ctrl_c_leaves_at_once_and_loses_no_checkpoint(tmp_path, send):
    trainer = rollick.Trainer("CartPole-v1", out=tmp_path, wrappers=[Signalling], checkpoint_every=40, **QUICK)
    send(133, signal.SIGINT, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt) as stop, trainer:
        trainer.train(400)
    assert not isinstance(stop.value, Interrupted)
    assert trainer.folder.checkpoints.steps() == [40, 80, 120]


def test_a_full_disk_keeps_the_earlier_checkpoints(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with rollick.Trainer(Constant, out=tmp_path, **QUICK) as trainer:
        trainer.train(40)
        with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space left"):
            patch.setattr(os, "fsync", full)
            trainer.train(80)
    with rollick.Trainer.resume(tmp_path) as trainer:
        assert trainer.steps == 40


def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(tmp_path):
    with rollick.Trainer("CartPole-v1", out=tmp_path, checkpoint_every=80, **QUICK) as straight:
        straight.train(160)
    damaged = max((tmp_path / "checkpoints" / "160").iterdir(), key=lambda file: file.stat().st_size)
    damaged.write_bytes(damaged.read_bytes()[:-1])
    with pytest.warns(match=damaged.name), rollick.Trainer.resume(tmp_path) as trainer:
        assert trainer.steps == 80
        trainer.train()
    assert_same(trainer.policy.state_dict(), straight.policy.state_dict())


def test_a_run_that_cannot_start_leaves_no_folder(tmp_path):
    with pytest.raises(UsageError, match="critic_keys"):
        rollick.Trainer(Constant, out=tmp_path / "deep" / "run", critic_keys=["x"])
    assert not list(tmp_path.iterdir())


def test_a_strangers_run_reads_no_data_set_without_trust(tmp_path):
    (tmp_path / "log.csv").write_text(
        "episode,obs,action\n" + "".join(f"{row // 4},0.{row},{row % 2}\n" for row in range(40))
    )
    with rollick.Trainer(None, "bc", dataset=str(tmp_path / "log.csv"), out=tmp_path / "own", batch_size=8) as trainer:
        trainer.train(16)
    copy = shutil.copytree(tmp_path / "own", tmp_path / "copy")
    with pytest.raises(UsageError, match=r"reads a data set.*--trust"):
        rollick.Trainer.resume(copy)
    rollick.Trainer.resume(copy, trust=True).close()


PARTS = """
import torch, rollick
from support.toys import Constant
class Env(Constant): pass
class Squash(torch.nn.Softsign): pass
class Algo(rollick.PPO): pass
class Hook(rollick.Callback): pass
def rate(progress): return 1e-3
"""


@pytest.mark.parametrize(
    ("setting", "name", "needed_to_load"),
    [("env", "Env", False), ("activation", "Squash", True), ("algo", "Algo", True), ("callbacks", "Hook", False),
     ("learning_rate", "rate", False)],
)  # fmt: skip
def test_a_strangers_run_imports_nothing_without_trust(tmp_path, monkeypatch, setting, name, needed_to_load):
    module = f"strangers_{setting}"
    (tmp_path / f"{module}.py").write_text(PARTS)
    monkeypatch.syspath_prepend(tmp_path)
    reference = [f"{module}:{name}"] if setting == "callbacks" else f"{module}:{name}"
    with rollick.Trainer(**{"env": "CartPole-v1", setting: reference}, out=tmp_path / "own", **QUICK) as trainer:
        trainer.train(40)
    copy = shutil.copytree(tmp_path / "own", tmp_path / "copy")
    del sys.modules[module]
    attempts = [lambda: rollick.Trainer.resume(copy)]
    if needed_to_load:
        attempts += [lambda: rollick.load(copy), lambda: rollick.Trainer("CartPole-v1", init_from=str(copy))]
    else:
        rollick.load(copy)
    if needed_to_load or setting == "env":
        attempts.append(lambda: rollick.evaluate(copy))
    for attempt in attempts:
        with pytest.raises(UsageError, match="--trust"):
            attempt()
    assert module not in sys.modules
    rollick.Trainer.resume(copy, trust=True).close()
    rollick.Trainer.resume(tmp_path / "own").close()
