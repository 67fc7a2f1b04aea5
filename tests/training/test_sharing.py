import threading
import time

import numpy as np
import pytest
from support.runs import assert_same, learning_metrics
from support.toys import Constant

import rollick
from rollick.engine import threads
from rollick.envs.workers import spreading
from rollick.training import sharing

RUNS = {
    "sac": ("Pendulum-v1", 40, {"learning_starts": 20, "net_arch": [256, 256], "n_envs": 2}),
    "ppo": ("ALE/Pong-v5", 96, {"n_envs": 3, "n_steps": 8, "batch_size": 12, "n_epochs": 1}),
}


class Free:
    """A machine on which a run is told of these numbers of free cores, one after each rollout, and then the last."""

    due = 0

    def __init__(self, monkeypatch, *counts):
        self.counts = list(counts)
        monkeypatch.setattr(sharing, "cores_for_one_run", lambda: max(counts))
        monkeypatch.setattr(sharing, "FreeCores", lambda: self)

    def count(self):
        return self.counts.pop(0) if len(self.counts) > 1 else self.counts[0]


@pytest.fixture(autouse=True)
def _anything_pays(monkeypatch):
    for name, value in {"_TO_START": 1e-9, "_LEAST_SHARE": 1e-9, "_LEAST_PART": 0, "_ROOM_PER_WORKER": 1}.items():
        monkeypatch.setattr(spreading, name, value)
    monkeypatch.setattr(spreading, "_TO_JUDGE", np.inf)
    yield
    threads.plan_for_threads(1)


def helpers():
    return sum(each.name.startswith("rollick-helper") for each in threading.enumerate())


def finish(trainer):
    """The final weights, and the most helper threads and workers that took part."""
    most = np.zeros(2, int)
    with trainer:
        worlds = trainer.stage.worlds
        for _ in trainer.iterate():
            while (starting := getattr(worlds, "_starting", None)) and not starting.done():
                time.sleep(0.02)
            away = getattr(worlds, "_away", None)
            most = np.maximum(most, [helpers(), len(away.workers) if away else 0])
        weights = trainer.policy.state_dict()
    assert not helpers()
    return weights, most.tolist()


@pytest.mark.parametrize("algo", RUNS)
def test_the_result_of_a_seed_does_not_depend_on_the_cores_nor_does_a_resume(tmp_path, monkeypatch, algo):
    env, steps, settings = RUNS[algo]
    settings = settings | {"steps": steps, "report_every": 4, "checkpoint_every": steps // 2, "keep_checkpoints": 0}

    def trainer(name):
        return rollick.Trainer(env, algo, out=tmp_path / name, preset=False, adapt=False, **settings)

    Free(monkeypatch, 1)
    expected, most = finish(trainer("one"))
    assert most == [0, 0]
    Free(monkeypatch, 8)
    weights, most = finish(trainer("eight"))
    assert most == [7, settings["n_envs"] - 1]
    assert_same(weights, expected)
    Free(monkeypatch, 3, 3, 1, 2)
    assert_same(finish(rollick.Trainer.resume(tmp_path / "eight", steps // 2))[0], expected)
    assert_same(learning_metrics(tmp_path / "eight"), learning_metrics(tmp_path / "one"))


@pytest.mark.parametrize(("free", "settings"), [((8,), {"net_arch": [8]}), ((8, 1), {"threads": 2})])
def test_no_thread_is_started_for_a_small_network_or_kept_on_a_busy_machine(monkeypatch, free, settings):
    Free(monkeypatch, *free)
    trainer = rollick.Trainer("Pendulum-v1", "sac", preset=False, adapt=False, learning_starts=5, steps=10, **settings)
    assert finish(trainer)[1] == [0, 0]
    threads.set_library_threads(1)


@pytest.mark.parametrize(("cores", "cost", "advised"), [(3, 0.002, True), (1, 0.002, False), (3, 1e-5, False)])
def test_the_header_advises_workers_for_a_dear_environment_of_the_users(monkeypatch, cores, cost, advised):
    Free(monkeypatch, cores)
    with rollick.Trainer(Constant, "ppo", adapt=False, n_envs=4, task={"cost": cost}, net_arch=[8]) as trainer:
        notes = trainer.describe().get("Notes", [])
    assert notes == ["a step takes 2 ms, so workers=3 should be quicker, with the same result"] * advised


def test_helpers_are_kept_only_while_they_make_updates_quicker():
    payoff = sharing.Payoff()

    def share_with_helpers(shared, alone=0.004):
        wanted = []
        for _ in range(5000):
            wanted.append(payoff.wants_helpers)
            payoff.note(shared if wanted[-1] else alone)
        return np.mean(wanted[2500:])

    shares = [share_with_helpers(shared) for shared in (0.002, 0.0039, 0.008, 0.003)]
    assert shares == pytest.approx([1, 0, 0, 1], abs=1 / 8)  # but for the trials
