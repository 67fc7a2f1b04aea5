import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.games import SMALL, Auction
from support.runs import assert_resumes_exactly

import rollick
from rollick.envs import EnvSettings, make_worlds
from rollick.envs.hierarchy import Hierarchy, HierarchySettings
from rollick.errors import UsageError
from rollick.spaces import TERMINATED, TRUNCATED

pytestmark = pytest.mark.heavy


class Road(gymnasium.Env):
    """An action is a stride of 0, 1 or 2. Every step pays 1, and the episode ends at `length`."""

    observation_space, action_space = spaces.Box(0, 99, (1,)), spaces.Discrete(3)

    def __init__(self, length=5):
        self.length = length

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.position += int(action)
        return np.array([self.position], np.float32), 1.0, self.position >= self.length, False, {}


class Ahead(rollick.Goals):
    """The manager names a distance, and the worker is paid for the ground that it makes."""

    space = spaces.Discrete(9)

    def aim(self, observation, action):
        return min(int(observation[0]) + action, 8)

    def reward(self, before, after, goal):
        return 10 * float(after[0] - before[0])

    def reached(self, observation, goal):
        return observation[0] >= goal


def stride(observation):
    return 1


def tick(worlds, *commands):
    for seat, command in enumerate(commands):
        worlds.commands[seat][:, 0] = command
    worlds.step()


def hierarchy(count, **settings):
    worlds = Hierarchy(make_worlds(EnvSettings(env=Road), 0, count=count), HierarchySettings(**settings))
    worlds.reset()
    return worlds


def test_only_the_skill_that_was_picked_acts_and_workers_wait_for_any_manager():
    worlds = hierarchy(2, skills=["walk", "run"], every=4)
    tick(worlds, [0, 1])
    assert (worlds.acting.tolist(), worlds.elapsed.tolist()) == ([[0, 1, 0], [0, 0, 1]], [0, 0])
    for _ in range(3):
        tick(worlds, 0, 1, 2)
    assert (worlds.reward.tolist(), worlds.over.tolist()) == ([[1, 1, 0], [1, 0, 1]], [0, 1])
    assert (worlds.ending[1].tolist(), worlds.final_observation[2]["observation"][1]) == (
        [TERMINATED, 0, TERMINATED],
        6,
    )
    assert worlds.acting.tolist() == [[0, 0, 0], [1, 0, 0]]
    tick(worlds, 0)
    tick(worlds, 0, 1)
    assert (worlds.ending[0].tolist(), worlds.final_observation[1]["observation"][0]) == ([0, TRUNCATED, 0], 4)
    assert (worlds.acting.tolist(), worlds.observation[0]["observation"][0]) == ([[1, 0, 0], [0, 0, 0]], 4)


def test_a_worker_sees_its_goal_is_paid_by_it_and_ends_on_reaching_it():
    worlds = hierarchy(1, goals=Ahead, every=4)
    tick(worlds, 2)
    tick(worlds, 0, 2)
    assert (worlds.reward.tolist(), worlds.ending.tolist()) == ([[1, 20]], [[0, TERMINATED]])
    tick(worlds, 3)
    assert {key: column.item() for key, column in worlds.observation[1].items()} == {
        "observation.goal": 5,
        "observation.observation": 2,
    }


def test_the_managers_value_is_discounted_by_the_environments_steps():
    policies = {"manager": {}, "walk": {"scripted": stride}}
    settings = SMALL | {"gamma": 0.5, "learning_rate": "linear(3e-2, 0)", "n_epochs": 10, "normalize_rewards": False}
    with rollick.Trainer(Road, hierarchy={"skills": "walk", "every": 3}, policies=policies, **settings) as trainer:
        assert trainer.train(600).mean_return == 5
        values = trainer.policy.value(np.array([[0.0], [3.0]]))
    assert values == pytest.approx([1 + 1 / 2 + 1 / 4 + 1 / 8 + 1 / 16, 1 + 1 / 2], abs=0.02)


def test_two_learning_levels_resume_exactly(tmp_path):
    assert_resumes_exactly(tmp_path, Road, steps=400, hierarchy={"goals": Ahead, "every": 3}, **SMALL)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Auction, {"hierarchy": {"skills": ["a"]}}, "one seat"),
        (Road, {"hierarchy": {"every": 3}}, "either skills or goals"),
        (Road, {"hierarchy": {"goals": dict}}, "subclass of rollick.Goals"),
        (Road, {"hierarchy": {"skills": ["a"]}, "self_play": True}, "self_play does not combine with hierarchy"),
    ],
)
def test_what_cannot_be_a_hierarchy_is_refused(env, settings, message):
    with pytest.raises(UsageError, match=message):
        rollick.Trainer(env, **settings)


def test_a_hierarchy_has_no_winner():
    with rollick.Trainer(Road, hierarchy={"every": 2, "skills": ["walk", "run"]}, max_episode_steps=9, **SMALL) as run:
        metrics = run.train(200).metrics | run.evaluate(2).metrics()
    assert "manager/mean_return" in metrics
    assert not [name for name in metrics if name.endswith(("win_rate", "draw_rate"))]
