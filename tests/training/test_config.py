from pathlib import Path

import pytest

import rollick
from rollick import UsageError, presets
from rollick.settings import read_config
from rollick.training.budget import plan
from rollick.training.config import make_config

PRESETS = [
    (file.stem.split("-")[0], pattern.strip().replace("[", "").replace("]", "").replace("*", "x"), settings)
    for file in sorted(Path(presets.__file__).parent.glob("*.yaml"))
    for patterns, settings in read_config(file).items()
    for pattern in patterns.split(",")[:1]
]


def test_what_is_given_beats_the_algorithm_object_which_beats_the_preset():
    algo = rollick.PPO(gamma=0.5, n_epochs=3, n_steps=2048)
    algorithm = make_config({"env": "CartPole-v1", "algo": algo, "n_epochs": 4}).algorithm
    assert (algorithm.n_epochs, algorithm.gamma, algorithm.n_steps, algorithm.batch_size) == (4, 0.5, 2048, 256)


def test_without_the_preset_the_defaults_are_stable_baselines3s():
    config = make_config({"env": "CartPole-v1", "preset": False})
    data = config.to_data()
    assert [data[name] for name in ("n_envs", "n_steps", "batch_size", "n_epochs", "learning_rate")] == [
        1, 2048, 64, 10, 3e-4,
    ]  # fmt: skip


def test_a_presets_steps_are_the_budget_only_if_there_is_no_other():
    config = make_config({"env": "CartPole-v1"})
    assert plan(config)[1].steps == 100_000
    timed = plan(config, time="1m")[1]
    assert (timed.steps, timed.time, timed.horizon) == (float("inf"), 60, 100_000)
    assert plan(config, steps=500)[1].horizon == 500


def test_a_policy_inherits_the_runs_settings_only_if_it_has_the_same_algorithm():
    policies = {"same": {"n_epochs": 2}, "other": {"algo": "A2C"}}
    config = make_config({"env": "x", "learning_rate": 0.5, "policies": policies})
    assert [player.algorithm.learning_rate for player in config.players.values()] == [0.5, 7e-4]
    assert make_config(config.to_data()).to_data() == config.to_data()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "pop"}, "Unknown algorithm 'pop'. Did you mean 'ppo'"),
        ({"num_sgd_iter": 3}, "Did you mean 'n_epochs'"),
        ({"total_timesteps": 3}, "Did you mean 'steps'"),
        ({"algo": "a2c", "clip_range": 0.1}, "Unknown setting 'clip_range'"),
        ({"policies": {"red": {"gama": 1}}}, "'policies.red.gama'. Did you mean 'gamma'"),
        ({"gamma": 1.5}, "'gamma'.* from 0 to 1"),
        ({"algo": "json:loads"}, "not an algorithm"),
        ({"sequence_length": 4}, "without a memory"),
    ],
)
def test_a_bad_setting_is_one_line_that_names_it(settings, message):
    with pytest.raises(UsageError, match=message) as error:
        make_config({"env": "CartPole-v1", **settings})
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(("algo", "env", "settings"), PRESETS, ids=[f"{algo}-{env}" for algo, env, _ in PRESETS])
def test_every_preset_is_valid_and_survives_being_saved(algo, env, settings):
    data = make_config({"env": env, "algo": algo, **settings}).to_data()
    assert make_config(data, fresh=False).to_data() == data
