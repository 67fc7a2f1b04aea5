"""Starting from the user's rule."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from support.rewards import rows_learned_from
from support.runs import assert_resumes_exactly

import rollick

REPLAY = {"adapt": False, "net_arch": [8], "batch_size": 8, "buffer_size": 500, "learning_starts": 200}
ROLLOUTS = {"algo": "ppo", "adapt": False, "n_steps": 32, "n_envs": 2, "n_epochs": 1, "net_arch": [16]}


class Echo(gymnasium.Env):
    """It shows a number, and pays the action that it was given, so that rewards tell what was really played."""

    observation_space, action_space = Box(-1, 1, (1,)), Box(10, 30, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        return self.observe(), float(np.sum(action)), False, self.time == 10, {}

    def observe(self):
        return self.np_random.uniform(-1, 1, 1).astype(np.float32)


class Choice(Echo):
    observation_space, action_space = Dict(cue=Box(-1, 1, (1,)), action_mask=MultiBinary(3)), Discrete(3)

    def observe(self):
        return {"cue": super().observe(), "action_mask": np.array([1, 0, 1], np.int8)}


def slope(observation):
    return 20 + 5 * observation


def sign(observation):
    return 2 * int(observation["cue"][0] > 0)


class Counter:
    def reset(self):
        self.count = 0

    def act(self, observation):
        self.count += 1
        return [10 + 2 * self.count]


def test_the_rule_plays_the_warm_up_with_noise_and_the_buffer_holds_what_was_played():
    with rollick.Trainer(Echo, "td3", baseline=slope, **REPLAY) as trainer:
        seen = rows_learned_from(trainer, "observation", "action", "reward")
        trainer.train(200)
    observation, action, played = (column.ravel() for column in seen())
    assert 20 + 10 * action == pytest.approx(played)
    # Three tenths of the way to a uniform action in (10, 30).
    random_part = (played - 0.7 * slope(observation)) / 0.3
    assert (random_part.min(), random_part.max()) == pytest.approx((10, 30), abs=0.6)
    assert not trainer.stage.collector.observers


def test_a_discrete_rule_strays_only_to_legal_actions():
    with rollick.Trainer(Choice, "dqn", baseline=sign, **REPLAY) as trainer:
        seen = rows_learned_from(trainer, "observation.cue", "action", "reward")
        trainer.train(200)
    cue, action, played = (column.ravel() for column in seen())
    assert (set(action), action.tolist()) == ({0, 2}, played.tolist())
    assert np.mean(action == 2 * (cue > 0)) == pytest.approx(0.7 + 0.3 / 2, abs=0.08)


def test_an_on_policy_actor_copies_the_rule_and_keeps_its_spread():
    with rollick.Trainer(Echo, baseline=slope, **ROLLOUTS) as trainer:
        trainer.train(192)
    cues = np.array([[-0.8], [0.0], [0.8]], np.float32)
    assert trainer.policy.act(cues) == pytest.approx(slope(cues), abs=0.5)
    assert np.std([trainer.policy.act([0.0], deterministic=False) for _ in range(50)]) > 4


def test_a_cloned_choice_keeps_some_doubt_among_the_legal_actions():
    with rollick.Trainer(Choice, baseline=sign, **ROLLOUTS) as trainer:
        trainer.train(192)
    chances = trainer.policy.probabilities({"cue": [0.7], "action_mask": [1, 0, 1]})
    assert chances == pytest.approx([0.6 / 2, 0, 0.4 + 0.6 / 2], abs=0.05)


@pytest.mark.parametrize(
    "settings", [REPLAY | {"algo": "sac", "learning_starts": 105}, ROLLOUTS | {"memory": "gru", "memory_size": 4}]
)
def test_a_run_resumes_exactly_in_the_middle_of_it(tmp_path, settings):
    assert_resumes_exactly(tmp_path, Echo, steps=192, baseline=Counter, engine="eager", **settings)


def test_it_can_be_left_out_and_says_where_it_cannot_be_had():
    with rollick.Trainer(Echo, baseline=slope, head_start=False, engine="eager", **ROLLOUTS) as trainer:
        assert not trainer.stage.collector.observers
    with rollick.Trainer(Echo, baseline=slope, frame_stack=2, engine="eager", **ROLLOUTS) as trainer:
        assert "no head start" in str(trainer.describe()["Notes"])


@pytest.mark.parametrize("settings", [{}, {"head_start": False}])
def test_a_baseline_that_does_not_exist_is_refused_at_the_start(settings):
    with pytest.raises(rollick.UsageError, match="no module 'absent'"):
        rollick.Trainer(Echo, baseline="absent:rule", engine="eager", **ROLLOUTS, **settings)
