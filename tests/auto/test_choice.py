import itertools

import pytest

from rollick.algorithms import algorithm_class
from rollick.auto import Task, choose
from rollick.config.run import RunSettings
from rollick.settings import Part, Schedule

ALL = ["ppo", "sac", "dqn", "td3", "trpo", "a2c"]
VALVE = {"inputs": 4, "continuous": 1, "length": 100, "copies": None, "cost": 1e-5}
SWITCH = VALVE | {"continuous": 0, "categories": 3}
ROBOT = VALVE | {"inputs": 17, "continuous": 6, "limit": 1000, "length": 1000}
GAME = SWITCH | {"seats": 2, "turns": True, "rivals": True, "ending": "early"}


@pytest.mark.parametrize(
    ("task", "steps", "algo"),
    [
        (VALVE, None, "ppo"),
        (VALVE | {"cost": 0.05}, None, "sac"),
        (SWITCH, 8000, "sac"),
        (VALVE | {"cost": 0.05}, 1_000_000, "ppo"),
        (SWITCH | {"items": True}, 50_000, "ppo"),
        (VALVE | {"bounded": False}, 8000, "ppo"),
        (VALVE | {"sparse": True}, None, "sac"),
        (SWITCH | {"sparse": True}, None, "dqn"),
        (ROBOT, None, "sac"),
        (ROBOT | {"compiled": True}, None, "ppo"),
        (SWITCH | {"pictures": "screen"}, 8000, "ppo"),
        (GAME, 8000, "ppo"),
    ],
)
def test_the_algorithm_follows_the_task_and_a_budget_stands_in_for_the_cost(task, steps, algo):
    choice = choose(Task(**task), steps, ALL)
    assert choice.algo == algo
    assert choice.reasons[0].startswith(f"{algo}, as ")


def test_only_a_robot_with_many_readings_has_its_spikes_damped():
    tasks = (ROBOT | {"inputs": 105}, ROBOT, VALVE | {"inputs": 105})
    assert ["damp_spikes" in choose(Task(**task), None, ALL).settings for task in tasks] == [True, False, False]


def test_a_long_episode_is_looked_through_and_fits_in_a_rollout():
    settings = choose(Task(**SWITCH | {"length": 1000}), None, ALL).settings
    assert (settings["gamma"], settings["n_steps"]) == (0.999, 1000)


def test_many_actions_at_once_shorten_the_returns():
    one, many = (choose(Task(**VALVE | {"continuous": count}), None, ALL).settings for count in (1, 12))
    assert [(each["gamma"], each["gae_lambda"]) for each in (one, many)] == [(0.99, 0.8), (0.95, 0.6)]


def test_a_reward_at_the_end_is_looked_for_from_the_first_step():
    settings = choose(Task(**VALVE | {"continuous": 12, "paid_at_end": True}), None, ALL).settings
    assert (settings["gamma"], settings["gae_lambda"]) == (0.995, 0.99)


@pytest.mark.parametrize("ending", ["early", "fixed"])
def test_waiting_for_a_better_final_amount_is_not_taxed(ending):
    assert choose(Task(**SWITCH | {"ending": ending, "paid_at_end": True}), None, ALL).settings["gamma"] == 0.9999


def test_dearer_steps_are_replayed_more():
    def rows_per_step(steps):
        settings = choose(Task(**VALVE), steps, ["sac"], named=True).settings
        return settings["batch_size"] * settings["gradient_steps"] / settings["train_freq"]

    assert [rows_per_step(steps) for steps in (1_000_000, 100_000, 8000)] == [32, 64, 256]


def test_few_steps_with_discrete_actions_are_replayed_less_and_one_reward_at_a_time():
    settings = choose(Task(**SWITCH | {"ending": "early"}), 8000, ALL).settings
    assert [settings[name] for name in ("batch_size", "train_freq", "gradient_steps", "n_steps")] == [128, 2, 1, 1]
    assert settings["tau"] == 4 * choose(Task(**VALVE), 8000, ALL).settings["tau"]


def test_wider_critics_replay_a_step_of_the_same_cost_less():
    def rows_per_step(inputs, cost):
        settings = choose(Task(**ROBOT | {"inputs": inputs, "cost": cost}), None, ALL).settings
        return settings["batch_size"] * settings["gradient_steps"] / settings["train_freq"]

    assert [rows_per_step(*each) for each in ((17, 1e-5), (17, 3e-4), (350, 3e-4), (17, 0.1))] == [16, 64, 16, 256]


def test_a_given_temperature_is_joined_by_no_target_for_the_entropy():
    assert choose(Task(**ROBOT), None, ["sac"]).settings["target_entropy"] == -3
    settings = choose(Task(**ROBOT), None, ["sac"], {"ent_coef": 0.2}).settings
    assert not settings.keys() & {"target_entropy", "center_entropy"}


def test_a_simulator_of_21_steps_a_second_gets_ten_minutes():
    assert choose(Task(**VALVE | {"cost": 1 / 21}), None, ALL).settings["max_time"] == 600


def test_a_given_rate_is_not_steered_and_given_copies_share_the_rollout():
    settings = choose(Task(**VALVE), None, ALL, {"learning_rate": 1e-4, "n_envs": "2"}).settings
    assert not settings.keys() & {"learning_rate", "desired_kl", "n_envs"}
    assert settings["n_steps"] == 512


def test_a_named_algorithm_gets_neither_copies_nor_self_play():
    assert choose(Task(**GAME), None, ALL).settings["self_play"]
    assert not choose(Task(**GAME), None, ["ppo"], named=True).settings.keys() & {"n_envs", "self_play"}


@pytest.mark.parametrize("algo", [*ALL, "rainbow", "ddpg", "mmd"])
def test_every_choice_is_valid_and_needs_no_budget(algo):
    tasks = [VALVE, SWITCH, ROBOT, GAME, {"sparse": True, "cost": 3.0}, {"pictures": "board", "length": 1}]
    for task, steps in itertools.product(tasks, [None, 0, 1, 3, 100, 8000, 10**9]):
        settings = choose(Task(**task), steps, [algo]).settings
        run = {name: settings.pop(name) for name in list(settings) if name in RunSettings.model_fields}
        RunSettings(**run)
        algorithm_class(Part(algo))(**settings)
        assert not Schedule.of(settings.get("learning_rate", 0)).needs_horizon


@pytest.mark.parametrize("game", [{"open_board": True}, {"zero_sum": True}])
def test_a_game_on_a_board_gets_the_board_network_unless_layers_are_given(game):
    task = Task(**GAME | game | {"pictures": "board", "inputs": 72})
    plain, given = (choose(task, None, ["klent", "mmd"], each).settings for each in ({}, {"net_arch": [32]}))
    assert (plain["encoder"], plain.get("net_arch"), given.get("encoder")) == ("board", None, None)
