"""Remote collectors, with a stand-in for Ray. The real thing is in test_on_ray.py."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from support.clusters import LocalWorkerGroup
from support.runs import assert_resumes_exactly, assert_same
from support.toy_envs import Counter
from support.toys import Cue, Faulty

import rollick
from rollick.distributed import remote_stage
from rollick.errors import EnvError, UsageError
from rollick.experience.rows import COMPLETE

SMALL = {"preset": False, "net_arch": [16], "n_envs": 4, "collectors": 2}
PPO = SMALL | {"n_steps": 16, "n_epochs": 2, "learning_rate": 1e-2}
DQN = SMALL | {"buffer_size": 2000, "batch_size": 32, "learning_rate": 3e-3, "sync_every": 8}
GAME = "rollick/TicTacToe-v0"


@pytest.fixture(autouse=True)
def _no_ray(monkeypatch):
    monkeypatch.setattr(remote_stage, "WorkerGroup", LocalWorkerGroup)


class Heard(rollick.Callback):
    def __init__(self):
        self.episodes = []

    def on_episodes(self, trainer, episodes):
        self.episodes += zip(episodes.worlds.tolist(), episodes.began.tolist(), episodes.ticks.tolist(), strict=True)


def group_of(trainer):
    return trainer.stage._workers


def weights(policy):
    return {name: value for name, value in policy.state_dict().items() if not name.startswith("noise.")}


@pytest.mark.parametrize(("algo", "settings"), [("ppo", PPO), pytest.param("dqn", DQN, marks=pytest.mark.slow)])
def test_it_learns_from_rows_that_were_collected_elsewhere(algo, settings):
    with rollick.Trainer(Cue, algo, **settings) as trainer:
        trainer.train(2000)
        assert trainer.evaluate(30).mean_return == 1
        assert trainer.stage.episodes == trainer.steps


def test_a_rollout_has_the_size_that_it_has_without_collectors():
    with rollick.Trainer(Counter, **PPO) as trainer:
        trainer.train(100)
        assert (trainer.steps, trainer.session.loop.updates) == (128, 2)


@pytest.mark.parametrize(
    ("env", "algo", "settings"),
    [
        ("CartPole-v1", "dqn", DQN | {"prioritized_replay": True, "n_steps": 3}),
        (GAME, "ppo", PPO | {"self_play": {"snapshot_every": 128, "swap_every": 64, "opponents": ["minimax:1"]}}),
    ],
)
def test_a_resumed_run_ends_where_a_straight_one_does(tmp_path, env, algo, settings):
    assert_resumes_exactly(tmp_path, env, algo, steps=700, **settings)


def test_every_collector_plays_with_the_learners_weights_and_the_pools():
    self_play = {"snapshot_every": 128, "swap_every": 64, "window": 2}
    with rollick.Trainer(GAME, self_play=self_play, **PPO) as trainer:
        trainer.train(1000)
        trainer.stage.state_dict()
        actors = trainer.stage._weight_sync.actors
        assert trainer.roster.matchmaker.pool.taken > len(actors) > 2  # so some places have been reused
        for worker in group_of(trainer).workers.values():
            assert_same([weights(each.policy) for each in actors], [weights(each.policy) for each in worker._actors])


def test_collectors_differ_in_their_worlds_and_their_draws():
    with rollick.Trainer("CartPole-v1", "dqn", **DQN | {"n_envs": 2, "learning_starts": 1000}) as trainer:
        trainer.train(100)
        columns = trainer.roster.learning[0].learner.lanes.columns
        first, second = (
            np.flatnonzero((columns["kind"] == COMPLETE) & (columns["lane"] == lane))[:30] for lane in (0, 1)
        )
        seen = next(iter(columns.values()))
        assert not np.array_equal(seen[first[0]], seen[second[0]])
        assert not np.array_equal(columns["action"][first], columns["action"][second])


def test_episodes_are_numbered_by_world_and_timed_on_one_clock():
    with rollick.Trainer(Counter, callbacks=[heard := Heard()], **PPO) as trainer:
        trainer.train(128)
    assert sorted(heard.episodes) == [(world, began, 3) for world in range(4) for began in range(0, 30, 3)]


def test_a_curriculums_phase_reaches_every_collector_and_a_replacement():
    phases = [{"env": {"level": 1}, "promote": 0}, {"env": {"level": 7}}]
    with rollick.Trainer(Counter, curriculum={"phases": phases, "episodes": 4}, **PPO) as trainer:
        trainer.train(128)
        group_of(trainer).dead.add(1)
        trainer.train(256)
        for worker in group_of(trainer).workers.values():
            assert next(iter(worker._worlds.observation[0].values()))[:, 1].tolist() == [7, 7]


def test_an_unknown_control_is_refused_at_the_start():
    with pytest.raises(UsageError, match="levle"):
        rollick.Trainer(Counter, curriculum={"phases": [{"env": {"levle": 1}}]}, **PPO)


def test_the_others_go_on_while_a_lost_collector_is_replaced():
    heard = []
    with rollick.Trainer(Counter, announce=heard.append, report_every=64, **PPO) as trainer:
        trainer.train(64)
        group_of(trainer).dead.add(0)
        group_of(trainer).delay = 3
        reports = [report.metrics for report in trainer.iterate(512)]
    assert [reports[0]["collectors/live"], reports[-1]["collectors/live"]] == [1, 2]
    assert (reports[-1]["collectors/replaced"], reports[-1]["mean_length"], reports[-1]["steps"]) == (1, 3, 512)
    assert "Collector 0 was lost at step 64" in heard[-1]


def test_a_lost_episode_is_not_joined_to_its_replacements():
    with rollick.Trainer(Counter, "dqn", **DQN) as trainer:
        trainer.train(32)
        group_of(trainer).dead.update((0, 1))
        trainer.train(200)
        columns = trainer.roster.learning[0].learner.lanes.columns
        rows, clock = np.flatnonzero(columns["kind"] == COMPLETE), next(iter(columns.values()))[:, 0]
        assert len(rows) == trainer.steps
        np.testing.assert_array_equal(clock[columns["next"][rows]], clock[rows] + 1)


def test_a_collector_that_keeps_dying_ends_the_run(monkeypatch):
    with rollick.Trainer(Counter, **PPO) as trainer:
        monkeypatch.setattr(LocalWorkerGroup, "serve", lambda *_: {})
        with pytest.raises(EnvError, match="Collector 0 died 3 times in a row"):
            trainer.train(64)


def test_a_failing_environment_leaves_a_run_that_resumes(tmp_path):
    wrappers = [{"name": "support.toys:Faulty", "fault": "raise"}]
    with rollick.Trainer("CartPole-v1", out=tmp_path, wrappers=wrappers, **PPO) as trainer:
        Faulty.countdown = 110
        with pytest.raises(EnvError, match=r"copy [23].*hung up"):
            trainer.train(256)
    with rollick.Trainer.resume(tmp_path) as trainer:
        assert (trainer.steps, trainer.session.exact) == (64, False)
        assert trainer.train(256).steps == 256


def test_a_remote_evaluation_equals_a_local_one():
    returns = []
    for remote in (False, True):
        with rollick.Trainer("CartPole-v1", remote_evaluation=remote, **PPO) as trainer:
            trainer.train(128)
            returns.append(trainer.evaluate(3).returns.tolist())
            assert (group_of(trainer).workers[0]._suite is not None) == remote
    assert returns[0] == returns[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_envs": 3}, "cannot share n_envs=3 evenly.*n_envs=4"),
        ({"callbacks": ["log_episodes"]}, "log_episodes does not combine with collectors"),
        ({"algo": "bc", "dataset": "games"}, "collectors does not combine with learning from a dataset"),
        ({"collectors": 0, "remote_evaluation": True}, "remote_evaluation has no effect"),
    ],
)
def test_what_does_not_combine_is_refused_by_name(settings, message):
    with pytest.raises(UsageError, match=message):
        rollick.Trainer("CartPole-v1", **SMALL | settings)


def test_a_plain_run_imports_no_cluster_code_and_opens_no_socket(tmp_path):
    script = """
