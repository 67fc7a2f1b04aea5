import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support.bandits import learner_of
from support.runs import assert_resumes_exactly

import rollick

LINE = spaces.Box(0, 1000, (1,))
SMALL = {"preset": False, "net_arch": [8], "gamma": 0.5, "learning_starts": 10_000, "batch_size": 512, "n_envs": 2}
SMALL |= {"normalize_rewards": False, "n_steps": 1}
LEARNING = SMALL | {"normalize_rewards": True, "learning_starts": 20, "batch_size": 16, "train_freq": 4}


class Walk(gymnasium.Env):
    """Goes up by one from 0, 100 or 200 to its goal, three further on. Its functions take no batch."""

    observation_space = spaces.Dict(achieved_goal=LINE, desired_goal=LINE)

    def __init__(self, ends=True, continuous=False, bribe=0.0):
        self.ends, self.bribe = ends, bribe
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)

    def observe(self):
        return {"achieved_goal": np.float32([self.place]), "desired_goal": np.float32([self.goal])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 100 * self.np_random.integers(3)
        self.goal = self.place + 3
        return self.observe(), {}

    def step(self, action):
        self.place += 1
        reached = bool(self.place == self.goal)
        return self.observe(), reached - 1.0 + self.bribe, reached and self.ends, reached, {}

    def compute_reward(self, achieved, desired, info):
        return -float(np.any(achieved != desired))


class Telling(Walk):
    def compute_terminated(self, achieved, desired, info):
        return self.ends and bool(np.all(achieved == desired))


def batch_of(env, algo="dqn", program=0, **settings):
    """The places, goals, rewards and discounts of one batch, after a warm-up."""
    with rollick.Trainer(env, algo, **SMALL | settings) as trainer:
        trainer.train(300)
        learner_of(trainer)._loop.run(1)
        batch = [each.inputs for each in trainer.engine.programs if each.name.startswith("update")][program]
    assert (batch["next.observation.desired_goal"] == batch["observation.desired_goal"]).all()
    places = (batch[f"observation.{key}_goal"][:, 0] for key in ("achieved", "desired"))
    return *places, batch["reward"], batch["discount"]


@pytest.mark.parametrize("env", [Walk, Telling])
@pytest.mark.parametrize("ends", [True, False])
@pytest.mark.parametrize("n_steps", [1, 2])
def test_relabelled_returns_are_those_of_a_walk_to_the_new_goal(env, ends, n_steps):
    # The buffer is far shorter than the run, so it holds the ends of episodes whose starts are overwritten.
    batch = batch_of(env, env_kwargs={"ends": ends}, n_steps=n_steps, buffer_size=400 if n_steps > 1 else 50)
    for place, goal, reward, discount in zip(*batch, strict=True):
        last = place // 100 * 100 + 3
        assert place < goal <= last
        returns = [(0.0, 1.0)]
        for later in np.arange(place + 1, min(place + n_steps, last) + 1):
            total, weight = returns[-1]
            returns.append((total - weight * (later != goal), weight * 0.5 * (not (ends and later == goal))))
        # The newest steps of all have no successor yet.
        assert (reward, discount) in returns[1:]
    assert n_steps == 1 or np.mean(batch[3] == 0.5) < 0.4


def test_four_goals_in_five_are_drawn_evenly_from_the_episodes_future():
    place, goal, _, _ = batch_of(Walk, batch_size=12_000, buffer_size=1000)
    shares = np.bincount((goal - place)[place % 100 == 0].astype(int))[1:] / (place % 100 == 0).sum()
    np.testing.assert_allclose(shares, [0.8 / 3, 0.8 / 3, 0.2 + 0.8 / 3], atol=0.03)


@pytest.mark.heavy
def test_the_actors_step_and_workers_get_the_same_goals_as_the_critics_in_one_process():
    settings = {"env_kwargs": {"continuous": True}, "buffer_size": 1000}
    np.testing.assert_array_equal(
        batch_of(Telling, "td3", **settings), batch_of(Telling, "td3", 1, workers=1, **settings)
    )


def test_a_reward_that_disagrees_with_compute_reward_is_an_error():
    with rollick.Trainer(Walk, "dqn", env_kwargs={"bribe": 5}, **LEARNING) as trainer:
        with pytest.raises(rollick.UsageError, match=r"paid 4 for a step to which its `compute_reward` gives -1"):
            trainer.train(100)
        assert trainer.steps < 20


@pytest.mark.parametrize("settings", [{"memory": "gru"}, {"frame_stack": 2}, {"motivation": "counts"}])
def test_what_it_does_not_combine_with_is_said_or_if_it_was_asked_for_refused(settings):
    with rollick.Trainer(Walk, "dqn", **LEARNING | settings) as trainer:
        assert "no hindsight replay" in learner_of(trainer).describe()[-2]
    with pytest.raises(rollick.UsageError, match="hindsight does not combine with"):
        rollick.Trainer(Walk, "dqn", hindsight=True, **LEARNING | settings)


@pytest.mark.heavy
@pytest.mark.parametrize("algo", ["rainbow", "sac"])
def test_resumes_exactly(tmp_path, algo):
    assert_resumes_exactly(tmp_path, Walk, algo, steps=150, compare_goals=True, **LEARNING)
