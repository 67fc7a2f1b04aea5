"""What may change when a run goes on, and that it then takes effect."""

import pytest
from support.games import SMALL, Auction
from support.rewards import rows_learned_from
from support.toys import Constant

import rollick
from rollick import UsageError
from rollick.training.config import make_config
from rollick.training.saving.resuming import may_change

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


def test_only_a_setting_of_the_run_or_of_a_policy_is_free_by_its_name():
    config = make_config({"env": "x", "policies": {"red": {}}})
    paths = ["gamma", "policies.red.gamma", "eval_sets.hard.episodes", "env_kwargs.gamma", "motivation.learning_rate"]
    assert [may_change(config, path) for path in paths] == [True, True, True, False, False]