import sys
from rollick.cli import main
sockets = []
sys.addaudithook(lambda event, _: event in ("socket.__new__", "socket.getaddrinfo") and sockets.append(event))
try:
    main(["train", "CartPole-v1", "--no-preset", "--steps", "64", "n_steps=64", "n_epochs=1", "eval_episodes=1"])
finally:
    print(sockets, [name for name in ("ray", "optuna", "rollick.cluster") if name in sys.modules])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "[] []"


def test_naming_the_trainable_does_not_import_ray():
    code = "import rollick, sys; rollick.trainable; assert 'ray' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_signal_between_the_rounds_of_one_rollout_loses_no_episode(tmp_path, monkeypatch):
    def serve(worker_group, update, orders):
        if orders[0][1] != "collect":
            return usual(worker_group, update, orders)
        signal.raise_signal(signal.SIGINT)
        monkeypatch.setattr(LocalWorkerGroup, "serve", usual)
        worker_group.dead.add(1)  # so that the round falls short of the quota
        return usual(worker_group, update, orders)

    usual, heard = LocalWorkerGroup.serve, Heard()
    with rollick.Trainer(Cue, out=tmp_path, callbacks=[heard], **PPO) as trainer:
        monkeypatch.setattr(LocalWorkerGroup, "serve", serve)
        with pytest.raises(KeyboardInterrupt):
            trainer.train(1000)
    assert len(heard.episodes) == trainer.stage.episodes > 0
