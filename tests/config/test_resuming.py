"""What may change when a run goes on, and that it then takes effect."""

import shutil

import numpy as np
import pytest
from support.games import SMALL, Auction
from support.rewards import rows_learned_from
from support.toys import Constant

import rollick
from rollick import UsageError
from rollick.config.config import make_config
from rollick.config.resuming import may_change
from rollick.settings import Part
from rollick.training.matchmaking import MatchmakingCallback

pytestmark = pytest.mark.heavy

QUICK = {"n_steps": 10, "n_epochs": 1, "net_arch": [8], "engine": "eager"}


def trained(run, env=Constant, **settings):
    with rollick.Trainer(env, out=run, **QUICK | settings) as trainer:
        trainer.train(20)
    return run


def test_the_environments_reward_can_first_be_scaled_at_a_resume(tmp_path):
    with rollick.Trainer.resume(trained(tmp_path), extrinsic_scale=0.5) as trainer:
        seen = rows_learned_from(trainer, "reward")
        trainer.train(40)
    assert set(seen()[0]) == {0.5}


@pytest.mark.parametrize("algo", [rollick.PPO(gamma=0.5), {"name": "ppo", "gamma": 0.5}])
def test_the_settings_inside_an_algorithm_count_as_changes(tmp_path, algo):
    with rollick.Trainer.resume(trained(tmp_path), algo=algo) as trainer:
        assert (trainer.config.algorithm.gamma, trainer.config.algorithm.n_steps) == (0.5, 10)


def test_passing_an_object_again_does_not_free_the_settings_beside_it(tmp_path):
    opponents = [lambda observation: 0]
    trained(tmp_path, Auction, self_play={"opponents": opponents}, **SMALL)
    rollick.Trainer.resume(tmp_path, self_play={"opponents": opponents}).close()
    with pytest.raises(UsageError, match="self_play cannot change"):
        rollick.Trainer.resume(tmp_path, self_play={"opponents": [*opponents, "random"]})


def test_an_evaluation_does_not_have_to_beat_a_score_from_training(tmp_path):
    class Shorter(Constant):
        def reset(self, **options):
            self.length = length
            return super().reset(**options)

    length = 10
    trained(tmp_path, Shorter)
    length = 2
    with rollick.Trainer.resume(tmp_path, env=Shorter, eval_every=10) as trainer:
        trainer.train(30)
    assert trainer.folder.checkpoints.load("best").step == 30


def test_shorter_evaluations_do_not_have_to_beat_the_score_of_longer_ones(tmp_path):
    trained(tmp_path, eval_every=10)
    with rollick.Trainer.resume(tmp_path, eval_max_steps=1) as trainer, pytest.warns(UserWarning, match="cut off"):
        trainer.train(30)
    assert trainer.folder.checkpoints.load("best").step == 30


def test_only_a_setting_of_the_run_or_of_a_policy_is_free_by_its_name():
    config = make_config({"env": "x", "policies": {"red": {}}})
    paths = ["gamma", "policies.red.gamma", "eval_sets.hard.episodes", "env_kwargs.gamma", "motivation.learning_rate"]
    assert [may_change(config, path) for path in paths] == [True, True, True, False, False]


def test_one_command_goes_on_with_the_settings_that_it_does_not_repeat(tmp_path):
    trained(tmp_path, checkpoint_every=10, keep_checkpoints=0, gamma=0.5)
    with rollick.Trainer(Constant, out=tmp_path, resume=True, ent_coef=0.1) as trainer:
        trainer.train(50)
    assert trainer.folder.checkpoints.steps() == [10, 20, 30, 40, 50]
    assert (trainer.config.algorithm.gamma, trainer.config.algorithm.ent_coef) == (0.5, 0.1)


def test_switching_a_part_on_again_keeps_its_options(tmp_path):
    trained(tmp_path, Auction, self_play={"window": 3}, **SMALL)
    with rollick.Trainer(Auction, out=tmp_path, resume=True, self_play=True) as trainer:
        assert trainer.config.run.self_play.window == 3


def test_a_copied_run_needs_trust_only_for_code_that_the_command_does_not_repeat(tmp_path):
    copy = shutil.copytree(trained(tmp_path / "run", wrappers=["gymnasium:Wrapper"]), tmp_path / "copy")
    rollick.Trainer(Constant, out=copy, resume=True, wrappers=["gymnasium:Wrapper"], **QUICK).close()
    with pytest.raises(UsageError, match="--trust"):
        rollick.Trainer(Constant, out=copy, resume=True, **QUICK)


def rates(trainer, steps):
    return [report.metrics["learning_rate"] for report in trainer.iterate(steps)]


