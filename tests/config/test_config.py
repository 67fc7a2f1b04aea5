from pathlib import Path

import pytest

import rollick
from rollick import UsageError, presets
from rollick.config.compatibility import refuse_incompatible
from rollick.config.config import make_config
from rollick.settings import read_config
from rollick.training.budget import plan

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
    config = make_config({"env": "CartPole-v1", "algo": "ppo"})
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
        ({"init_only": "encoder"}, "init_only has no effect without init_from"),
        ({"policies": {"red": {"init_optimizer": True}}}, "init_optimizer has no effect without init_from"),
        ({"holdout": 0.2}, "holdout has no effect without a dataset"),
        ({"self_play": {"snapshot_every": 0}}, "50% of the games would stay against the untrained"),
        ({"self_play": {"opponent_share": 0}, "ladder": True}, "the ladder is never played"),
    ],
)
def test_a_bad_setting_is_one_line_that_names_it(settings, message):
    with pytest.raises(UsageError, match=message) as error:
        refuse_incompatible(make_config({"env": "CartPole-v1", **settings}))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(("algo", "env", "settings"), PRESETS, ids=[f"{algo}-{env}" for algo, env, _ in PRESETS])
def test_every_preset_is_valid_and_survives_being_saved(algo, env, settings):
    data = make_config({"env": env, "algo": algo, **settings}).to_data()
    assert make_config(data, fresh=False).to_data() == data


def test_a_run_may_be_named_by_a_path():
    given = {"init_from": Path("a"), "ladder": {"rungs": [Path("b")]}, "policies": {"red": {"scripted": Path("c")}}}
    data = make_config({"env": "x", **given}, fresh=False).to_data()
    assert (data["init_from"], data["ladder"]["rungs"], data["policies"]["red"]["scripted"]) == ("a", ["b"], "c")


def test_a_hierarchy_discounts_by_tick_unless_told_otherwise_and_its_config_says_so():
    policies = {"manager": {"algo": "dqn"}, "walk": {}, "jump": {"discount_by": "decision"}}
    config = make_config({"env": "x", "hierarchy": {"skills": ["walk", "jump"]}, "policies": policies})
    players = make_config(config.to_data(), fresh=False).players.values()
    assert [player.algorithm.discount_by for player in players] == ["tick", "tick", "decision"]


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"team_spirit": "linear(0, 1)"}, "team_spirit"),
        ({"curriculum": [{"promote": 1}, {"settings": {"gamma": "linear(0.9, 1)"}}]}, "gamma"),
        ({"motivation": {"name": "rnd", "scale": "linear(1, 0)"}}, "rnd's scale"),
    ],
)
def test_no_schedule_stands_still_under_a_budget_of_time(settings, name):
    with pytest.raises(UsageError, match=f"schedule of {name} is in shares"):
        plan(make_config({"env": "x", **settings}), time=1)


def test_one_policys_offline_algorithm_asks_for_a_dataset():
    with pytest.raises(UsageError, match="bc learns from recorded episodes"):
        rollick.Trainer("CartPole-v1", policies={"agent": {"algo": "bc"}})
