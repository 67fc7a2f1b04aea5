import time

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.toy_envs import Counter, Days

from rollick.auto import probe
from rollick.envs import EnvSettings


class Costly(gymnasium.Env):
    """Pays for the size of its action alone, and counts the steps of all its copies."""

    observation_space = spaces.Box(-1, 1, (3,))
    action_space = spaces.Box(-2, 2, (2,))
    steps = 0

    def __init__(self, pause=0.0, fails_at=None):
        self.pause, self.fails_at = pause, fails_at

    def reset(self, *, seed=None, options=None):
        return np.zeros(3, np.float32), {}

    def step(self, action):
        Costly.steps += 1
        if Costly.steps == self.fails_at:
            raise RuntimeError("the pump has burst")
        time.sleep(self.pause)
        return np.zeros(3, np.float32), -float(np.abs(action).sum()), False, False, {}


@pytest.fixture(autouse=True)
def _no_steps_yet():
    Costly.steps = 0


def task_of(env, steps=100_000, **settings):
    return probe(EnvSettings(env=env, **settings), steps, timed=False)


@pytest.mark.parametrize(("ending", "found"), [("truncated", "cut"), ("terminated", "fixed")])
def test_an_episode_is_measured_where_nothing_states_its_length(ending, found):
    task = task_of(Counter, env_kwargs={"length": 700, "ending": ending})
    assert (task.limit, task.length, task.horizon, task.ending) == (None, 700, 700, found)


@pytest.mark.parametrize("env", ["CartPole-v1", "rollick/CartPole-v1"])
def test_falling_over_says_nothing_of_how_long_good_play_lasts(env):
    task = task_of(env)
    assert (task.horizon, task.ending, task.sparse, task.inputs, task.categories) == (500, "early", False, 4, 2)
    assert task.length < 100
    assert task.compiled == env.startswith("rollick/")


@pytest.mark.parametrize(
    ("env", "sparse"), [("MountainCar-v0", True), ("MountainCarContinuous-v0", True), ("Pendulum-v1", False)]
)
def test_a_reward_that_only_charges_for_the_action_is_sparse(env, sparse):
    assert task_of(env).sparse == sparse


class Walk(gymnasium.Env):
    """Steps left or right from the middle, and ends `room` places away or after 20 steps."""

    observation_space, action_space = spaces.Box(-20, 20, (1,)), spaces.Discrete(2)

    def __init__(self, room=99, bonus=0):
        self.room, self.bonus = room, bonus

    def reset(self, *, seed=None, options=None):
        self.place = self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.place, self.time = self.place + 2 * action - 1, self.time + 1
        ended = abs(self.place) == self.room or self.time == 20
        return np.float32([self.place]), float(action + self.bonus * self.place * ended), ended, False, {}


def test_held_actions_do_not_make_an_early_ending_look_like_a_fixed_length():
    assert task_of(Walk, env_kwargs={"room": 4}).ending == "early"


@pytest.mark.parametrize(("bonus", "paid_at_end"), [(0, False), (0.1, False), (5, True)])
def test_it_tells_whether_the_last_reward_decides(bonus, paid_at_end):
    assert task_of(Walk, env_kwargs={"bonus": bonus}).paid_at_end == paid_at_end


def test_endings_do_not_make_up_for_a_reward_that_is_never_paid():
    task = task_of("FrozenLake-v1", env_kwargs={"desc": ["SFH", "FFH", "HHG"]})
    assert (task.ending, task.sparse, task.paid_at_end) == ("early", True, False)


def test_a_board_game_has_rivals_who_take_turns():
    task = task_of("rollick/TicTacToe-v0")
    assert (task.seats, task.turns, task.rivals, task.categories) == (2, True, True, 9)


def test_a_budget_in_steps_is_hardly_touched_and_no_cost_is_measured():
    task = task_of(Costly, steps=5000)
    assert Costly.steps == 200
    assert (task.cost, task.length, task.copies, task.continuous) == (None, None, 1, 2)


def test_a_slow_step_is_timed_and_gets_no_further_copies():
    task = probe(EnvSettings(env=Costly, env_kwargs={"pause": 0.01}), seconds=2)
    assert task.cost >= 0.01
    assert task.copies == 1
    assert Costly.steps <= 30


def test_the_users_instance_is_left_as_it_was():
    env = Days()
    assert task_of(env).copies is None
    assert env.level == -1


def test_a_failure_is_told_and_left_for_training_to_meet():
    told = []
    settings = EnvSettings(env=Costly, env_kwargs={"fails_at": 30}, max_episode_steps=10)
    assert probe(settings, 5000, timed=False, announce=told.append).length == 10
    assert "the pump has burst" in told[0]