def test_a_larger_budget_spreads_the_rest_of_a_schedule_over_the_rest_of_the_run(tmp_path):
    trained(tmp_path, steps=40, learning_rate="linear(0.008, 0)", report_every=10)
    with rollick.Trainer.resume(tmp_path, steps=60) as trainer:
        assert rates(trainer, 40) == pytest.approx([0.003, 0.002])
    with rollick.Trainer.resume(tmp_path) as trainer:
        assert rates(trainer, 60) == pytest.approx([0.001, 0])


def test_a_schedule_that_has_ended_stays_there(tmp_path):
    with rollick.Trainer(Constant, learning_rate="linear(0.008, 0.002)", report_every=10, **QUICK) as trainer:
        assert rates(trainer, 20) + rates(trainer, 40) == pytest.approx([0.005, 0.002, 0.002, 0.002])


def test_a_learning_rate_that_has_run_down_to_zero_repeats_its_last_twentieth(tmp_path):
    trained(tmp_path, learning_rate="linear(0.008, 0)", report_every=10)
    with rollick.Trainer.resume(tmp_path) as trainer:
        assert rates(trainer, 60) == pytest.approx([0.0003, 0.0002, 0.0001, 0])
        assert "learning_rate had run down to 0, and goes on from 0.0004" in trainer.describe()["Notes"][-1]


def test_weights_that_are_loaded_before_the_first_step_are_saved(tmp_path):
    weights = rollick.load(trained(tmp_path / "source")).state_dict()
    with rollick.Trainer(Constant, out=tmp_path / "closed", **QUICK) as trainer:
        trainer.policy.load_state_dict(weights)
    with rollick.Trainer(Constant, out=tmp_path / "begun", **QUICK) as trainer:
        trainer.policy.load_state_dict(weights)
        trainer.iterate(10)
        assert not rollick.compare_weights(rollick.load(tmp_path / "begun"), weights)
    rollick.Trainer(Constant, out=tmp_path / "inherited", init_from=tmp_path / "source", **QUICK).close()
    assert not rollick.compare_weights(rollick.load(tmp_path / "closed"), weights)
    assert rollick.load(tmp_path / "inherited").state_dict().keys() == weights.keys()


def test_loaded_weights_do_not_destroy_the_trained_ones_that_they_replace(tmp_path):
    with rollick.Trainer(Constant, out=tmp_path, **QUICK) as trainer:
        first = trainer.policy.state_dict()
        trainer.train(20)
        last = trainer.policy.state_dict()
        trainer.policy.load_state_dict(first)
    assert not rollick.compare_weights(rollick.load(tmp_path), first)
    assert not rollick.compare_weights(rollick.load(tmp_path / "rewound" / "1"), last)


def test_a_built_in_callback_finds_its_state_under_another_class_name_and_is_missed_without_it(tmp_path, monkeypatch):
    trained(tmp_path, Auction, self_play=True, **SMALL)
    renamed = type("Renamed", (MatchmakingCallback,), {"state_key": vars(MatchmakingCallback)["state_key"]})
    monkeypatch.setattr("rollick.training.session.MatchmakingCallback", renamed)
    rollick.Trainer.resume(tmp_path).close()
    del renamed.state_key
    with pytest.raises(rollick.StorageError, match=r"no state for Renamed\.0"):
        rollick.Trainer.resume(tmp_path)


@pytest.mark.parametrize("as_opponent", [False, True])
def test_a_resume_is_not_called_exact_if_a_player_has_lost_state(tmp_path, as_opponent):
    def settings():
        moves = []
        player = lambda observation: moves.append(0) or len(moves) % 2  # noqa: E731
        seats = {"me": {"seats": "left"}, "bot": {"seats": "right"}}
        if as_opponent:
            return {"self_play": {"opponents": [player]}, "n_envs": 16}
        return {"policies": seats | {"bot": seats["bot"] | {"scripted": player}}}

    trained(tmp_path, Auction, **SMALL | settings())
    with rollick.Trainer.resume(tmp_path, **settings()) as trainer:
        assert not trainer.summary()["exact"]
        assert "may have lost state" in trainer.describe()["Notes"][-2]


def test_a_shaping_class_keeps_its_attributes_and_a_closure_is_known_to_lose_its_own(tmp_path):
    class Fading:
        calls = 0

        def __call__(self, batch):
            self.calls += 1
            return np.full(len(batch), 1 / self.calls)

    def closure():
        calls = []
        return lambda batch: calls.append(0) or np.full(len(batch), 1 / len(calls))

    with rollick.Trainer.resume(trained(tmp_path / "class", shaping=Fading), shaping=Fading) as trainer:
        seen = rows_learned_from(trainer, "reward")
        trainer.train(30)
    assert trainer.session.exact
    assert seen()[0] == pytest.approx(1 + 1 / 3)
    with rollick.Trainer.resume(trained(tmp_path / "closure", shaping=closure()), shaping=closure()) as trainer:
        assert not trainer.session.exact


def test_a_class_of_the_library_is_stored_under_its_public_name():
    assert Part(rollick.AdaptivePlayer).name == "rollick:AdaptivePlayer"
