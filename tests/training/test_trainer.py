import json

import numpy as np
import pytest
import torch
from support.runs import assert_same, learning_metrics
from support.toys import Constant, Cue
from torch import nn

import rollick
from rollick import UsageError

QUICK = {"n_steps": 10, "n_epochs": 1, "net_arch": [8]}


def trainer_for(env=Constant, **settings):
    return rollick.Trainer(env, **QUICK | settings)


class Tally(rollick.Callback):
    def __init__(self, every=0):
        self.every, self.at, self.episodes = every, [], 0

    def on_interval(self, trainer):
        self.at.append(trainer.steps)

    def on_episodes(self, trainer, episodes):
        self.episodes += len(episodes)

    def metrics(self):
        return {"heard": self.episodes}

    def state_dict(self):
        return {"at": self.at, "episodes": self.episodes}

    def load_state_dict(self, state):
        self.at, self.episodes = state["at"], state["episodes"]


@pytest.mark.parametrize(("n_envs", "asked", "trained"), [(1, 100, 100), (1, 101, 110), (7, 100, 140), (1, "1e2", 100)])
def test_a_budget_of_steps_is_rounded_up_to_a_whole_update(n_envs, asked, trained):
    with trainer_for(n_envs=n_envs) as trainer:
        assert trainer.train(asked).steps == trained


def test_steps_are_always_the_runs_total():
    with trainer_for() as trainer:
        assert [trainer.train(steps).steps for steps in (50, 50, 80)] == [50, 50, 80]


def test_a_budget_of_episodes_or_time_ends_the_run():
    with trainer_for() as trainer:
        assert trainer.train(episodes=7).episodes == 8
        assert trainer.train(time=trainer.session.loop.seconds + 0.01).steps > 40


def test_a_target_needs_a_hundred_training_episodes_or_an_evaluation():
    with trainer_for(report_every=10) as trainer:
        assert trainer.train(10_000, target_return=5).steps == 500
    with trainer_for(eval_every=30, target_return=5) as trainer:
        assert trainer.train(10_000).steps == 30
    with trainer_for(eval_every=30, target_return=5.1) as trainer:
        assert trainer.train(100).steps == 100


@pytest.mark.parametrize("n_envs", [1, 7])
def test_an_interval_that_no_update_divides_still_fires_once_each_time(n_envs):
    tally = Tally(every=501)
    with trainer_for(n_envs=n_envs, callbacks=[tally]) as trainer:
        trainer.train(5020)
    assert [steps // 501 for steps in tally.at] == list(range(1, 11))
    assert tally.episodes == trainer.stage.episodes == trainer.steps // 5


def test_a_schedule_runs_from_end_to_end_and_pieces_follow_the_configs_budget():
    def rates(trainer, steps):
        return [report.metrics["learning_rate"] for report in trainer.iterate(steps)]

    with trainer_for(learning_rate="linear(1e-2, 0)", report_every=10, steps=40) as trainer:
        assert rates(trainer, 20) + rates(trainer, 40) == pytest.approx([0.0075, 0.005, 0.0025, 0])


def test_a_schedule_cannot_follow_the_clock():
    with trainer_for(learning_rate="linear(1e-2, 0)") as trainer, pytest.raises(UsageError, match="schedule_steps"):
        trainer.train(time=1)


def test_reports_show_the_true_return_and_numbers_from_info():
    with trainer_for(env_kwargs={"reward": 7.0}, clip_rewards="sign", info_keys="time") as trainer:
        metrics = trainer.train(100).metrics
    assert (metrics["mean_return"], metrics["mean_length"], metrics["info/time"]) == (35, 5, 3)


def test_a_seed_fixes_the_run_whatever_happens_around_it():
    def weights(seed, disturb):
        with trainer_for("Pendulum-v1", seed=seed, distribution="beta", report_every=40, preset=False) as trainer:
            for _ in trainer.iterate(200):
                if disturb:
                    torch.rand(3), np.random.rand(), trainer.evaluate(1)
                    trainer.policy.act(np.zeros(3), deterministic=False)
                    rollick.evaluate(trainer.policy, "Pendulum-v1", 1, deterministic=False)
            return trainer.policy.state_dict()

    first = weights(1, disturb=False)
    assert_same(first, weights(1, disturb=True))
    with pytest.raises(AssertionError):
        assert_same(first, weights(2, disturb=False))


def test_evaluation_cuts_off_an_episode_that_never_ends_and_says_so():
    with trainer_for(env_kwargs={"length": -1}, eval_max_steps=50) as trainer, pytest.warns(match="3 of 3 episodes"):
        evaluation = trainer.evaluate(3)
    assert (evaluation.capped, evaluation.returns.tolist()) == (3, [50] * 3)


def test_evaluation_refuses_an_environment_that_does_not_fit():
    with trainer_for() as trainer, pytest.raises(UsageError, match=r"observes .* but agent of CartPole-v1 gives"):
        rollick.evaluate(trainer.policy, "CartPole-v1")


def test_the_folder_holds_the_run_and_its_config_trains_it_again(tmp_path):
    settings = {"checkpoint_every": 20, "keep_checkpoints": 2, "milestone_every": 50, "report_every": 30}
    with trainer_for(Cue, out=tmp_path / "a", **settings) as trainer:
        trainer.train(130)
    assert trainer.folder.checkpoints.steps() == [50, 100, 120, 130]
    assert [row["steps"] for row in learning_metrics(tmp_path / "a")] == [30, 60, 90, 120, 130]
    summary = json.loads((tmp_path / "a" / "summary.json").read_text())
    assert (summary["steps"], summary["engine"], summary["versions"]["torch"]) == (130, "tape", torch.__version__)
    with rollick.Trainer(**trainer.folder.config(), out=tmp_path / "b") as again:
        again.train()
    assert_same(rollick.load(tmp_path / "a").state_dict(), rollick.load(tmp_path / "b").state_dict())


def test_every_checkpoint_has_its_own_normaliser_and_the_best_is_the_best(tmp_path):
    settings = {"eval_every": 200, "checkpoint_every": 200, "keep_checkpoints": 0, "learning_rate": 0.05}
    with trainer_for("CartPole-v1", out=tmp_path, preset=False, report_every=200, **settings) as trainer:
        history = {report.steps: (report, trainer.policy.state_dict()) for report in trainer.iterate(1200)}
    for steps, (_, weights) in history.items():
        assert_same(rollick.load(tmp_path, checkpoint=steps).state_dict(), weights)
    _, best = max(reversed(history.values()), key=lambda entry: entry[0].metrics["eval/mean_return"])
    assert_same(rollick.load(tmp_path, checkpoint="best").state_dict(), best)


def test_leaving_the_loop_early_saves_the_run(tmp_path):
    with trainer_for(out=tmp_path, report_every=20) as trainer:
        next(trainer.iterate(1000))
    assert trainer.folder.checkpoints.steps() == [20]


def test_resuming_five_times_changes_no_setting_and_keeps_a_callbacks_state(tmp_path):
    with trainer_for(out=tmp_path, steps=60, gamma="piecewise(0: 0.9, 1: 0.99)", callbacks=[Tally(25)]) as trainer:
        trainer.train(10)
    config = trainer.folder.config()
    for steps in range(20, 61, 10):
        with rollick.Trainer.resume(tmp_path, callbacks=[tally := Tally(25)]) as trainer:
            trainer.train(steps)
    assert trainer.folder.config() == config
    assert (tally.at, tally.episodes) == ([30, 50], 12)


def test_a_setting_changed_at_resume_takes_effect_or_is_refused_by_name(tmp_path):
    with trainer_for(out=tmp_path) as trainer:
        trainer.train(20)
    for change in ({"net_arch": [9]}, {"n_envs": 2}, {"seed": 5}, {"env_kwargs": {"length": 2}}):
        with pytest.raises(UsageError, match=f"{next(iter(change))} cannot change"):
            rollick.Trainer.resume(tmp_path, **change)
    with rollick.Trainer.resume(tmp_path, learning_rate=0) as resumed:
        resumed.train(60)
    assert_same(*([each.detach() for each in run.policy.parameters()] for run in (trainer, resumed)))


def test_one_command_starts_or_continues(tmp_path):
    for steps, start in ((30, 0), (50, 30)):
        with trainer_for(out=tmp_path, resume=True, steps=steps) as trainer:
            assert trainer.steps == start
            trainer.train()
    with pytest.raises(UsageError, match="already holds a run"):
        trainer_for(out=tmp_path)
    assert trainer.folder.checkpoints.steps() == [30, 50]


def test_a_second_trainer_is_refused_while_readers_work(tmp_path):
    with trainer_for(out=tmp_path) as trainer:
        trainer.train(10)
        with pytest.raises(UsageError, match="Another trainer"):
            rollick.Trainer.resume(tmp_path)
        assert rollick.evaluate(tmp_path, episodes=2).mean_return == 5


def test_a_part_that_exists_only_in_python_is_announced_and_passed_again(tmp_path):
    class Local(nn.Softsign):
        pass

    with trainer_for(out=tmp_path, activation=Local) as trainer:
        assert "passed again to load or resume: activation" in trainer.describe()["Notes"][0]
        trainer.train(10)
    with pytest.raises(UsageError, match="Pass activation again"):
        rollick.load(tmp_path)
    assert_same(rollick.load(tmp_path, activation=Local).state_dict(), trainer.policy.state_dict())
    with rollick.Trainer.resume(tmp_path, activation=Local) as trainer:
        assert trainer.train(20).steps == 20


def test_a_new_run_takes_over_weights_and_model_and_evaluates_before_learning(tmp_path):
    with rollick.Trainer(Cue, out=tmp_path, n_steps=128, net_arch=[12], activation="relu", learning_rate=0.01) as first:
        first.train(2000)
    with rollick.Trainer(Cue, "a2c", init_from=str(tmp_path), eval_every=100) as second:
        np.testing.assert_array_equal(second.policy.probabilities(np.ones(4)), first.policy.probabilities(np.ones(4)))
        report = next(second.iterate(100))
    assert (report.steps, report.metrics["eval/mean_return"]) == (0, 1)
    with pytest.raises(UsageError, match="cannot start from"):
        rollick.Trainer(Cue, init_from=str(tmp_path), net_arch=[13])


def test_a_callback_that_saves_as_it_starts_keeps_the_run_as_it_is(tmp_path):
    class Keep(rollick.Callback):
        def on_start(self, trainer):
            started.append((trainer.steps, trainer.stage.episodes))
            trainer.save(milestone=True)

    started = []
    with trainer_for(out=tmp_path, callbacks=[Keep], keep_checkpoints=1) as trainer:
        trainer.train(20)
    for _ in range(2):
        rollick.Trainer.resume(tmp_path, callbacks=[Keep]).close()
    assert started == [(0, 0), (20, 4), (20, 4)]
    assert trainer.folder.checkpoints.steps() == [0, 20]
    with rollick.Trainer.resume(tmp_path, 0, callbacks=[]) as again:
        again.train(20)
    assert_same(again.policy.state_dict(), trainer.policy.state_dict())


def test_a_callback_that_refuses_the_run_is_not_asked_to_close():
    class Tracker(rollick.Callback):
        def on_start(self, trainer):
            raise UsageError("No key.")

        def on_close(self, trainer):
            self.connection.close()

    with pytest.raises(UsageError, match="No key"):
        trainer_for(callbacks=[Tracker])


def test_a_callbacks_interval_may_be_text_and_its_metrics_tensors():
    class Norm(Tally):
        def metrics(self):
            return {"norm": torch.tensor(2.0)}

    with trainer_for(callbacks=[{"name": Norm, "every": "0.02k"}]) as trainer:
        assert json.dumps(trainer.train(50).metrics["norm"]) == "2.0"
        assert trainer.session.callbacks[-1].at == [20, 40]
